"""The layers that models are written in. Weights are passed as torch stores them.

A shape that does not fit raises ValueError here, so that back ends need not check it.
"""

import math
from dataclasses import replace

import numpy as np

from mynah_cluster.runtime import graph
from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.graph import Deferred, Heads, Operand, Tensor, common_length, elementwise


def sequence(name: str, channels: int, rate: int = 1, extra: int = 0) -> Tensor:
    """Declare an input with `rate` positions per frame, and `extra` more at its end."""
    if channels < 1 or rate < 1 or extra < 0:
        raise ValueError(f"{name} cannot have {channels} channels, rate {rate} and extra {extra}")
    return Tensor(graph.Input(name), (), channels, rate, extra)


def vector(name: str, channels: int) -> Tensor:
    """Declare an input that is the same at all positions, such as a speaker embedding."""
    return Tensor(graph.Input(name), (), channels)


def linear(
    x: Tensor,
    weight: Floats | Deferred,
    bias: Floats | None = None,
    precise: bool = False,
    int8: bool = False,
) -> Tensor:
    """Multiply by a matrix. With `int8`, a back end may round the weights to 8 bits."""
    shape = *weight.shape, 1
    one_tap = Deferred(shape, weight.read) if isinstance(weight, Deferred) else weight[:, :, None]
    y = conv(x, one_tap, bias, precise=precise)
    assert isinstance(y.op, graph.Conv)
    return replace(y, op=replace(y.op, int8=int8))


def conv(
    x: Tensor,
    weight: Floats | Deferred,
    bias: Floats | None = None,
    *,
    stride: int = 1,
    dilation: int = 1,
    padding: tuple[int, int] | None = None,
    precise: bool = False,
) -> Tensor:
    """Convolve, centred unless `padding` is given. `precise` keeps the products in float32."""
    outputs, inputs, taps = weight.shape
    reach = (taps - 1) * dilation
    before, after = padding or (reach // 2, reach - reach // 2)
    if inputs != x.channels or x.rate % stride or not 0 <= before <= reach >= after >= 0:
        raise ValueError(f"a convolution of {weight.shape} does not fit {x}")
    if x.is_vector and taps * stride > 1:
        raise ValueError("a vector has no positions to convolve")
    stored = weight if isinstance(weight, Deferred) else _floats(weight)
    op = graph.Conv(stored, _bias(bias, outputs), stride, dilation, (before, after), precise)
    extra = (x.extra + before + after - reach - 1) // stride + 1
    return Tensor(op, (x,), outputs, x.rate // stride, extra)


def causal_conv(x: Tensor, weight: Floats, bias: Floats | None = None, dilation: int = 1) -> Tensor:
    padding = (weight.shape[2] - 1) * dilation, 0
    return conv(x, weight, bias, dilation=dilation, padding=padding)


def depthwise_conv(x: Tensor, weight: Floats, bias: Floats | None = None) -> Tensor:
    """Apply a causal convolution with a group for each channel."""
    if weight.shape[:-1] != (x.channels, 1) or x.is_vector:
        raise ValueError(f"a depthwise convolution of {weight.shape} does not fit {x}")
    op = graph.DepthwiseConv(_floats(weight), _bias(bias, x.channels))
    return Tensor(op, (x,), x.channels, x.rate, x.extra)


def conv_transpose(
    x: Tensor,
    weight: Floats,
    bias: Floats | None = None,
    *,
    stride: int,
    padding: tuple[int, int] = (0, 0),
    precise: bool = False,
) -> Tensor:
    """Apply a transposed convolution. The padding must leave a multiple of `stride` positions."""
    inputs, outputs, taps = weight.shape
    extra = (x.extra - 1) * stride + taps - sum(padding)
    if inputs != x.channels or x.is_vector or extra % stride or min(padding) < 0:
        raise ValueError(f"a transposed convolution of {weight.shape} does not fit {x}")
    op = graph.ConvTranspose(_floats(weight), _bias(bias, outputs), stride, padding, precise)
    return Tensor(op, (x,), outputs, x.rate * stride, extra)


def grouped_upsample(x: Tensor, weight: Floats, bias: Floats) -> Tensor:
    """Apply a causal transposed convolution with a group for each output, at half its kernel."""
    inputs, per_group, taps = weight.shape
    if inputs != x.channels or per_group != 1 or inputs % len(bias) or taps % 2 or x.is_vector:
        raise ValueError(f"a grouped upsampling of {weight.shape} does not fit {x}")
    op = graph.GroupedUpsample(_floats(weight), _floats(bias))
    return Tensor(op, (x,), len(bias), x.rate * op.stride, x.extra * op.stride)


def attention(qkv: Tensor, heads: Heads, layer: int) -> Tensor:
    """Apply causal self-attention. Only a `Stepper` runs it, and keeps the keys and values."""
    return _attended(qkv, graph.Attention(heads, layer))


def bidirectional_attention(
    qkv: Tensor, heads: Heads, reach: tuple[int, int] | None = None
) -> Tensor:
    """Attend to all positions, or to `reach` of them before and after. This cannot stream."""
    if heads.window or heads.scales is not None or (qkv.rate, qkv.extra) != (1, 0):
        raise ValueError("bidirectional attention has no cache, and takes one position a frame")
    reach = reach or (heads.positions, heads.positions)
    return _attended(qkv, graph.BidirectionalAttention(heads, reach))


def _attended(qkv: Tensor, op: graph.Attention | graph.BidirectionalAttention) -> Tensor:
    heads = op.heads
    has_pairs = not heads.is_rotary or 2 * heads.angles().shape[1] == heads.size
    if qkv.channels != heads.packed_channels or heads.count % heads.group or not has_pairs:
        raise ValueError(f"{heads} do not fit {qkv.channels} channels")
    return Tensor(op, (qkv,), heads.count * heads.size, qkv.rate, qkv.extra)


def cross_attention(
    queries: Tensor, positions: int, layer: int, bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Attend with one head to a `Stepper`'s memory of up to `positions` keys and values.

    Return the result and the probabilities. `bias` is added to the scores.
    """
    size, sources = queries.channels, (queries,) if bias is None else (queries, bias)
    if positions % 16 or (bias is not None and bias.channels != positions):
        raise ValueError(f"{positions} positions must be a multiple of 16, and the bias's width")
    op = graph.CrossAttention(Heads(1, size, positions), layer)
    both = Tensor(op, sources, size + positions, *common_length(sources))
    return both[:size], both[size:]


def concat(*parts: Tensor) -> Tensor:
    channels = sum(part.channels for part in parts)
    return Tensor(graph.Concat(), parts, channels, *common_length(parts))


def halves(x: Tensor) -> tuple[Tensor, Tensor]:
    return x[: x.channels // 2], x[x.channels // 2 :]


def flip(x: Tensor) -> Tensor:
    return Tensor(graph.Flip(), (x,), x.channels, x.rate, x.extra)


def reflect(x: Tensor) -> Tensor:
    """Add one position of reflection padding at the start."""
    if x.rate + x.extra < 2:
        raise ValueError(f"{x} may have no second position to reflect")
    return Tensor(graph.Reflect(), (x,), x.channels, x.rate, x.extra + 1)


def instance_norm(x: Tensor, scale: Tensor, shift: Operand, epsilon: float = 1e-5) -> Tensor:
    """Normalise each channel over all positions. A graph that does so cannot stream."""
    mean, variance = halves(Tensor(graph.Moments(), (x,), 2 * x.channels))
    gain = scale / elementwise("sqrt", variance + epsilon)
    return x * gain + elementwise("sub", shift, mean * gain)


def layer_norm(
    x: Tensor, scale: Floats | None = None, shift: Floats | None = None, epsilon: float = 1e-5
) -> Tensor:
    scale = np.ones(x.channels, np.float32) if scale is None else scale
    op = graph.LayerNorm(_bias(scale, x.channels), _bias(shift, x.channels), epsilon)
    return Tensor(op, (x,), x.channels, x.rate, x.extra)


def rms_norm(x: Tensor, scale: Floats, epsilon: float, size: int | None = None) -> Tensor:
    """Normalise all of a position's channels, or each run of `size` of them, such as a head."""
    if x.channels % (size := size or x.channels):
        raise ValueError(f"{x.channels} channels are not runs of {size}")
    op = graph.RmsNorm(_bias(scale, x.channels), size, epsilon)
    return Tensor(op, (x,), x.channels, x.rate, x.extra)


def leaky_relu(x: Tensor, slope: float) -> Tensor:
    if not 0 <= slope <= 1:
        raise ValueError(f"a leaky ReLU's slope is from 0 to 1, not {slope}")
    return elementwise("leaky_relu", x, slope)


def snake(x: Tensor, alpha: Floats, beta: Floats | None = None) -> Tensor:
    """Add sin²(alpha * x) / beta, where `beta` is by default `alpha`."""
    gain = np.reciprocal(alpha if beta is None else beta)
    return x + elementwise("sin_squared", x * alpha) * gain


def clip(x: Tensor, low: float, high: float) -> Tensor:
    return elementwise("min", elementwise("max", x, low), high)


def elu(x: Tensor) -> Tensor:
    return elementwise("elu", x)


def gelu(x: Tensor) -> Tensor:
    """Apply GELU in its tanh approximation."""
    return elementwise("gelu", x)


def exact_gelu(x: Tensor) -> Tensor:
    return elementwise("exact_gelu", x)


def silu(x: Tensor) -> Tensor:
    return elementwise("silu", x)


def exp(x: Tensor) -> Tensor:
    return elementwise("exp", x)


def sigmoid(x: Tensor) -> Tensor:
    return elementwise("sigmoid", x)


def tanh(x: Tensor) -> Tensor:
    return elementwise("tanh", x)


def sin(x: Tensor) -> Tensor:
    return elementwise("sin", x)


def cos(x: Tensor) -> Tensor:
    return sin(x + math.pi / 2)


def _bias(bias: Floats | None, outputs: int) -> Floats:
    return np.zeros(outputs, np.float32) if bias is None else _floats(bias).reshape(outputs)


def _floats(values: Floats) -> Floats:
    """Cast to float32, since the kernels read raw bytes and NumPy promotes to float64 easily."""
    return np.asarray(values, np.float32)
