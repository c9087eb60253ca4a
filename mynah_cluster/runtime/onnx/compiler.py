"""Compile graphs of layers to ONNX. A program is a chain of graphs, each of bounded cost."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import msgspec

from mynah_cluster.runtime.backend import Shape, Signature
from mynah_cluster.runtime.depth import DepthModel
from mynah_cluster.runtime.graph import (
    Attention,
    Constant,
    Conv,
    ConvTranspose,
    CrossAttention,
    Graph,
    Input,
    Tensor,
)
from mynah_cluster.runtime.onnx import builder, depth, sessions
from mynah_cluster.runtime.onnx.attention import CachedAttention, MemoryAttention
from mynah_cluster.runtime.onnx.lowering import lower
from mynah_cluster.runtime.onnx.stages import Output, Stage, Stages
from mynah_cluster.runtime.onnx.token_lowering import TokenLowering
from mynah_cluster.runtime.stepper import StepSignature, heads_of
from mynah_cluster.runtime.windows import steps_behind, window_of

_STAGE_MACS_PER_FRAME = 10_000_000


def identity() -> str:
    return sessions.runtime_identity()


def bytes_per_weight() -> int:
    return 4


def compile_graph(graph: Graph, stem: Path) -> None:
    Signature.of(graph)  # it refuses a graph that is a stepper's
    names = {
        x: x.op.name if isinstance(x.op, Input) else f"t{n}" for n, x in enumerate(graph.tensors)
    }
    groups = list(_groups([x for x in graph.tensors if not isinstance(x.op, Input | Constant)]))
    stages, widest, available = [], 0, set(graph.inputs.values())
    for number, group in enumerate(groups):
        later = {source for rest in groups[number + 1 :] for x in rest for source in x.sources}
        available = (available | set(group)) & (later | set(graph.outputs.values()))
        path = stem.with_name(f"{stem.name}-{number}.source")
        sessions.compile_built(_build(path, group, available, names))
        stages.append(Stage(path.with_suffix(".onnx").name, sorted(names[x] for x in available)))
        widest = max(widest, sum(4 * x.channels * x.rate for x in available))
    program = described(graph, stages, names, widest)
    stem.with_suffix(".stages").write_bytes(msgspec.json.encode(program))


def described(
    graph: Graph, stages: list[Stage], names: dict[Tensor, str], bytes_a_frame: int
) -> Stages:
    lags, contexts = _lags_and_contexts(graph)
    outputs = {name: Output(names[x], Shape.of(x), lags[x]) for name, x in graph.outputs.items()}
    context = max(contexts[x] + Fraction(lags[x], x.rate or 1) for x in graph.outputs.values())
    return Stages(Signature.of(graph), stages, outputs, math.ceil(context), bytes_a_frame)


def compile_stepper(graph: Graph, stem: Path, frames: int = 1) -> None:
    signature, built = StepSignature.of(graph, frames), builder.Graph(stem.with_suffix(".source"))
    inputs = {
        name: built.input(name, [f"{name}_tokens", x.channels]) for name, x in graph.inputs.items()
    }
    attend = attend_memory = None
    if heads := heads_of(graph, Attention):
        attend = CachedAttention(built, heads)
    if memory := heads_of(graph, CrossAttention):
        attend_memory = MemoryAttention(built, memory)
    for name, value in TokenLowering(frames, attend, attend_memory).apply(graph, inputs).items():
        built.output(f"{name}.result", value)
    # Not optimised, so that a layer gives the same bits in a fused depth loop as here.
    sessions.compile_built(built, optimise=False)
    stem.with_suffix(".signature").write_bytes(msgspec.json.encode(signature))


def compile_fused_depth(model: DepthModel, stem: Path) -> None:
    sessions.compile_built(depth.unrolled(model, stem.with_suffix(".source")), optimise=False)


def _groups(tensors: Sequence[Tensor]) -> Iterator[Sequence[Tensor]]:
    start = macs = 0
    for end, tensor in enumerate(tensors, 1):
        if isinstance(tensor.op, Conv | ConvTranspose):
            weight = tensor.op.stored if isinstance(tensor.op, Conv) else tensor.op.weight
            macs += math.prod(weight.shape) * min(tensor.rate, tensor.sources[0].rate)
        if macs >= _STAGE_MACS_PER_FRAME or end == len(tensors):
            yield tensors[start:end]
            start, macs = end, 0


def _build(
    path: Path, group: Sequence[Tensor], wanted: set[Tensor], names: dict[Tensor, str]
) -> builder.Graph:
    graph = builder.Graph(path)
    values: dict[Tensor, builder.Value] = {}
    for tensor in group:
        for source in (source for source in tensor.sources if source not in values):
            if isinstance(source.op, Constant):
                values[source] = graph.constant(source.op.values.reshape(1, -1, 1))
            else:
                positions = f"positions_{source.rate}_{source.extra}"
                values[source] = graph.input(names[source], [1, source.channels, positions])
        values[tensor] = lower(tensor, [values[source] for source in tensor.sources])
    for tensor in (tensor for tensor in group if tensor in wanted):
        graph.output(names[tensor], values[tensor])
    return graph


def _lags_and_contexts(graph: Graph) -> tuple[dict[Tensor, int], dict[Tensor, Fraction]]:
    """Return each tensor's lag in positions, and how many earlier frames it depends on."""
    lags: dict[Tensor, int] = {}
    contexts: dict[Tensor, Fraction] = {}
    for tensor in graph.tensors:
        window, sources = window_of(tensor.op), [x for x in tensor.sources if not x.is_vector]
        reads = ((window, lags[x]) for x in sources)
        lags[tensor] = steps_behind(tensor.extra // window.spread, reads) * window.spread
        look_backs = (
            contexts[x] + Fraction(window.before + (window.spread > 1), x.rate) for x in sources
        )
        contexts[tensor] = max(look_backs, default=Fraction(0))
    return lags, contexts
