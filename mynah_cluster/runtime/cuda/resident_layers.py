"""Layers for graphs whose state stays on a device, and whose batch is the first N slots.

An inactive row is computed like the others, but its state is left unchanged. So a step has the same
shape whichever rows are active, which CUDA graphs require.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mynah_cluster.runtime.cuda.stores import scatter_places
from mynah_cluster.runtime.onnx.attention import Attention, Heads
from mynah_cluster.runtime.onnx.builder import FLOAT, HALF, Graph, Value, Weights
from mynah_cluster.runtime.onnx.slots import KINDS


class StepGraph(Graph):
    """A graph for one step. Its only host input is `upload`: a row of floats for each slot."""

    def __init__(self, path: Path, weights: Weights, columns: Sequence[int]) -> None:
        """Split `upload` into a flag, which is 1 for active rows, and `columns` of these widths."""
        super().__init__(path, weights)
        self.states: dict[str, NDArray[np.generic]] = {}  # each state's initial value
        upload = super().input("upload", ["slots", 1 + sum(columns)])
        self.stepping, *self.columns = upload.split([1, *columns])
        self._is_stepping = self.stepping.to(bool).reshape(-1, 1, 1)

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike = FLOAT) -> Value:
        self.states[name] = np.zeros([int(size) for size in shape[1:]], dtype)
        return super().input(name, ["slots", *shape[1:]], dtype)

    def carry(self, state: Value, following: Value) -> None:
        super().carry(state, following.where(self._is_stepping, state))


class StepAttention:
    """Self-attention in a `StepGraph`, with an in-place KV cache for each slot."""

    def __init__(
        self, graph: StepGraph, name: str, heads: Heads, steps: int, length: Value
    ) -> None:
        """Set the lengths: each row has `length` positions, and an active one adds `steps`."""
        self._name, self._steps = name, steps
        new_tokens = graph.stepping * float(steps)
        # An idle row is passed as nearly empty, unless the operator would then evict from it.
        total = length + new_tokens if heads.window else (length + new_tokens) * graph.stepping
        last_index = (total - 1.0).op("Relu")
        bound = np.array(heads.positions, np.int32)
        self._attention = Attention(heads, _counts(last_index), _counts(new_tokens), bound, HALF)

    def __call__(self, qkv: Value, layer: int) -> Value:
        heads = self._attention.heads
        past = self._attention.cache_inputs(
            f"{self._name}.", layer, heads.window or heads.positions
        )
        attended, present = self._attention.attend(
            qkv.reshape(-1, self._steps, heads.packed_channels),
            *(layer, past),
            sliding_window_cache=int(bool(heads.window)),
        )
        for state, following in zip(past, present, strict=True):
            qkv.graph.output(f"{state.name}.next", following)
        return attended


class PrefixAttention:
    """Self-attention for prefill, starting from a KV prefix in the graph's input `prefixes`."""

    def __init__(
        self, name: str, heads: Heads, layers: int, steps: int, columns: Sequence[Value]
    ) -> None:
        """Take `columns` as each row's prefix index, prefix length and number of new tokens."""
        prefix, length, new_tokens = columns
        self.caches: dict[str, Value] = {}  # by the name of the state that each is for
        self._name, self._steps, self._scales = name, steps, heads.scales
        shape: list[int | str] = ["caches", heads.kv_count, heads.positions, heads.size]
        self._prefixes = prefix.graph.input("prefixes", shape, HALF)
        self._first = _counts(prefix * float(layers * len(KINDS)))
        places = np.arange(steps, dtype=np.float32)
        self._is_token = new_tokens.op("Greater", places, dtype=bool).reshape(-1, 1)
        self._attention = Attention(
            replace(heads, scales=None),
            *(_counts(length + new_tokens - 1.0), _counts(new_tokens)),
            *(np.array(heads.positions, np.int32), HALF),
        )

    def __call__(self, qkv: Value, layer: int) -> Value:
        heads = self._attention.heads
        places = np.arange(len(KINDS), dtype=np.int32) + len(KINDS) * layer
        past = [self._prefixes.take(self._first + np.array(place)) for place in places]
        by_row = qkv.reshape(-1, self._steps, heads.packed_channels)
        attended, present = self._attention.attend(by_row, layer, past)
        for number, (kind, cache) in enumerate(zip(KINDS, present, strict=True)):
            if self._scales is not None:
                levels = (cache / self._scales[layer, number]).op("Round")
                cache = levels.op("Clip", -127.0, 127.0).to(np.int8)
            self.caches[f"{self._name}.{kind}.{layer}"] = cache
        return attended.where(self._is_token, 0.0)  # the operator leaves the padding unwritten


def begin_rows(
    slot: Value, states: Mapping[str, NDArray[np.generic]], computed: Mapping[str, Value]
) -> None:
    """Overwrite every state of these slots, with its `computed` value or else its initial one."""
    graph, slots = slot.graph, _counts(slot)
    first = slots * np.array(0, np.int32)
    places: dict[tuple[int, ...], Value] = {}
    for name, initial in states.items():
        if (shape := initial.shape) not in places:
            places[shape] = scatter_places(slots, shape)
        rows = computed.get(name) or graph.constant(initial[None]).take(first)
        state = graph.input(name, ["slots", *shape], initial.dtype)
        graph.carry(state, state.op("ScatterElements", places[shape], rows, axis=0))


def _counts(column: Value) -> Value:
    return column.to(np.int32).reshape(-1)
