"""Import a published convolutional ONNX graph into layers, so that any back end can run it.

Its tensors must be [1, channels, positions]. Anything that is not covered raises `NotCoveredError`.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from mynah_cluster.runtime import layers
from mynah_cluster.runtime.graph import Binary, Tensor, elementwise

_CHANNELS = 1, -2  # the axis, counted from either end
_WHOLE_AXIS = 2**31 - 1  # an exporter's "to the end" is at least this
_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "Exp": layers.exp,
    "Identity": lambda x: x,
    "Neg": lambda x: x * -1,
    "Relu": lambda x: layers.leaky_relu(x, 0),
    "Sigmoid": layers.sigmoid,
    "Tanh": layers.tanh,
}
# Each with its identity element.
_BINARY: dict[str, tuple[Binary, int]] = {
    "Add": ("add", 0),
    "Sub": ("sub", 0),
    "Mul": ("mul", 1),
    "Div": ("div", 1),
}
# Operators whose result is valid when a constant's positions are collapsed to one.
_ANY_LENGTH = {*_UNARY, *_BINARY, "LeakyRelu", "Shape", "ConstantOfShape"}

Known = NDArray[Any]  # a constant
Imported = Tensor | Known
_Integers = Known | Sequence[int]  # an operand, or an attribute


class NotCoveredError(ValueError):
    """The graph uses something that the layers do not have."""


def imported(model: ModelProto, inputs: Mapping[str, Imported]) -> Tensor:
    """Import a graph, and return its one output. A constant input has one broadcast position."""
    graph = model.graph
    if len(graph.output) != 1:
        raise NotCoveredError(f"its {len(graph.output)} outputs")
    output = graph.output[0].name
    values = {each.name: numpy_helper.to_array(each) for each in graph.initializer} | dict(inputs)
    opsets = {each.domain: each.version for each in model.opset_import}
    # Constants whose true value depends on the length, which is not known here.
    length_dependent = {name for name, value in inputs.items() if not isinstance(value, Tensor)}
    for node in graph.node:
        try:
            if node.domain:
                raise ValueError(f"it is from {node.domain}")
            if unknown := [name for name in node.input if name and name not in values]:
                raise ValueError(f"nothing makes {unknown[0]!r}")
            reads_length = not length_dependent.isdisjoint(node.input)
            if reads_length and node.op_type not in _ANY_LENGTH:
                raise ValueError("it depends on the number of positions")
            operands = [values.get(name) for name in node.input]
            if any(isinstance(each, Tensor) for each in operands):
                results = _in_layers(node, output in node.output, *operands)
            else:
                results = _folded(node, operands, opsets)
            values.update(zip(node.output, results, strict=True))
        except Exception as error:  # onnx's evaluator raises all kinds, as does a malformed node
            raise NotCoveredError(f"its {node.op_type} node {node.name!r}: {error}") from None
        if (reads_length or node.op_type == "Shape") and not isinstance(results[0], Tensor):
            length_dependent.update(node.output)
    if not isinstance(result := values.get(output), Tensor):
        raise NotCoveredError("its output, which does not depend on its input")
    return result


def _folded(node: NodeProto, operands: Sequence[Any], opsets: dict[str, int]) -> Any:
    if node.op_type.startswith(("Random", "Bernoulli", "Multinomial")):
        raise ValueError("it draws noise")
    feed = dict(zip(node.input, operands, strict=True))
    return ReferenceEvaluator(node, opsets=opsets).run(None, feed)


def _in_layers(node: NodeProto, is_last: bool, x: Any, *others: Any) -> Any:
    settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    match node.op_type:
        case kind if kind in _UNARY:
            return [_UNARY[kind](x)]
        case kind if kind in _BINARY and not settings:
            return [_arithmetic(*_BINARY[kind], x, *others)]
        case "LeakyRelu":
            return [layers.leaky_relu(x, settings.get("alpha", 0.01))]
        case "Cast" if settings["to"] == TensorProto.FLOAT:
            return [x]
        case "Conv" | "ConvTranspose":
            return [_convolution(node.op_type, settings, x, *others)]
        case "Concat" if settings["axis"] in _CHANNELS:
            if not all(isinstance(each, Tensor) for each in (x, *others)):
                raise ValueError("it joins a constant")
            return [layers.concat(x, *others)]
        case "Split" if settings.get("axis") in _CHANNELS:
            return _split(x, len(node.output), *others or [settings.get("split")])
        case "Slice":
            # Before opset 10 the bounds were attributes.
            return [_slice(x, *others, **settings)]
        case "Shape" if not settings:
            return [np.array([1, x.channels, 1])]  # exporters ask in order to make zeros like x
        case "Squeeze" | "Unsqueeze" if is_last and x.channels == 1:
            return [x]  # the values stay in their order, and no node counts axes after this
    raise ValueError("it has no kernel")


def _arithmetic(function: Binary, identity: int, left: Imported, right: Imported) -> Tensor:
    for known in (each for each in (left, right) if not isinstance(each, Tensor)):
        if not is_vector(known):
            raise ValueError(f"a constant of the shape {known.shape}")
    orders = [(left, right), (right, left)] if function in ("add", "mul") else [(left, right)]
    for tensor, other in orders:
        if isinstance(tensor, Tensor) and not isinstance(other, Tensor):
            if (other == identity).all() and other.size in (1, tensor.channels):
                return tensor
            if function == "div":
                return tensor * np.reciprocal(other, dtype=np.float32)
    return elementwise(function, left, right)


def is_vector(value: Known) -> bool:
    """Return whether it broadcasts over [1, channels, positions] as a scalar or per channel."""
    return (1,) * (3 - value.ndim) + value.shape == (1, value.size or 1, 1)


def _convolution(
    kind: str, settings: dict[str, Any], x: Tensor, weight: Imported, bias: Imported | None = None
) -> Tensor:
    if isinstance(weight, Tensor) or isinstance(bias, Tensor):
        raise ValueError("its weights are not constant")
    if weight.ndim != 3:
        raise ValueError(f"weights of the shape {weight.shape}")
    (stride,), (dilation,) = settings.get("strides", [1]), settings.get("dilations", [1])
    before, after = settings.get("pads", (0, 0))
    if settings.get("group", 1) > 1 or settings.get("auto_pad", b"NOTSET") != b"NOTSET":
        raise ValueError("groups, or automatic padding")
    if kind == "Conv":
        padding = before, after
        return layers.conv(x, weight, bias, stride=stride, dilation=dilation, padding=padding)
    if dilation > 1 or "output_shape" in settings:
        raise ValueError("a dilation, or a fixed length")
    after -= settings.get("output_padding", [0])[0]
    return layers.conv_transpose(x, weight, bias, stride=stride, padding=(before, after))


def _split(x: Tensor, parts: int, sizes: _Integers | None) -> list[Tensor]:
    if sizes is None:
        size = -(-x.channels // parts)  # the last part takes what is left
        return [x[part * size : (part + 1) * size] for part in range(parts)]
    ends = np.cumsum(sizes).tolist()
    if ends[-1] != x.channels:
        raise ValueError(f"parts of {ends[-1]} channels in all, from {x.channels}")
    return [x[start:end] for start, end in pairwise([0, *ends])]


def _slice(
    x: Tensor,
    starts: _Integers,
    ends: _Integers,
    axes: _Integers | None = None,
    steps: _Integers | None = None,
) -> Tensor:
    axes = range(len(starts)) if axes is None else axes
    steps = [1] * len(starts) if steps is None else steps
    for start, end, axis, step in np.array([starts, ends, axes, steps]).T.tolist():
        if (start, step) == (0, 1) and end >= _WHOLE_AXIS:
            continue
        if axis not in _CHANNELS:
            raise ValueError("it cuts along another axis than the channels")
        is_flip = (start, step) == (-1, -1) and end < -x.channels
        x = layers.flip(x) if is_flip else x[start:end:step]
    return x
