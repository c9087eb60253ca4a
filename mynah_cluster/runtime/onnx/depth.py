"""A whole depth loop as one ONNX graph, with its KV cache and its sampling inside."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mynah_cluster.runtime import sampling
from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.depth import DepthModel, DepthTables, Guidance
from mynah_cluster.runtime.graph import Attention as AttentionOperator
from mynah_cluster.runtime.graph import Heads
from mynah_cluster.runtime.onnx.attention import Attention
from mynah_cluster.runtime.onnx.builder import FLOAT, Graph, Value
from mynah_cluster.runtime.onnx.sessions import Session, as_built
from mynah_cluster.runtime.onnx.token_lowering import TokenLowering
from mynah_cluster.runtime.sampling import MIN_TEMPERATURE, WHOLE_MASS, Draws, Tokens
from mynah_cluster.runtime.stepper import heads_of


class OnnxDepth:
    """A `DepthLoop` that runs the graph which `unrolled` builds."""

    def __init__(self, stem: Path, tables: DepthTables, threads: int) -> None:
        self._tables = tables
        options = as_built(threads)
        options.enable_mem_pattern = False  # it would reserve a second workspace
        self._session = Session(stem.with_suffix(".onnx"), options)

    def sample(self, hidden: Floats, draws: Draws, guidance: Guidance | None = None) -> Tokens:
        tables = self._tables
        guidance = guidance or tables.all_guided(len(hidden))
        feed = {"hidden": hidden, "owners": guidance.owners, "positions": tables.positions}
        feed["embeddings"] = tables.embeddings.reshape(-1, tables.embeddings.shape[-1])
        codes: Tokens = self._session.compute(feed | vars(guidance) | vars(draws))["codes"]
        return codes


def load(stem: Path, stepwise: Path, tables: DepthTables, rows: int, threads: int) -> OnnxDepth:
    return OnnxDepth(stem, tables, threads)


def unrolled(model: DepthModel, path: Path) -> Graph:
    graph, heads = Graph(path), heads_of(model.body, AttentionOperator)
    assert heads
    attend = _UnrolledAttention(graph.input("owners", ["body_rows"], np.int64), heads)

    def lowering(length: int, steps: int) -> TokenLowering:
        return TokenLowering(attend=functools.partial(attend, length, steps))

    sampler = GraphSampler(graph, model.codes, model.vocabulary)
    graph.output("codes", unroll(graph, model, sampler, lowering))
    return graph


def unroll(
    graph: Graph,
    model: DepthModel,
    sampler: "GraphSampler",
    lowering: Callable[[int, int], TokenLowering],
) -> Value:
    """Add the loop to a graph that has the input `owners`, and return its codes.

    `lowering` takes a pass's length and its new positions. The tables are inputs, because the host
    has them mapped already.
    """
    width, vocabulary, owners = model.width, model.vocabulary, graph.inputs["owners"]
    x = graph.input("hidden", [f"body_rows*{model.prompt}", width])
    embeddings = graph.input("embeddings", [model.codes * vocabulary, width])
    positions = graph.input("positions", [model.codes, width])
    pairs, scale = graph.input("pairs", ["rows", 2], np.int64), graph.input("scale", ["rows", 1])
    codes: list[Value] = []
    for number in range(model.codes):
        if codes:
            by_row = codes[-1].reshape(-1).take(owners)
            x = embeddings.take(by_row + np.array((number - 1) * vocabulary))
        steps = 1 if number else model.prompt
        apply = lowering(model.prompt + number, steps).apply
        x = apply(model.body, {"embedded": x + positions.take(np.array(number))})["hidden"]
        if steps > 1:
            x = x.reshape(-1, steps, model.hidden_width).take(np.array(steps - 1), axis=1)
        pair = x.to(FLOAT).take(pairs).reshape(-1, 2 * model.hidden_width)
        logits = apply(model.head(number), {"pair": pair, "scale": scale})["logits"]
        codes.append(sampler.sample(logits.to(FLOAT), number))
    return codes[0].op("Concat", *codes[1:], axis=1)


class GraphSampler:
    """`Draws.sample` as ONNX nodes. The graph takes the fields of `Draws` as inputs, by name."""

    def __init__(
        self, graph: Graph, draws: int, vocabulary: int, has_fixed_shapes: bool = False
    ) -> None:
        """Without fixed shapes, one row of `top_p` may stand for all."""
        self._noise = graph.input("noise", [draws, "rows", vocabulary])
        self._banned = graph.input("banned", ["rows", vocabulary])
        # A row of padding has a temperature of zero.
        self._temperature = graph.input("temperature", ["rows", 1]).op("Max", MIN_TEMPERATURE)
        top_k = graph.input("top_k", ["rows", 1], np.int64)
        self._top_p = graph.input("top_p", ["rows" if has_fixed_shapes else "any", 1], np.int64)
        self._kth, self._vocabulary = top_k - np.array(1), np.array([vocabulary])
        self._minus_infinity = graph.constant(np.array(-np.inf, np.float32))

    def sample(self, logits: Value, draw: int) -> Value:
        """Return the sampled tokens, as [rows, 1]."""
        logits = logits + self._banned
        best, _ = logits.graph.node("TopK", [logits, self._vocabulary], outputs=2)
        is_out = logits.op("Less", self._least_kept(best), dtype=bool)
        scores = logits / self._temperature + self._noise.take(np.array(draw))
        return self._minus_infinity.where(is_out, scores).op("ArgMax", axis=1, dtype=np.int64)

    def _least_kept(self, best: Value) -> Value:
        """Return the last of the sorted logits that is among the top k and in their nucleus."""
        kth_best, last_axis = best.op("GatherElements", self._kth, axis=1), np.array([1])
        exponents = (best - best.channels(0, 1)) / self._temperature
        floats: Value = sampling.mass(exponents.op("Max", sampling.LEAST_EXPONENT))
        masses = floats.where(best.op("GreaterOrEqual", kth_best, dtype=bool), 0.0).to(np.int64)
        limit = masses.op("ReduceSum", last_axis) * self._top_p / np.array(WHOLE_MASS)
        of_betters = masses.op("CumSum", np.array(1), exclusive=1)
        # Counted, since ReduceMin would need cuDNN.
        count = (
            of_betters.op("LessOrEqual", limit, dtype=bool).to(np.int64).op("ReduceSum", last_axis)
        )
        return best.op("GatherElements", count - np.array(1), axis=1).op("Max", kth_best)


class _UnrolledAttention:
    """Self-attention whose KV cache starts empty and is passed along inside one graph."""

    def __init__(self, rows: Value, heads: Heads) -> None:
        """`rows` is any value with an entry for each row."""
        graph, self._heads, self._bound = rows.graph, heads, np.array(heads.positions, np.int32)
        self._zeros = graph.constant(np.zeros(1, np.int32)).op("Expand", rows.op("Shape"))
        empty = np.zeros((1, heads.kv_count, heads.positions, heads.size), np.float32)
        self._empty = [graph.constant(empty).take(self._zeros)] * 2
        self._caches: dict[int, list[Value]] = {}

    def __call__(self, length: int, steps: int, qkv: Value, layer: int) -> Value:
        """Attend with the `steps` positions that bring every row to `length`."""
        last_index, new_tokens = (self._zeros + np.array(n, np.int32) for n in (length - 1, steps))
        attention = Attention(self._heads, last_index, new_tokens, self._bound, np.float32)
        by_row = qkv.reshape(-1, steps, self._heads.packed_channels)
        past = self._caches.get(layer, self._empty)
        attended, self._caches[layer] = attention.attend(by_row, layer, past)
        return attended
