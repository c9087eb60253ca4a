"""A thin ONNX builder, so that a model's graph reads like the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

_OPSETS = {"": 21, "com.microsoft": 1}
_IR_VERSION = 10
_LARGEST_INLINE_BYTES = 1024


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Arithmetic on it adds nodes."""

    graph: Graph
    name: str

    def op(self, kind: str, *others: Operand, **attributes: Any) -> Value:
        return self.graph.node(kind, [self, *others], **attributes)[0]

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

    def split(self, parts: int) -> list[Value]:
        return self.graph.node("Split", [self], outputs=parts, axis=-1, num_outputs=parts)


# An array or a float becomes a constant; None skips an optional input.
Operand = Value | NDArray[Any] | float | None


class Graph:
    """Weights go straight to a file beside `path`, so building takes little memory at any size."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.weights_path = path.with_suffix(".weights")
        self._graph = onnx.GraphProto(name=path.stem)
        self._numbers = count()

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike = np.float32) -> Value:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return Value(self, name)

    def output(self, name: str, value: Value) -> None:
        """Make `value` an output. It is renamed, not copied, so it must not be used afterwards."""
        for node in self._graph.node:
            for names in (node.input, node.output):
                if value.name in names:
                    names[:] = [name if each == value.name else each for each in names]
        self._graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))

    def constant(self, array: NDArray[Any]) -> Value:
        name = f"constant_{next(self._numbers)}"
        if array.nbytes <= _LARGEST_INLINE_BYTES:
            tensor = numpy_helper.from_array(array, name)
        else:
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = onnx.TensorProto(name=name, data_type=element, dims=array.shape)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            with self.weights_path.open("ab") as file:
                place = {"location": self.weights_path.name, "offset": file.tell()}
                place["length"] = file.write(array.tobytes())
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
        self._graph.initializer.append(tensor)
        return Value(self, name)

    def node(
        self, kind: str, inputs: Sequence[Operand], outputs: int = 1, **attributes: Any
    ) -> list[Value]:
        """Add a node. `kind` may carry a domain, as in "com.microsoft.FastGelu"."""
        domain, _, kind = kind.rpartition(".")
        name = f"{kind}_{next(self._numbers)}"
        results = [f"{name}_{index}" for index in range(outputs)]
        operands = [self._name_of(operand) for operand in inputs]
        self._graph.node.append(
            helper.make_node(kind, operands, results, name, domain=domain, **attributes)
        )
        return [Value(self, result) for result in results]

    def serialize(self) -> bytes:
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model = helper.make_model(self._graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _name_of(self, operand: Operand) -> str:
        if operand is None:
            return ""
        if isinstance(operand, Value):
            return operand.name
        if isinstance(operand, np.ndarray):
            return self.constant(operand).name
        return self.constant(np.array(operand, np.float32)).name
