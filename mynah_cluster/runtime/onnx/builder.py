"""A thin ONNX builder, so that a model's graph reads like the model."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mynah_cluster.runtime.lazy import LazyModule

if TYPE_CHECKING:
    import onnx
else:  # it takes most of a second to import, and a start from the cache builds no graph
    onnx = LazyModule("onnx")

HALF, FLOAT = np.dtype(np.float16), np.dtype(np.float32)
_OPSETS = {"": 21, "com.microsoft": 1}
_IR_VERSION = 10
_MAX_INLINE_BYTES = 1024


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Arithmetic on it adds nodes, in the left operand's precision."""

    graph: Graph
    name: str
    dtype: np.dtype[Any] = FLOAT

    def op(
        self, kind: str, *others: Operand, dtype: DTypeLike | None = None, **attributes: Any
    ) -> Value:
        """Add a node with this as its first input. Give `dtype` if the result's type differs."""
        operands = [self, *map(self._cast_like_self, others)]
        result = self.graph.node(kind, operands, **attributes)[0]
        return result if dtype is None else Value(self.graph, result.name, np.dtype(dtype))

    def to(self, dtype: DTypeLike) -> Value:
        if self.dtype == dtype:
            return self
        casts, key = self.graph.casts, (self.name, _element(dtype))
        if key not in casts:
            casts[key] = self.op("Cast", to=key[1], dtype=dtype)
        return casts[key]

    def __add__(self, other: Operand) -> Value:
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.op("Sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.op("Div", other)

    def __matmul__(self, other: Operand) -> Value:
        return self.op("MatMul", other)

    def reshape(self, *shape: int) -> Value:
        return self.op("Reshape", np.array(shape, np.int64))

    def take(self, indices: Operand, axis: int = 0) -> Value:
        return self.op("Gather", indices, axis=axis)

    def split(self, parts: int | Sequence[int]) -> list[Value]:
        """Split the last axis into this many equal parts, or into parts of these sizes."""
        if isinstance(parts, int):
            return self.graph.node("Split", [self], outputs=parts, axis=-1, num_outputs=parts)
        # CUDA's Split uploads uneven sizes in every run, which a CUDA graph cannot replay safely.
        return [self.channels(*bounds) for bounds in pairwise(accumulate(parts, initial=0))]

    def channels(self, start: int, stop: int) -> Value:
        """Slice the last axis."""
        return self.op("Slice", *np.array([[start], [stop], [-1]], np.int64))

    def where(self, condition: Value, otherwise: Operand) -> Value:
        (chosen,) = self.graph.node("Where", [condition, self, self._cast_like_self(otherwise)])
        return Value(self.graph, chosen.name, self.dtype)

    def _cast_like_self(self, operand: Operand) -> Operand:
        if self.dtype.kind != "f" or operand is None:
            return operand
        if isinstance(operand, Value):
            return operand.to(self.dtype) if operand.dtype.kind == "f" else operand
        array = np.asarray(operand)
        return array.astype(self.dtype, copy=False) if array.dtype.kind == "f" else operand


# An array or a float becomes a constant; None skips an optional input.
Operand = Value | NDArray[Any] | float | None


class Weights:
    """An external-data file. Arrays are written as they come, to save memory, and deduplicated."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offsets: dict[bytes, int] = {}

    def add(self, array: NDArray[Any]) -> onnx.TensorProto:
        data = array.tobytes()
        if (digest := hashlib.sha256(data).digest()) not in self._offsets:
            with self.path.open("ab") as file:
                self._offsets[digest] = file.tell()
                file.write(data)
        tensor = onnx.TensorProto(data_type=_element(array.dtype), dims=array.shape)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        place = {"location": self.path.name, "offset": self._offsets[digest], "length": len(data)}
        place["checksum"] = digest.hex()
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        return tensor


class Graph:
    """An ONNX graph under construction."""

    def __init__(self, path: Path, weights: Weights | None = None) -> None:
        self.path = path
        self.weights = weights or Weights(path.with_suffix(".weights"))
        self._graph = onnx.GraphProto(name=path.stem)
        self._numbers = count()
        self._stored: dict[bytes, str] = {}
        self.inputs: dict[str, Value] = {}
        self.casts: dict[tuple[str, int], Value] = {}  # so that no value is cast twice

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike = FLOAT) -> Value:
        self._graph.input.append(onnx.helper.make_tensor_value_info(name, _element(dtype), shape))
        self.inputs[name] = Value(self, name, np.dtype(dtype))
        return self.inputs[name]

    def output(self, name: str, value: Value, shape: Sequence[int | str] | None = None) -> None:
        """Make `value` an output. It is renamed, not copied, so it must not be used afterwards."""
        rename(self._graph, {value.name: name})
        self.casts = {key: cast for key, cast in self.casts.items() if cast is not value}
        self._graph.output.append(
            onnx.helper.make_tensor_value_info(name, _element(value.dtype), shape)
        )

    def carry(self, state: Value, following: Value) -> None:
        """Make `following` the output that the input `state` takes in the next run."""
        self.output(f"{state.name}.next", following)

    def constant(self, array: NDArray[Any]) -> Value:
        """Add a constant. Equal arrays become one value, so a reused weight is stored once."""
        is_inline = array.nbytes <= _MAX_INLINE_BYTES
        tensor = onnx.numpy_helper.from_array(array) if is_inline else self.weights.add(array)
        if (identity := tensor.SerializeToString()) not in self._stored:
            self._stored[identity] = tensor.name = self._new_name("constant")
            self._graph.initializer.append(tensor)
        return Value(self, self._stored[identity], array.dtype)

    def node(
        self, kind: str, inputs: Sequence[Operand], outputs: int = 1, **attributes: Any
    ) -> list[Value]:
        """Add a node. `kind` may carry a domain, as in "com.microsoft.FastGelu"."""
        domain, _, kind = kind.rpartition(".")
        name = self._new_name(kind)
        results = [f"{name}_{index}" for index in range(outputs)]
        operands = [self._value_of(operand) for operand in inputs]
        names = [operand.name for operand in operands]
        self._graph.node.append(
            onnx.helper.make_node(kind, names, results, name, domain=domain, **attributes)
        )
        return [Value(self, result, operands[0].dtype) for result in results]

    def describe(self, text: str) -> None:
        self._graph.doc_string = text

    def serialize(self) -> bytes:
        opsets = [onnx.helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model = onnx.helper.make_model(self._graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _new_name(self, kind: str) -> str:
        return f"{kind}_{next(self._numbers)}"

    def _value_of(self, operand: Operand) -> Value:
        if operand is None:
            return Value(self, "")
        if isinstance(operand, Value):
            return operand
        return self.constant(
            operand if isinstance(operand, np.ndarray) else np.array(operand, FLOAT)
        )


def rename(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    """Rename tensors in the nodes of a graph. Its declared inputs and outputs are not changed."""
    for info in graph.value_info:
        info.name = names.get(info.name, info.name)
    for node in graph.node:
        for edges in (node.input, node.output):
            if not names.keys().isdisjoint(edges):
                edges[:] = [names.get(name, name) for name in edges]


def _element(dtype: DTypeLike) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
