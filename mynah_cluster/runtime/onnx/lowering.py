"""Lower each operator of the layers to plain ONNX nodes on [1, channels, positions]."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime import graph
from mynah_cluster.runtime.graph import Tensor
from mynah_cluster.runtime.onnx.builder import FLOAT, Value

_CHANNELS, _POSITIONS = 1, 2


def lower(tensor: Tensor, sources: Sequence[Value]) -> Value:
    x, *others = sources
    match op := tensor.op:
        case graph.Elementwise("leaky_relu"):
            return x.op("Max", x * others[0])
        case graph.Elementwise("sin_squared"):
            sine = x.op("Sin")
            return sine * sine
        case graph.Elementwise(function):
            return x.op(function.capitalize(), *others)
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
        case graph.Moments():
            mean = x.op("ReduceMean", _ints(_POSITIONS))
            deviation = x - mean
            variance = (deviation * deviation).op("ReduceMean", _ints(_POSITIONS))
            return mean.op("Concat", variance, axis=_CHANNELS)
        case graph.ChannelMean():
            return x.op("ReduceMean", _ints(_CHANNELS))
        case graph.Attention():
            return _attend(sources, op, tensor.channels)
    raise ValueError(f"{op} is not computed")


def _attend(sources: Sequence[Value], op: graph.Attention, channels: int) -> Value:
    size = channels // op.heads
    queries, keys, values = (each.reshape(op.heads, size, -1) for each in sources)
    products = keys.op("Transpose", perm=[0, 2, 1]) @ queries  # [heads, key, query]
    scores = products * float(size**-0.5)
    ones = (scores.op("Shape", dtype=np.int64)).op("ConstantOfShape", dtype=FLOAT) + 1.0
    is_seen = ones.op("Trilu").op("Trilu", np.array(op.window - 1), upper=0).to(np.bool_)
    weights = scores.where(is_seen, -np.inf).op("Softmax", axis=1)
    return (values @ weights).reshape(1, channels, -1)


def _ints(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)
