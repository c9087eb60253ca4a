"""Compile graphs of layers to ONNX files for a GPU. They are not tied to one GPU or runtime."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from mynah_cluster.runtime.cuda import depth
from mynah_cluster.runtime.cuda.attention import MemoryAttention, PagedAttention
from mynah_cluster.runtime.cuda.lowering import PaddedLowering, shape_of
from mynah_cluster.runtime.cuda.state import SlottedGraph
from mynah_cluster.runtime.depth import DepthModel
from mynah_cluster.runtime.graph import (
    Attention,
    BidirectionalAttention,
    Conv,
    CrossAttention,
    Graph,
    Tensor,
)
from mynah_cluster.runtime.onnx import builder
from mynah_cluster.runtime.onnx.builder import FLOAT, Value
from mynah_cluster.runtime.onnx.compiler import described
from mynah_cluster.runtime.onnx.token_lowering import TokenLowering
from mynah_cluster.runtime.stepper import StepSignature, heads_of

_LIVE_TENSORS = 8  # ONNX Runtime's arena grows to about this many of a graph's largest tensor


def identity() -> str:
    return "f16"


def bytes_per_weight() -> int:
    return 2


def compile_graph(graph: Graph, stem: Path) -> None:
    program = described(graph, [], {x: name for name, x in graph.outputs.items()}, 0)
    with _saved(
        builder.Graph(stem.with_suffix(".onnx")), f"rows*frames*{workspace(graph)}"
    ) as built:
        for name, value in PaddedLowering(built).apply(graph).items():
            _output(name, value, shape_of(graph.outputs[name]))
    stem.with_suffix(".stages").write_bytes(msgspec.json.encode(program))


def compile_stepper(graph: Graph, stem: Path, frames: int = 1) -> None:
    signature = StepSignature.of(graph, frames)
    frames = signature.frames or 1

    def tokens(rate: int) -> str:
        return f"rows*{frames * rate}"

    with _saved(SlottedGraph(stem.with_suffix(".onnx")), tokens(workspace(graph))) as built:
        inputs = {
            name: builder.Graph.input(built, name, [tokens(x.rate), x.channels])
            for name, x in graph.inputs.items()
        }
        attend = attend_memory = None
        if signature.cache and (heads := heads_of(graph, Attention)):
            attend = PagedAttention.uploaded(built, heads, tokens(signature.cache.rate))
        if signature.memory and (heads := heads_of(graph, CrossAttention)):
            attend_memory = MemoryAttention(built, heads, tokens(signature.memory.rate))
        lowering = TokenLowering(frames, attend, attend_memory, is_half=True)
        for name, value in lowering.apply(graph, inputs).items():
            _output(name, value, [tokens(graph.outputs[name].rate), graph.outputs[name].channels])
    stem.with_suffix(".signature").write_bytes(msgspec.json.encode(signature))


def compile_fused_depth(model: DepthModel, stem: Path) -> None:
    size = model.prompt * workspace(model.body) + 8 * _LIVE_TENSORS * model.vocabulary
    with _saved(builder.Graph(stem.with_suffix(".onnx")), f"body_rows*{size}") as built:
        depth.unroll(built, model)


def workspace(graph: Graph) -> int:
    """Estimate the memory that a run needs for each frame of each row."""
    return _LIVE_TENSORS * max(map(_bytes_a_frame, graph.tensors))


def _bytes_a_frame(x: Tensor) -> int:
    """Return the size of a tensor, or of the largest that its operator makes on the way."""
    values = x.channels
    match op := x.op:
        case Conv():
            values = max(values, math.prod(op.stored.shape[1:]) // 4)  # in f16, and short-lived
        case CrossAttention():
            values = op.heads.positions * op.heads.size // 4
        case BidirectionalAttention():
            values = max(values, op.heads.positions * op.heads.count)
    return 4 * values * x.rate


def _output(name: str, value: Value, shape: list[int | str]) -> None:
    # Copied, since other nodes or outputs may still use the value under its own name.
    value.graph.output(f"{name}.result", value.to(FLOAT).op("Identity"), shape)


@contextmanager
def _saved(built: builder.Graph, workspace: str) -> Iterator[builder.Graph]:
    try:
        with np.errstate(over="raise"):
            yield built
    except FloatingPointError:
        raise ValueError("it has a weight that is too large for f16") from None
    built.describe(workspace)
    built.path.write_bytes(built.serialize())
