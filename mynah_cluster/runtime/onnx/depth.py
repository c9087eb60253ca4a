"""A whole depth loop as one ONNX graph, with its KV cache and its sampling inside."""

import functools
from pathlib import Path

import numpy as np

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.depth import DepthModel, DepthTables
from mynah_cluster.runtime.graph import Attention as AttentionOperator
from mynah_cluster.runtime.graph import Heads
from mynah_cluster.runtime.onnx.attention import Attention
from mynah_cluster.runtime.onnx.builder import Graph, Value
from mynah_cluster.runtime.onnx.sessions import Session, as_built
from mynah_cluster.runtime.onnx.token_lowering import TokenLowering
from mynah_cluster.runtime.sampling import Draws, Tokens
from mynah_cluster.runtime.stepper import heads_of


class OnnxDepth:
    """A `DepthLoop` that runs the graph which `unrolled` builds."""

    def __init__(self, stem: Path, tables: DepthTables, threads: int) -> None:
        embeddings = tables.embeddings.reshape(-1, tables.embeddings.shape[-1])
        self._tables = {"embeddings": embeddings, "positions": tables.positions}
        options = as_built(threads)
        options.enable_mem_pattern = False  # it would reserve a second workspace
        self._session = Session(stem.with_suffix(".onnx"), options)

    def sample(self, hidden: Floats, draws: Draws) -> Tokens:
        codes: Tokens = self._session.run(None, {"hidden": hidden, **self._tables, **vars(draws)})[
            0
        ]
        return codes


def load(stem: Path, stepwise: Path, tables: DepthTables, rows: int, threads: int) -> OnnxDepth:
    return OnnxDepth(stem, tables, threads)


def unrolled(model: DepthModel, path: Path) -> Graph:
    """Build the loop's graph. The tables are inputs, because the host has them mapped already."""
    graph, width, vocabulary = Graph(path), model.width, model.vocabulary
    x = graph.input("hidden", ["tokens", width])
    embeddings = graph.input("embeddings", [model.codes * vocabulary, width])
    positions = graph.input("positions", [model.codes, width])
    heads = heads_of(model.body, AttentionOperator)
    assert heads
    attend = _UnrolledAttention(x, heads)
    sampler, codes = GraphSampler(graph, model.codes, vocabulary), list[Value]()
    for number in range(model.codes):
        if codes:
            for_both_rows = codes[-1] + np.full(2, (number - 1) * vocabulary)
            x = embeddings.take(for_both_rows.reshape(-1))
        lowering = TokenLowering(attend=functools.partial(attend, number))
        x = lowering.apply(model.body, {"embedded": x + positions.take(np.array(number))})["hidden"]
        logits = lowering.apply(model.head(number), {"pair": x.reshape(-1, 2 * width)})["logits"]
        codes.append(sampler.sample(logits, number))
    graph.output("codes", codes[0].op("Concat", *codes[1:], axis=1))
    return graph


class GraphSampler:
    """`Draws.sample` as ONNX nodes. The graph takes the fields of `Draws` as inputs, by name."""

    def __init__(self, graph: Graph, draws: int, vocabulary: int) -> None:
        self._noise = graph.input("noise", [draws, "rows", vocabulary])
        self._banned = graph.input("banned", ["rows", vocabulary])
        self._temperature = graph.input("temperature", ["rows", 1])
        top_k = graph.input("top_k", ["rows", 1], np.int64)
        self._widest_k, self._kth = top_k.op("ReduceMax").reshape(1), top_k - np.array(1)
        self._minus_infinity = graph.constant(np.array(-np.inf, np.float32))

    def sample(self, logits: Value, draw: int) -> Value:
        """Return the sampled tokens, as [rows, 1]."""
        logits = logits + self._banned
        best, _ = logits.graph.node("TopK", [logits, self._widest_k], outputs=2)
        is_out = logits.op("Less", best.op("GatherElements", self._kth, axis=1), dtype=bool)
        scores = logits / self._temperature + self._noise.take(np.array(draw))
        return self._minus_infinity.where(is_out, scores).op("ArgMax", axis=1, dtype=np.int64)


class _UnrolledAttention:
    """Self-attention whose KV cache starts empty and is passed along inside one graph."""

    def __init__(self, x: Value, heads: Heads) -> None:
        zero, self._bound = np.zeros(1, np.int32), np.array(heads.positions, np.int32)
        self._zeros = x.graph.constant(zero).op("Expand", x.op("Shape", end=1, dtype=np.int64))
        self._ones, self._heads = self._zeros + (zero + 1), heads
        empty = np.zeros((1, heads.kv_count, heads.positions, heads.size), np.float32)
        self._empty = [x.graph.constant(empty).take(self._zeros)] * 2
        self._caches: dict[int, list[Value]] = {}

    def __call__(self, position: int, qkv: Value, layer: int) -> Value:
        last_index = self._zeros + np.array(position, np.int32)
        attention = Attention(self._heads, last_index, self._ones, self._bound, np.float32)
        by_row = qkv.reshape(-1, 1, self._heads.packed_channels)
        past = self._caches.get(layer, self._empty)
        attended, self._caches[layer] = attention.attend(by_row, layer, past)
        return attended
