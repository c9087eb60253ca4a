"""Restate a published convolutional graph in layers, so that any back end can run it.

Its tensors must be [1, channels, positions]. Anything that is not covered raises `NotCoveredError`.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from mynah_cluster.runtime import layers
from mynah_cluster.runtime.graph import Binary, Tensor, elementwise

_CHANNELS = 1
_WHOLE_AXIS = 2**31 - 1  # an exporter's "to the end" is at least this
_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "Exp": layers.exp,
    "Identity": lambda x: x,
    "Neg": lambda x: x * -1,
    "Relu": lambda x: layers.leaky_relu(x, 0),
    "Sigmoid": layers.sigmoid,
    "Tanh": layers.tanh,
}
# With the operand that leaves the other as it is.
_BINARY: dict[str, tuple[Binary, int]] = {
    "Add": ("add", 0),
    "Sub": ("sub", 0),
    "Mul": ("mul", 1),
    "Div": ("div", 1),
}

Known = NDArray[Any]  # a constant
Imported = Tensor | Known


class NotCoveredError(ValueError):
    """The graph uses something that the layers do not have."""


def imported(model: ModelProto, inputs: Mapping[str, Imported]) -> Tensor:
    """The graph's one output."""
    graph = model.graph
    values = {each.name: numpy_helper.to_array(each) for each in graph.initializer} | dict(inputs)
    opsets = {each.domain: each.version for each in model.opset_import}
    for node in graph.node:
        operands = [values.get(name) for name in node.input]
        try:
            if any(isinstance(each, Tensor) for each in operands):
                results = _in_layers(node, *operands)
            else:
                feed = dict(zip(node.input, operands, strict=True))
                results = ReferenceEvaluator(node, opsets=opsets).run(None, feed)
            values.update(zip(node.output, results, strict=True))
        except (ValueError, TypeError, AttributeError, RuntimeError) as error:
            raise NotCoveredError(f"its {node.op_type} node {node.name!r}: {error}") from None
    if not isinstance(result := values[graph.output[0].name], Tensor):
        raise NotCoveredError("its output is a constant")
    return result


def _in_layers(node: NodeProto, x: Any, *others: Any) -> Any:
    settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    match node.op_type:
        case kind if kind in _UNARY:
            return [_UNARY[kind](x)]
        case kind if kind in _BINARY:
            return [_arithmetic(*_BINARY[kind], x, *others)]
        case "LeakyRelu":
            return [layers.leaky_relu(x, settings.get("alpha", 0.01))]
        case "Conv" | "ConvTranspose":
            return [_convolution(node.op_type, settings, x, *others)]
        case "Concat" if settings["axis"] == _CHANNELS:
            return [layers.concat(x, *others)]
        case "Split" if settings.get("axis") == _CHANNELS:
            even = [x.channels // len(node.output)] * len(node.output)
            sizes = others[0] if others else settings.get("split", even)
            return [x[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
        case "Slice":
            return [_slice(x, *others)]
        case "Shape":
            # Exporters ask only to make zeros like x, and one position stands for all.
            return [np.array([1, x.channels, 1])]
        case "Unsqueeze":
            return [x]  # of the audio, at the very end
    raise ValueError("it has no kernel")


def _arithmetic(function: Binary, identity: int, left: Imported, right: Imported) -> Tensor:
    for known in (each for each in (left, right) if not isinstance(each, Tensor)):
        if known.size > 1 and known.shape[-2:] != (known.size, 1):
            raise ValueError(f"a constant of the shape {known.shape}")
    orders = [(left, right), (right, left)] if function in ("add", "mul") else [(left, right)]
    for tensor, other in orders:
        if isinstance(tensor, Tensor) and not isinstance(other, Tensor):
            if (other == identity).all() and other.size in (1, tensor.channels):
                return tensor
            if function == "div":
                return tensor * np.reciprocal(other, dtype=np.float32)
    return elementwise(function, left, right)


def _convolution(
    kind: str, settings: dict[str, Any], x: Tensor, weight: Known, bias: Known | None = None
) -> Tensor:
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


def _slice(
    x: Tensor, starts: Known, ends: Known, axes: Known, steps: Known | None = None
) -> Tensor:
    start, end, step = starts.item(), ends.item(), 1 if steps is None else steps.item()
    if (start, step) == (0, 1) and end >= _WHOLE_AXIS:
        return x
    if axes.item() != _CHANNELS:
        raise ValueError("it cuts positions")
    if (start, step) == (-1, -1) and end < -x.channels:
        return layers.flip(x)
    return x[start:end:step]
