"""Attention in ONNX nodes. The causal kind has a key-value cache that is updated in place."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.graph import Heads as Heads
from mynah_cluster.runtime.onnx.builder import Graph, Operand, Value
from mynah_cluster.runtime.onnx.slots import KINDS

Attend = Callable[[Value, int], Value]  # takes a layer's packed QKV and the layer's index


class Attention:
    """Builds GroupQueryAttention nodes, for inputs shaped [rows, steps, channels]."""

    def __init__(
        self, heads: Heads, last_index: Value, new_tokens: Value, bound: Operand, dtype: Any
    ) -> None:
        """Set the rows' lengths, none above `bound`. A row with no `new_tokens` is skipped."""
        self.heads = heads
        self.cache_type = np.dtype(dtype if heads.scales is None else np.int8)
        self._lengths, self._new_tokens = (last_index, bound), new_tokens
        self._rotation: Sequence[Operand] = [None, None]
        if heads.is_rotary:
            angles, graph = heads.angles(), last_index.graph
            self._rotation = [graph.constant(f(angles).astype(dtype)) for f in (np.cos, np.sin)]

    def cache_inputs(self, prefix: str, layer: int, capacity: int | str) -> list[Value]:
        shape: list[int | str] = ["slots", self.heads.kv_count, capacity, self.heads.size]
        graph = self._new_tokens.graph
        return [graph.input(f"{prefix}{kind}.{layer}", shape, self.cache_type) for kind in KINDS]

    def attend(
        self, qkv: Value, layer: int, past: Sequence[Value], positions: Operand = None, **more: Any
    ) -> tuple[Value, list[Value]]:
        """Return the attention's output, as [tokens, channels], and the updated KV cache."""
        heads = self.heads
        scales: list[Operand] = [None, None]
        if heads.scales is not None:
            scales = list(heads.scales[layer, :, None])
            more |= {"k_quant_type": "PER_CHANNEL", "v_quant_type": "PER_CHANNEL"}
            more |= {"kv_cache_bit_width": 8}
        attended, *present = qkv.graph.node(
            "com.microsoft.GroupQueryAttention",
            [
                *(qkv, None, None, *past, *self._lengths, *self._rotation, positions),
                *(None, None, *scales, None, None, self._new_tokens),
            ],
            outputs=3,
            num_heads=heads.count,
            kv_num_heads=heads.kv_count,
            do_rotary=int(heads.is_rotary),
            rotary_interleaved=1,
            local_window_size=heads.window or -1,
            **more,
        )
        present = [replace(each, dtype=self.cache_type) for each in present]
        return attended.reshape(-1, heads.count * heads.size), present


def bidirectional(qkv: Value, heads: Heads, reach: tuple[int, int]) -> Value:
    """Attend within one row, from and to [1, channels, positions]."""
    graph, size = qkv.graph, heads.size
    length = qkv.op("Shape", start=2, dtype=np.int64)

    def cut(table: Floats, *axes: int) -> Value:
        """Keep the first `length` entries along these axes."""
        ends = length.op("Concat", *[length] * (len(axes) - 1), axis=0)
        return graph.constant(table).op("Slice", np.zeros(len(axes), int), ends, np.array(axes))

    def part(first: int, count: int, rotates: bool = heads.is_rotary) -> Value:
        """Return heads as [head of keys, head of its group, channels, positions]."""
        x = qkv.op("Slice", *np.array([[first * size], [(first + count) * size], [1]]))
        x = x.reshape(heads.kv_count, count // heads.kv_count, size, -1)
        if not rotates:
            return x
        angles, signs = heads.angles().T.repeat(2, axis=0), np.resize([-1, 1], (size, 1))
        cosines = cut(np.cos(angles), 1)
        sines = cut((np.sin(angles) * signs).astype(np.float32), 1)
        return x * cosines + x.take(np.arange(size) ^ 1, axis=2) * sines

    queries, keys = part(0, heads.count), part(heads.count, heads.kv_count)
    values = part(heads.count + heads.kv_count, heads.kv_count, rotates=False)
    age = np.subtract.outer(*[np.arange(heads.positions)] * 2)
    mask = np.where((age <= reach[0]) & (-age <= reach[1]), 0, -np.inf).astype(np.float32)
    scores: Value = queries.op("Transpose", perm=[0, 1, 3, 2]) @ keys * size**-0.5
    weights = (scores + cut(mask, 0, 1)).op("Softmax").op("Transpose", perm=[0, 1, 3, 2])
    attended: Value = values @ weights
    return attended.reshape(1, heads.count * size, -1)


class CachedAttention:
    """Attention over the KV cache of a `SlottedSession`.

    Only this operator sees every slot. The layers around it see just the tokens of the active rows.
    """

    def __init__(self, graph: Graph, heads: Heads) -> None:
        self._to_slots = graph.input("to_slots", ["slots", "steps"], np.int64)
        self._from_slots = graph.input("from_slots", ["tokens"], np.int64)
        self._positions = None
        if heads.is_rotary:
            self._positions = graph.input("positions", ["slots", "steps"], np.int64)
        self._attention = Attention(
            heads,
            graph.input("last_index", ["slots"], np.int32),
            graph.input("new_tokens", ["slots"], np.int32),
            graph.input("capacity", [], np.int32),
            np.float32,
        )

    def __call__(self, qkv: Value, layer: int) -> Value:
        past = self._attention.cache_inputs("", layer, "capacity")
        attended, present = self._attention.attend(
            qkv.take(self._to_slots), layer, past, self._positions
        )
        for state, following in zip(past, present, strict=True):
            qkv.graph.carry(state, following)
        return attended.take(self._from_slots)


class MemoryAttention:
    """One head's attention to each row's memory, as an `OnnxStepper` feeds it.

    Every memory is padded to the same length, so that no sum depends on the rest of the batch.
    """

    def __init__(self, graph: Graph, heads: Heads) -> None:
        self._heads = heads
        self._slots = graph.input("memory_slots", ["rows"], np.int64)
        self._padding = graph.input("memory_padding", ["rows", 1, heads.positions])

    def __call__(self, queries: Value, bias: Value | None, layer: int) -> Value:
        """Return each token's result, followed by its probabilities."""
        size, positions, graph = self._heads.size, self._heads.positions, queries.graph
        keys, values = (
            graph.input(f"memory_{kind}.{layer}", ["memories", positions, size]).take(self._slots)
            for kind in KINDS
        )
        scores = self._by_row(queries, size).op(
            "com.microsoft.FusedMatMul", keys, transB=1, alpha=size**-0.5
        )
        scores = scores if bias is None else scores + self._by_row(bias, positions)
        weights = (scores + self._padding).op("Softmax")
        # With `weights @ values`, the summation order would depend on the batch and threads.
        attended = values.op("com.microsoft.FusedMatMul", weights, transA=1, transB=1)
        attended = attended.op("Transpose", perm=[0, 2, 1])
        return attended.op("Concat", weights, axis=2).reshape(-1, size + positions)

    def _by_row(self, x: Value, channels: int) -> Value:
        shape = self._slots.op("Shape").op("Concat", np.array([-1, channels]), axis=0)
        return x.op("Reshape", shape)
