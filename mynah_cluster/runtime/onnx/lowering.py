"""Lower each operator of the layers to plain ONNX nodes on [1, channels, positions]."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime import graph
from mynah_cluster.runtime.graph import Tensor
from mynah_cluster.runtime.onnx import attention, layers
from mynah_cluster.runtime.onnx.builder import Operand, Value

_CHANNELS, _POSITIONS = 1, 2


def lower(tensor: Tensor, sources: Sequence[Value]) -> Value:
    x, *others = sources
    match op := tensor.op:
        case graph.Elementwise(function):
            return elementwise(function, x, *others)
        case graph.Slice(start):
            return x.op("Slice", _ints(start), _ints(start + tensor.channels), _ints(_CHANNELS))
        case graph.Flip():
            return x.take(np.arange(tensor.channels)[::-1], axis=_CHANNELS)
        case graph.Concat():
            return x.op("Concat", *others, axis=_CHANNELS)
        case graph.Reflect():
            return x.op("Pad", _ints(0, 0, 1, 0, 0, 0), mode="reflect")
        case graph.Conv():
            steps = {"strides": [op.stride], "dilations": [op.dilation]}
            return x.op("Conv", op.weight, op.bias, pads=op.padding, **steps)
        case graph.ConvTranspose():
            return x.op("ConvTranspose", op.weight, op.bias, pads=op.padding, strides=[op.stride])
        case graph.DepthwiseConv():
            pads = [op.weight.shape[2] - 1, 0]
            return x.op("Conv", op.weight, op.bias, pads=pads, group=tensor.channels)
        case graph.GroupedUpsample():
            steps = {"strides": [op.stride], "pads": [0, op.stride]}
            return x.op("ConvTranspose", op.weight, op.bias, group=tensor.channels, **steps)
        case graph.Moments():
            mean = x.op("ReduceMean", _ints(_POSITIONS))
            deviation = x - mean
            variance = (deviation * deviation).op("ReduceMean", _ints(_POSITIONS))
            return mean.op("Concat", variance, axis=_CHANNELS)
        case graph.LayerNorm():
            x = layers.layer_norm(x.op("Transpose", perm=[0, 2, 1]), op.scale, op.shift, op.epsilon)
            return x.op("Transpose", perm=[0, 2, 1])
        case graph.RmsNorm():
            x = layers.rms_norm(x.op("Transpose", perm=[0, 2, 1]), op.scale, op.size, op.epsilon)
            return x.reshape(1, -1, tensor.channels).op("Transpose", perm=[0, 2, 1])
        case graph.BidirectionalAttention():
            return attention.bidirectional(x, op.heads, op.reach)
    raise ValueError(f"{op} is not computed")


def elementwise(function: graph.Unary | graph.Binary, x: Value, *others: Operand) -> Value:
    """Apply an elementwise function, in any layout."""
    match function:
        case "elu":
            return layers.elu(x)
        case "exact_gelu":
            return x.op("Gelu")
        case "gelu":
            return layers.gelu_tanh(x)
        case "silu":
            return layers.silu(x)
        case "leaky_relu":
            return x.op("Max", x * others[0])
        case "sin_squared":
            sine = x.op("Sin")
            return sine * sine
    return x.op(function.capitalize(), *others)


def _ints(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)
