"""Batch-invariant ONNX layers: a row's result never depends on the other rows of the batch.

Activations are [tokens, channels] throughout: the rows of a step, one after another. Weights are
passed as torch stores them.
"""

import functools
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.onnx import sessions
from mynah_cluster.runtime.onnx.builder import HALF, Graph, Value

Linear = Callable[[Value, Floats], Value]
_ZERO_POINT = np.array(128, np.uint8)
_TOKENS_PER_RUN = 32  # a broadcast has an overhead for every repeat of its shorter operand
_TINY = 1e-12  # keeps an all-zero row from dividing by zero


def linear(x: Value, weight: Floats, bias: Floats | None = None) -> Value:
    product = x @ weight.T
    return product if bias is None else product + bias


def half_linear(x: Value, weight: Floats) -> Value:
    """Multiply in half precision. The result stays so until it is added to a float32 value."""
    return x.to(HALF) @ weight.T


def int8_linear(x: Value, weight: Floats) -> Value:
    """Multiply in int8, with a weight scale per output and an activation scale per token.

    ONNX Runtime's own dynamic quantisation shares one scale across the batch, which would make a
    stream's audio depend on its neighbours.
    """
    return _int8_linear(x, weight, bound_pairs=int8_pairs_saturate())


def _int8_linear(x: Value, weight: Floats, bound_pairs: bool) -> Value:
    weight_scale = np.maximum(np.abs(weight).max(axis=1), _TINY) / np.float32(127)
    if bound_pairs:
        # With 63 levels each on average, two neighbours' products fit whatever the activations.
        # That costs a third of a bit, where the usual remedy of 7-bit weights costs a whole one.
        pair_sums = np.add.reduceat(weight, np.arange(0, weight.shape[1], 2), axis=1)
        weight_scale = np.maximum(weight_scale, np.abs(pair_sums).max(axis=1) / np.float32(126))
    stored = np.rint(weight.T / weight_scale).astype(np.int8)
    peak = x.op("Abs").op("ReduceMax", np.array([-1])).op("Max", _TINY)
    quantised = (x / peak).op("QuantizeLinear", 1 / 127, _ZERO_POINT)
    return quantised.op(
        "com.microsoft.MatMulIntegerToFloat",
        *(stored, peak, weight_scale / np.float32(127), _ZERO_POINT),
    )


@functools.cache
def int8_pairs_saturate() -> bool:
    """Detect whether int8 products are added in pairs in 16 bits, as on x86 without VNNI."""
    weight = np.ones((16, 64), np.float32)
    graph = Graph(Path("probe"))
    graph.output("y", _int8_linear(graph.input("x", ["tokens", 64]), weight, bound_pairs=False))
    session = sessions.open_session(graph.serialize(), threads=1)
    return not all(
        np.allclose(session.run(None, {"x": weight[:tokens]})[0], 64) for tokens in (1, 2, 16)
    )


def layer_norm(x: Value, weight: Floats, bias: Floats | None, epsilon: float) -> Value:
    # ONNX Runtime's optimiser crashes on a norm whose bias is skipped.
    bias = np.zeros_like(weight) if bias is None else bias
    return x.op("LayerNormalization", weight, bias, epsilon=epsilon)


def rms_norm(x: Value, weight: Floats, size: int, epsilon: float) -> Value:
    """Normalise each run of `size` channels by itself."""
    if size == len(weight):
        return x.op("SimplifiedLayerNormalization", weight, epsilon=epsilon)
    runs = rms_norm(x.reshape(-1, size), np.ones(size, np.float32), size, epsilon)
    return runs.reshape(-1, len(weight)) * weight


def gelu_tanh(x: Value) -> Value:
    return x.op("com.microsoft.FastGelu")


def silu(x: Value) -> Value:
    return x.op("com.microsoft.QuickGelu", alpha=1.0)


def elu(x: Value) -> Value:
    """Apply ELU. On a CPU, avoid the Elu operator: it is slower, and rounds by thread count."""
    if x.dtype == HALF:
        return x.op("Elu")
    return (x.op("Exp") + -1.0).op("Min", x.op("Relu"))


def per_channel(x: Value, kind: str, operand: Floats, steps: int) -> Value:
    """Apply an elementwise operator with a per-channel operand, fast even with few channels."""
    together = math.gcd(steps, _TOKENS_PER_RUN)
    runs = x.reshape(-1, together * len(operand))
    return runs.op(kind, np.tile(operand, together)).reshape(-1, len(operand))


def with_history(
    x: Value, name: str, steps: int, channels: int, kernel: int, dilation: int = 1
) -> Value:
    """Join each of a row's `steps` tokens to the `kernel - 1` before it, oldest first.

    Tokens of earlier calls come from the graph's input `name`, which the output `name`.next
    updates.
    """
    windows = np.arange(steps)[:, None] + np.arange(kernel) * dilation
    joined = after_history(x, name, steps, channels, (kernel - 1) * dilation)
    return joined.take(windows, axis=1).reshape(-1, kernel * channels)


def after_history(x: Value, name: str, steps: int, channels: int, length: int) -> Value:
    """Prepend the last `length` tokens of earlier calls, giving [rows, tokens, channels]."""
    graph = x.graph
    history = graph.input(name, ["rows", length, channels], x.dtype)
    joined = history.op("Concat", x.reshape(-1, steps, channels), axis=1)
    graph.carry(history, joined.take(np.arange(steps, steps + length), axis=1))
    return joined


def causal_conv(x: Value, name: str, steps: int, weight: Floats, bias: Floats) -> Value:
    """Apply a streaming convolution as a matmul, which beats the Conv operator at these sizes."""
    outputs, channels, kernel = weight.shape
    if outputs == 1 < kernel:
        # Multiplying first leaves `kernel` numbers a token to shift, not all of its channels.
        taps = with_history(x @ weight[0], name, steps, kernel, kernel)
        return linear(taps, np.eye(kernel, dtype=np.float32).reshape(1, -1), bias)
    # A GPU is memory-bound here, so Winograd's extra passes would only slow it.
    if kernel in (2, 3) and steps % 2 == 0 and x.dtype != HALF:
        return _winograd(after_history(x, name, steps, channels, kernel - 1), steps, weight, bias)
    if kernel > 1:
        x = with_history(x, name, steps, channels, kernel)
    return linear(x, weight.transpose(0, 2, 1).reshape(outputs, -1), bias)


def depthwise_conv(x: Value, name: str, steps: int, weight: Floats, bias: Floats) -> Value:
    """Apply a streaming convolution with a group for each channel."""
    channels, _, kernel = weight.shape
    products = with_history(x, name, steps, channels, kernel) * weight[:, 0].T.ravel()
    return functools.reduce(Value.__add__, products.split(kernel)) + bias


def _winograd(joined: Value, steps: int, weight: Floats, bias: Floats) -> Value:
    """Compute two outputs at a time from shared products: 3 matmuls for 4, or 4 for 6."""
    outputs, channels, kernel = weight.shape
    w = weight.transpose(2, 1, 0)
    d = [
        joined.take(np.arange(first, first + steps, 2), axis=1).reshape(-1, channels)
        for first in range(kernel + 1)
    ]
    if kernel == 2:
        to_even = to_odd = d[1].op("Gemm", w[0] + w[1], bias)
    else:
        common = (d[1] + d[2]).op("Gemm", (w[0] + w[1] + w[2]) / 2, bias)
        opposed = (d[2] - d[1]) @ ((w[0] - w[1] + w[2]) / 2)
        to_even, to_odd = common + opposed, common - opposed
    even = (d[0] - d[-2]).op("Gemm", w[0], to_even)
    odd = (d[-1] - d[1]).op("Gemm", w[-1], to_odd)
    return even.op("Concat", odd, axis=1).reshape(-1, outputs)


def causal_upsample(
    x: Value, name: str, steps: int, weight: Floats, bias: Floats, span: int = 2
) -> Value:
    """Apply a streaming transposed convolution whose kernel is `span` times its stride.

    That equals a convolution with a kernel of `span` that makes `stride` tokens for each one.
    """
    channels, outputs, kernel = weight.shape
    stride = kernel // span
    # An earlier token reaches this output through a later part of the kernel.
    taps = weight.reshape(channels, outputs, span, stride)[:, :, ::-1]
    as_conv = taps.transpose(3, 1, 0, 2).reshape(stride * outputs, channels, span)
    return causal_conv(x, name, steps, as_conv, np.tile(bias, stride)).reshape(-1, outputs)


def grouped_upsample(x: Value, name: str, steps: int, weight: Floats, bias: Floats) -> Value:
    """Apply `causal_upsample` with one group of input channels for each output channel."""
    channels, _, kernel = weight.shape
    outputs, stride = len(bias), kernel // 2
    group = channels // outputs
    taps = weight.reshape(outputs, group, 2, stride)[:, :, ::-1].transpose(2, 1, 3, 0)
    windows = with_history(x, name, steps, channels, 2)
    if group > 1:
        windows = windows.reshape(-1, 2, outputs, group).op("Transpose", perm=[0, 1, 3, 2])
    sources = windows.reshape(-1, 1, 2 * channels)
    first, *rest = (
        source * tap
        for source, tap in zip(
            sources.split(2 * group), taps.reshape(-1, stride, outputs), strict=True
        )
    )
    total = functools.reduce(Value.__add__, rest, first)
    if not bias.any():
        return total.reshape(-1, outputs)
    return per_channel(total, "Add", bias, steps * stride)


def causal_downsample(x: Value, name: str, steps: int, weight: Floats, bias: Floats) -> Value:
    """Apply a streaming strided convolution whose kernel is twice its stride.

    That equals a convolution with a kernel of two, over tokens that each join `stride` of these.
    """
    outputs, channels, kernel = weight.shape
    stride = kernel // 2
    taps = weight.reshape(outputs, channels, 2, stride)
    as_conv = taps.transpose(0, 3, 1, 2).reshape(outputs, stride * channels, 2)
    return causal_conv(x.reshape(-1, stride * channels), name, steps // stride, as_conv, bias)
