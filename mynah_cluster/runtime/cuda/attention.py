"""Attention in f16 over a cache in pages, or over each row's memory.

Every token is passed to PagedAttention as a sequence of its own, with its row's pages. The operator
writes all the new keys and values before it reads any, so a token still sees the earlier ones of
its run. A prefill then has the shape of a step, which needs no gathered copy of the cache, and can
be captured as a CUDA graph.
"""

from typing import Any

import numpy as np

from mynah_cluster.runtime.cuda.graphs import counting
from mynah_cluster.runtime.cuda.pages import PAGE, pages_for
from mynah_cluster.runtime.graph import Heads
from mynah_cluster.runtime.onnx.builder import FLOAT, HALF, Graph, Operand, Value
from mynah_cluster.runtime.onnx.slots import KINDS


class PagedAttention:
    """Causal self-attention of [tokens, channels]. It updates the cache in place."""

    def __init__(self, heads: Heads, tokens: str, positions: Value, pages: Value) -> None:
        """Take each token's position and its row's pages. `tokens` is the size of that axis."""
        if heads.size % (multiple := 16 if heads.is_rotary else 8):
            raise ValueError(f"a GPU needs heads of a multiple of {multiple}, not {heads.size}")
        self._heads, graph = heads, pages.graph
        self._layout = counting(graph, f"{tokens}+1"), positions, pages
        self._rotation: list[Operand] = [None, None]
        if heads.is_rotary:
            angles = heads.angles()
            self._rotation = [graph.constant(f(angles).astype(HALF)) for f in (np.cos, np.sin)]

    @classmethod
    def uploaded(cls, graph: Graph, heads: Heads, tokens: str) -> "PagedAttention":
        """Take the graph's inputs `positions` and `pages`."""
        positions = Graph.input(graph, "positions", [tokens], np.int32)
        pages = Graph.input(graph, "pages", [tokens, pages_for(heads.positions)], np.int32)
        return cls(heads, tokens, positions, pages)

    def __call__(self, qkv: Value, layer: int) -> Value:
        heads, graph = self._heads, qkv.graph
        scales: list[Operand] = [None, None]
        quantised: dict[str, Any] = {}
        if heads.scales is not None:
            scales = list(heads.scales[layer])
            quantised = {"k_quant_type": "PER_CHANNEL", "v_quant_type": "PER_CHANNEL"}
        shape: list[int | str] = ["cache_pages", PAGE, heads.kv_count, heads.size]
        caches = [
            graph.inputs.get(name) or Graph.input(graph, name, shape, "i1" if quantised else HALF)
            for name in (f"{kind}.{layer}" for kind in KINDS)
        ]
        bounds = np.array([1, heads.positions], np.int32)  # or it would download the lengths
        inputs = qkv, None, None, *caches, *self._layout, *self._rotation
        (attended,) = graph.node(
            "com.microsoft.PagedAttention",
            [*inputs, *[None] * 4, *scales, bounds],
            num_heads=heads.count,
            kv_num_heads=heads.kv_count,
            do_rotary=int(heads.is_rotary),
            rotary_interleaved=1,
            local_window_size=heads.window or -1,
            **quantised,
        )
        return attended


class MemoryAttention:
    """One head's attention to each token's memory, which is padded to a fixed length."""

    def __init__(self, graph: Graph, heads: Heads, tokens: str) -> None:
        self._heads = heads
        self._slots = Graph.input(graph, "memory_slots", [tokens], np.int32)
        lengths = Graph.input(graph, "memory_lengths", [tokens, 1], np.int32)
        places = np.arange(heads.positions, dtype=np.int32)
        self._is_known = lengths.op("Max", places[1:2]).op("Greater", places, dtype=bool)

    def __call__(self, queries: Value, bias: Value | None, layer: int) -> Value:
        """Return each token's result, followed by its probabilities."""
        size, positions, graph = self._heads.size, self._heads.positions, queries.graph
        shape: list[int | str] = ["memories", positions, size]
        keys, values = (
            Graph.input(graph, f"memory_{kind}.{layer}", shape, HALF).take(self._slots)
            for kind in KINDS
        )
        scaled = (queries * size**-0.5).reshape(-1, size, 1)
        scores = (keys @ scaled).reshape(-1, positions).to(FLOAT)
        scores = scores if bias is None else scores + bias
        weights = scores.where(self._is_known, -np.inf).op("Softmax")
        attended: Value = weights.to(HALF).reshape(-1, 1, positions) @ values
        return attended.reshape(-1, size).to(FLOAT).op("Concat", weights, axis=1)
