"""Rewrite PagedAttention, which only CUDA has, in operators that the CPU provider has.

This covers the form that `attention.py` builds: packed inputs, and one token for each sequence.
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from mynah_cluster.runtime.cuda.graphs import RowSpec
from mynah_cluster.runtime.cuda.pages import PAGE
from mynah_cluster.runtime.onnx.builder import FLOAT, HALF, Graph, Value, rename

_KEYS, _VALUES, _POSITIONS, _PAGES, _COSINES, _SINES, _KEY_SCALE, _VALUE_SCALE = (
    *(3, 4, 6, 7, 8, 9, 14, 15),
)


def for_the_cpu(graph: bytes) -> bytes:
    """Return an equivalent graph, in which each cache `x` has an output `x.next`."""
    model = onnx.load_from_string(graph)
    nodes = list(model.graph.node)
    if not any(node.op_type == "PagedAttention" for node in nodes):
        return graph
    model.graph.ClearField("node")
    rewriter = _Rewriter(model.graph)
    for node in nodes:
        rewriter.add(node)
    return rewriter.finish()


class _Rewriter(Graph):
    """Adds nodes to a graph that has its inputs and constants already."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        super().__init__(Path("emulation"))
        self._graph = graph
        self._specs = {each.name: RowSpec.of(each) for each in graph.input}
        self._caches: dict[str, Value] = {}  # the latest value of each
        self._results: dict[str, str] = {}

    def add(self, node: onnx.NodeProto) -> None:
        if node.op_type != "PagedAttention":
            self._graph.node.append(node)
            return
        options = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        self._results[self._attention(list(node.input), options).name] = node.output[0]

    def finish(self) -> bytes:
        rename(self._graph, self._results)
        for name, latest in self._caches.items():
            self.output(f"{name}.next", latest)
        return self.serialize()

    def _new_name(self, kind: str) -> str:
        return f"emulation.{super()._new_name(kind)}"

    def _attention(self, inputs: list[str], options: dict[str, Any]) -> Value:
        count, kv_count = options["num_heads"], options["kv_num_heads"]
        size = self._specs[inputs[_KEYS]].shape[-1]
        positions = Value(self, inputs[_POSITIONS], np.dtype("i4")).to(np.int64).reshape(-1, 1)
        pages = Value(self, inputs[_PAGES], np.dtype("i4")).to(np.int64)
        packed = Value(self, inputs[0], HALF).to(FLOAT)
        parts = packed.split([count * size, kv_count * size, kv_count * size])
        queries, keys, values = (part.reshape(0, -1, size) for part in parts)
        if options["do_rotary"]:
            tables = (Value(self, inputs[n], HALF) for n in (_COSINES, _SINES))
            cos, sin = (
                table.take(positions).take(np.arange(size) // 2, axis=2) for table in tables
            )
            signs = np.resize(np.array([-1, 1], np.float32), size)
            queries, keys = (
                x * cos + x.take(np.arange(size) ^ 1, axis=2) * signs * sin for x in (queries, keys)
            )

        def place(positions: Value) -> Value:
            page = pages.op("GatherElements", positions / np.array(PAGE), axis=1)
            return page.op("Unsqueeze", np.array([2])).op(
                "Concat", positions.op("Mod", np.array(PAGE)).reshape(0, -1, 1), axis=2
            )

        end = positions.op("ReduceMax", keepdims=0) + np.array(1)
        (numbers,) = self.node("Range", [np.array(0), end, np.array(1)])
        ages = positions - numbers
        is_seen = ages.op("GreaterOrEqual", np.array(0), dtype=bool)
        if (window := options["local_window_size"]) > 0:
            is_seen = is_seen.op("And", ages.op("Less", np.array(window), dtype=bool))
        # An unseen position reads the token's own, since a free page may hold a NaN.
        read, written = place(numbers.where(is_seen, positions)), place(positions)
        keys = self._through_cache(inputs[_KEYS], inputs[_KEY_SCALE], keys, written, read)
        values = self._through_cache(inputs[_VALUES], inputs[_VALUE_SCALE], values, written, read)

        grouped = queries.reshape(0, kv_count, -1, size)
        scores: Value = grouped @ keys.op("Transpose", perm=[0, 2, 3, 1]) * size**-0.5
        weights = scores.where(is_seen.reshape(0, 1, 1, -1), -np.inf).op("Softmax")
        attended = weights @ values.op("Transpose", perm=[0, 2, 1, 3])
        return attended.reshape(0, -1).to(HALF)

    def _through_cache(
        self, name: str, scale: str, new: Value, written: Value, read: Value
    ) -> Value:
        """Write the new entries, and then read each token's as [tokens, positions, heads, size]."""
        spec = self._specs[name]
        cache = self._caches.get(name) or Value(self, name, spec.dtype)
        step = Value(self, scale).reshape(*spec.shape[1:]) if scale else None
        if step:
            new = (new / step).op("Round").op("Clip", -127.0, 127.0)
        cache = cache.op("ScatterND", written.reshape(-1, 2), new.to(spec.dtype))
        self._caches[name] = cache
        found = cache.op("GatherND", read).to(FLOAT)
        return found * step if step else found
