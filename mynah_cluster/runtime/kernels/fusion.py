"""Group a graph's operators into steps, each of which is one pass over memory.

Only a step's result is stored. Elementwise operators before a convolution are computed as its
input is read, and those after it before its output is written.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from mynah_cluster.runtime.graph import (
    Attention,
    BidirectionalAttention,
    Concat,
    Constant,
    Conv,
    ConvTranspose,
    CrossAttention,
    DepthwiseConv,
    Elementwise,
    Flip,
    Graph,
    GroupedUpsample,
    Moments,
    Reflect,
    Slice,
    Tensor,
)
from mynah_cluster.runtime.kernels.convolution import spread_of

_Readers = Mapping[Tensor, Sequence[Tensor]]
# These read a value of their source many times, so it is stored.
_LOADERS = (
    Moments | DepthwiseConv | GroupedUpsample | Attention | BidirectionalAttention | CrossAttention
)


@dataclass(frozen=True)
class Step:
    """One call of a kernel."""

    anchor: Tensor  # whose operator chooses the kernel
    result: Tensor  # the anchor, or an elementwise function of it
    is_measured: bool  # whether the result's moments are wanted


def fuse(graph: Graph) -> list[Step]:
    readers: defaultdict[Tensor, list[Tensor]] = defaultdict(list)
    for tensor in graph.tensors:
        for source in dict.fromkeys(tensor.sources):
            readers[source].append(tensor)
    outputs = set(graph.outputs.values())
    results = _epilogues(graph, readers, outputs)
    anchors = {results[conv]: conv for conv in graph.tensors if conv in results}

    steps: list[Step] = []
    computed_in: dict[Tensor, set[Tensor]] = {}  # the results of the steps that compute a tensor
    for tensor in reversed(graph.tensors):
        if isinstance(tensor.op, Constant):
            continue
        users = set[Tensor]().union(*(computed_in[reader] for reader in readers[tensor]))
        is_needed = tensor in outputs or tensor in anchors
        if is_needed or (tensor not in results and _must_store(tensor, readers[tensor], users)):
            is_measured = any(isinstance(reader.op, Moments) for reader in readers[tensor])
            steps.append(Step(anchors.get(tensor, tensor), tensor, is_measured))
            users = {tensor}
        computed_in[tensor] = users
    return steps[::-1]


def _epilogues(graph: Graph, readers: _Readers, outputs: Set[Tensor]) -> dict[Tensor, Tensor]:
    """Map each convolution to the last elementwise result that can be fused after it."""
    results: dict[Tensor, Tensor] = {}
    taken: set[Tensor] = set()
    # Where two are added, the later one does the sum.
    for conv in reversed(graph.tensors):
        if isinstance(conv.op, Conv) and spread_of(conv) == 1:
            last = conv
            while last not in outputs and len(readers[last]) == 1:
                (reader,) = readers[last]
                is_alike = (reader.channels, reader.rate) == (conv.channels, conv.rate)
                if reader in taken or not (is_alike and isinstance(reader.op, Elementwise)):
                    break
                taken.add(last := reader)
            results[conv] = last
    return results


def _must_store(tensor: Tensor, readers: Sequence[Tensor], users: Set[Tensor]) -> bool:
    if isinstance(tensor.op, Concat) and len(readers) == 1:
        return not isinstance(readers[0].op, Conv | ConvTranspose)
    if not isinstance(tensor.op, Elementwise | Slice | Flip | Reflect):
        return True
    if any(isinstance(reader.op, _LOADERS) for reader in readers):
        return True
    if tensor.op == Elementwise("leaky_relu") or not isinstance(tensor.op, Elementwise):
        return False  # computing these again costs less than a pass over memory
    is_broadcast = any(
        isinstance(reader.op, Elementwise)
        and (reader.channels, reader.rate) != (tensor.channels, tensor.rate)
        for reader in readers
    )
    return is_broadcast or len(users) > 1
