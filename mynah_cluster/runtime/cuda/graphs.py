"""The ONNX graphs of this back end, as they are read from their files and joined into larger ones.

A dimension is a number, or a sum of products such as "frames*120+1", whose symbols take their
values from each launch's `Sizes`. A graph's doc string is such a sum too: its workspace, in bytes.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo
from onnx.helper import make_tensor_value_info, tensor_dtype_to_np_dtype

from mynah_cluster.runtime.cuda.tensors import Array, Tensor
from mynah_cluster.runtime.onnx.builder import Graph, Value, rename

Sizes = Mapping[str, int]
_SYMBOL = re.compile(r"[a-z_]+")


def evaluated(expression: str, sizes: Sizes) -> int:
    terms = (term.split("*") for term in expression.split("+") if term)
    return sum(math.prod(sizes.get(factor) or int(factor) for factor in term) for term in terms)


def shape_of(declared: onnx.ValueInfoProto, sizes: Sizes) -> tuple[int, ...] | None:
    """Return the shape of an input or an output, or None if it has a symbol of no given size."""
    dimensions = [d.dim_param or str(d.dim_value) for d in declared.type.tensor_type.shape.dim]
    if not sizes.keys() >= set(_SYMBOL.findall(" ".join(dimensions))):
        return None
    return tuple(evaluated(each, sizes) for each in dimensions)


def dtype_of(declared: onnx.ValueInfoProto) -> np.dtype[np.generic]:
    return tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)


def counting(graph: Graph, length: str) -> Value:
    """Return the int32 numbers from 0, with no operator that would read a shape on the host."""
    return graph.inputs.get(name := f"range:{length}") or Graph.input(graph, name, [length], "i4")


def is_counting(name: str) -> bool:
    return "range:" in name


@dataclass(frozen=True)
class RowSpec:
    """The shape and type of one row of a graph's input or output."""

    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]

    @classmethod
    def of(cls, declared: onnx.ValueInfoProto) -> "RowSpec":
        dimensions = declared.type.tensor_type.shape.dim[1:]
        return cls(tuple(each.dim_value for each in dimensions), dtype_of(declared))

    @property
    def size(self) -> int:
        """The row's size in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize


class GraphSpec:
    """A parsed ONNX file, with its weights turned into inputs so that graphs can share them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = onnx.load(path, load_external_data=False)
        graph = self.model.graph
        self.inputs = {each.name: RowSpec.of(each) for each in graph.input}
        carried = {each.name.removesuffix(".next") for each in graph.output}
        self.states = {name: row for name, row in self.inputs.items() if name in carried}
        self.weights = [each for each in graph.initializer if each.external_data]
        inline = [each for each in graph.initializer if not each.external_data]
        graph.input.extend(
            make_tensor_value_info(w.name, w.data_type, w.dims) for w in self.weights
        )
        graph.ClearField("initializer")
        graph.initializer.extend(inline)

    def read(self, weight: onnx.TensorProto) -> Array:
        place, dtype = ExternalDataInfo(weight), tensor_dtype_to_np_dtype(weight.data_type)
        path, count = self.path.with_name(place.location), math.prod(weight.dims)
        return np.fromfile(path, dtype, count, offset=place.offset or 0).reshape(weight.dims)

    def stored_weights(self) -> Iterator[tuple[str, int, Array]]:
        """Yield each weight's name, its offset in the weights file, and its values."""
        for weight in self.weights:
            yield weight.name, ExternalDataInfo(weight).offset or 0, self.read(weight)


@dataclass(frozen=True)
class Part:
    """A graph, and those of its inputs that stay on the device. It updates `x` as `x.next`."""

    model: onnx.ModelProto
    resident: Mapping[str, Tensor]


class Assembly(Graph):
    """A graph that is built while a model loads, from parts and a few nodes between them."""

    def __init__(self, name: str) -> None:
        super().__init__(Path(name))
        self._resident: dict[str, Tensor] = {}

    def resident(self, name: str, tensor: Tensor) -> Value:
        self._resident[name] = tensor
        return self.input(name, tensor.shape, tensor.dtype)

    def include(
        self, part: Part, name: str, symbols: Mapping[str, str], **given: Value
    ) -> dict[str, Value]:
        """Add a part's nodes, and return its results. Any other input `x` becomes `name.x`.

        `symbols` are the new names of its dimensions.
        """
        (graph := onnx.GraphProto()).CopyFrom(part.model.graph)
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own |= {result for node in graph.node for result in node.output if result}
        names = {old: given[old].name if old in given else f"{name}.{old}" for old in own}
        rename(graph, names)

        def resized(expression: str) -> str:
            return _SYMBOL.sub(lambda found: symbols.get(found[0], found[0]), expression)

        results = {}
        for each in (*graph.node, *graph.initializer):
            each.name = f"{name}.{each.name}"
        for declared in (*graph.input, *graph.output):
            for dimension in (d for d in declared.type.tensor_type.shape.dim if d.dim_param):
                dimension.dim_param = resized(dimension.dim_param)
            old, declared.name = declared.name, names[declared.name]
            if old.endswith(".result"):
                results[old.removesuffix(".result")] = Value(self, names[old], dtype_of(declared))
        self._graph.node.extend(graph.node)
        self._graph.initializer.extend(graph.initializer)
        self._graph.input.extend(x for x in graph.input if x.name.startswith(f"{name}."))
        self._graph.output.extend(x for x in graph.output if x.name.endswith(".next"))
        self._resident |= {names[old]: tensor for old, tensor in part.resident.items()}
        self.describe(f"{self._graph.doc_string}+{resized(graph.doc_string)}")
        return results

    def part(self) -> Part:
        return Part(onnx.load_from_string(self.serialize()), self._resident)
