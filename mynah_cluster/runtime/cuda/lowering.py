"""Lower a graph of layers to ONNX nodes on [rows, positions, channels], for rows of any lengths.

The rows are padded to one length. An operator that mixes positions reads the padding as zeros, so
it changes no result. Convolutions are matmuls in half precision, and all else is in float. cuDNN
is not used, because ONNX Runtime plans each of its convolutions again whenever a shape changes.
"""

import functools

import numpy as np

from mynah_cluster.runtime import graph
from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.cuda.graphs import counting
from mynah_cluster.runtime.graph import Graph, Heads, Tensor
from mynah_cluster.runtime.onnx import builder, layers
from mynah_cluster.runtime.onnx.builder import FLOAT, HALF, Value
from mynah_cluster.runtime.onnx.lowering import elementwise
from mynah_cluster.runtime.windows import Window, window_of

_POSITIONS, _CHANNELS = 1, 2


def shape_of(x: Tensor) -> list[int | str]:
    return ["rows", 1 if x.is_vector else f"frames*{x.rate}+{x.extra}", x.channels]


class PaddedLowering:
    """Adds a graph's nodes to an ONNX graph, whose input `lengths` has each row's frames."""

    def __init__(self, built: builder.Graph) -> None:
        self._built = built
        self._lengths = built.input("lengths", ["rows", 1, 1], np.int32)
        self._mask = functools.cache(self._is_within)

    def apply(self, model: Graph) -> dict[str, Value]:
        values: dict[Tensor, Value] = {}
        for tensor in model.tensors:
            match tensor.op:
                case graph.Input(name):
                    values[tensor] = self._built.input(name, shape_of(tensor))
                case graph.Constant(constant):
                    values[tensor] = self._built.constant(constant[None, None])
                case _:
                    values[tensor] = self._lower(tensor, *map(values.__getitem__, tensor.sources))
        return {name: values[tensor] for name, tensor in model.outputs.items()}

    def _lower(self, tensor: Tensor, x: Value, *others: Value) -> Value:
        source = tensor.sources[0]
        match op := tensor.op:
            case graph.Elementwise(function):
                return elementwise(function, x, *others)
            case graph.Slice(start):
                return x.channels(start, start + tensor.channels)
            case graph.Flip():
                return x.take(np.arange(tensor.channels)[::-1], axis=_CHANNELS)
            case graph.Concat():
                return x.op("Concat", *others, axis=_CHANNELS)
            case graph.Reflect():
                places = self._places(tensor.rate, tensor.extra) - _int(1)
                return x.take(places.op("Abs"), axis=_POSITIONS)
            case graph.Conv():
                x = x.to(FLOAT if op.precise or source.is_vector else HALF)
                return self._convolve(tensor, x, op.weight.transpose(2, 1, 0), op.bias, op.dilation)
            case graph.ConvTranspose():
                kernel = _as_convolution(op.weight, op.padding[0], window_of(op))
                return self._convolve(tensor, x.to(FLOAT if op.precise else HALF), kernel, op.bias)
            case graph.DepthwiseConv():
                dense = _ungrouped(op.weight, tensor.channels)
                return self._convolve(tensor, x, dense.transpose(2, 0, 1), op.bias)
            case graph.GroupedUpsample():
                kernel = _as_convolution(_ungrouped(op.weight, tensor.channels), 0, window_of(op))
                return self._convolve(tensor, x, kernel, op.bias)
            case graph.Moments():
                return self._moments(source, x)
            case graph.LayerNorm():
                return layers.layer_norm(x, op.scale, op.shift, op.epsilon)
            case graph.RmsNorm():
                runs, ones = x.reshape(0, 0, -1, op.size), np.ones(op.size, np.float32)
                return layers.rms_norm(runs, ones, op.size, op.epsilon).reshape(0, 0, -1) * op.scale
            case graph.BidirectionalAttention():
                return self._attend(x, op.heads, op.reach)
        raise ValueError(f"{op} is not computed")

    def _convolve(
        self, tensor: Tensor, x: Value, kernel: Floats, bias: Floats, dilation: int = 1
    ) -> Value:
        """Multiply each step's window by `kernel`, which is [taps, inputs, outputs]."""
        source, window = tensor.sources[0], window_of(tensor.op)
        rate, extra = tensor.rate // window.spread, tensor.extra // window.spread
        if window != Window() or extra != source.extra:
            end = (extra - 1) * window.stride + window.span - window.before
            pads = np.array([0, window.before, 0, 0, max(0, end - source.extra), 0])
            x = x.where(self._mask(source.rate, source.extra), 0.0).op("Pad", pads)
            starts = self._places(rate, extra).reshape(-1, 1) * _int(window.stride)
            places = starts + np.arange(len(kernel), dtype=np.int32) * dilation
            x = x.take(places, axis=_POSITIONS).reshape(0, 0, -1)
        y = (x @ kernel.reshape(-1, kernel.shape[2])).to(FLOAT)
        y = y if window.spread == 1 else y.reshape(0, -1, tensor.channels)
        return y + bias if bias.any() else y

    def _moments(self, source: Tensor, x: Value) -> Value:
        """Sum along the last axis, since CUDA needs cuDNN for a middle one."""
        is_within = self._mask(source.rate, source.extra).reshape(0, 1, -1)
        count = self._length(source.rate, source.extra).to(FLOAT)

        def mean_of(values: Value) -> Value:
            return values.where(is_within, 0.0).op("ReduceSum", np.array([2])) / count

        mean = mean_of(x := x.op("Transpose", perm=[0, 2, 1]))
        deviation = x - mean
        return mean.op("Concat", mean_of(deviation * deviation), axis=1).reshape(0, 1, -1)

    def _attend(self, qkv: Value, heads: Heads, reach: tuple[int, int]) -> Value:
        places, size, is_within = self._places(1, 0), heads.size, self._mask(1, 0)
        widths = [size * count for count in (heads.count, heads.kv_count, heads.kv_count)]
        parts = qkv.where(is_within, 0.0).split(widths)
        queries, keys, values = (part.reshape(0, 0, -1, size) for part in parts)
        if heads.is_rotary:
            angles = heads.angles().repeat(2, axis=1)[:, None]
            tables = np.cos(angles), np.sin(angles) * np.resize(np.array([-1, 1], np.float32), size)
            cos, sin = (self._built.constant(table).take(places) for table in tables)
            queries, keys = (
                x * cos + x.take(np.arange(size) ^ 1, axis=3) * sin for x in (queries, keys)
            )
        # Repeated, since a matmul that broadcasts uploads its pointers in every run.
        keys, values = (x.take(np.arange(heads.count) // heads.group, 2) for x in (keys, values))
        by_head = queries.op("Transpose", perm=[0, 2, 1, 3]) * size**-0.5
        scores = by_head @ keys.op("Transpose", perm=[0, 2, 3, 1])
        ages = places.reshape(-1, 1) - places
        is_near = ages.op("LessOrEqual", _int(reach[0]), dtype=bool).op(
            "And", ages.op("GreaterOrEqual", _int(-reach[1]), dtype=bool)
        )
        is_seen = is_within.reshape(0, 1, 1, -1).op("And", is_near)
        weights = scores.where(is_seen, -np.inf).op("Softmax")
        attended: Value = weights @ values.op("Transpose", perm=[0, 2, 1, 3])
        return attended.op("Transpose", perm=[0, 2, 1, 3]).reshape(0, 0, -1)

    def _places(self, rate: int, extra: int) -> Value:
        return counting(self._built, f"frames*{rate}+{extra}")

    def _length(self, rate: int, extra: int) -> Value:
        return self._lengths * _int(rate) + _int(extra)

    def _is_within(self, rate: int, extra: int) -> Value:
        """Return [rows, positions, 1]: whether each position is its row's own, and not padding."""
        places = self._places(rate, extra).reshape(-1, 1)
        return self._length(rate, extra).op("Greater", places, dtype=bool)


def _as_convolution(weight: Floats, cut: int, window: Window) -> Floats:
    """Rewrite a transposed convolution as one that makes `window.spread` positions a step."""
    inputs, _, taps = weight.shape
    ages = window.before - np.arange(window.span)
    tap = ages[:, None] * window.spread + np.arange(window.spread) + cut
    kernel = np.where((tap >= 0) & (tap < taps), weight[:, :, tap.clip(0, taps - 1)], 0)
    return kernel.transpose(2, 0, 3, 1).reshape(window.span, inputs, -1)


def _ungrouped(weight: Floats, outputs: int) -> Floats:
    """Spread [inputs, 1, taps] over [inputs, outputs, taps], with zeros between the groups."""
    groups = np.eye(outputs, dtype=np.float32).repeat(len(weight) // outputs, axis=0)
    return groups[:, :, None] * weight


def _int(number: int) -> np.ndarray:
    return np.array(number, np.int32)
