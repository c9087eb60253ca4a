"""Every operator of the layers in NumPy and float64: the reference for each back end."""

import math

import numpy as np

from mynah_cluster.runtime import graph

FUNCTIONS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "leaky_relu": lambda x, slope: np.where(x < 0, x * slope, x),
    "max": np.maximum,
    "min": np.minimum,
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "exact_gelu": lambda x: x / 2 * np.vectorize(math.erfc)(-x / np.sqrt(2)),
    "exp": np.exp,
    "gelu": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sin": np.sin,
    "sin_squared": lambda x: np.sin(x) ** 2,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}


def evaluate(model, inputs):
    """Evaluate a whole row. Its attention's `prefix` and `memory` are among the inputs, if any."""
    values = {}
    for tensor in model.tensors:
        values[tensor] = _apply(tensor, inputs, *(values[source] for source in tensor.sources))
    return {name: values[tensor] for name, tensor in model.outputs.items()}


def _apply(tensor, inputs, x=None, *others):
    match op := tensor.op:
        case graph.Input(name):
            return inputs[name].astype(float)
        case graph.Constant(values):
            return values[None].astype(float)
        case graph.Elementwise(function):
            return FUNCTIONS[function](x, *others)
        case graph.Slice(start):
            return x[:, start : start + tensor.channels]
        case graph.Flip():
            return x[:, ::-1]
        case graph.Concat():
            return np.hstack([x, *others])
        case graph.Reflect():
            return np.pad(x, [(1, 0), (0, 0)], "reflect")
        case graph.Conv():
            x, taps = np.pad(x, [op.padding, (0, 0)]), op.weight.shape[2]
            count = len(x) - (taps - 1) * op.dilation
            terms = (x[n * op.dilation :][:count] @ op.weight[:, :, n].T for n in range(taps))
            return sum(terms)[:: op.stride] + op.bias
        case graph.ConvTranspose():
            _, outputs, taps = op.weight.shape
            y = np.zeros(((len(x) - 1) * op.stride + taps, outputs))
            for n in range(taps):
                y[n :: op.stride][: len(x)] += x @ op.weight[:, :, n]
            return y[op.padding[0] : len(y) - op.padding[1]] + op.bias
        case graph.DepthwiseConv(weight, bias):
            padded = np.pad(x, [(weight.shape[2] - 1, 0), (0, 0)])
            return sum(padded[n:][: len(x)] * tap for n, tap in enumerate(weight[:, 0].T)) + bias
        case graph.RmsNorm(scale, size, epsilon):
            runs = x.reshape(len(x), -1, size)
            runs = runs / np.sqrt(np.mean(runs**2, axis=2, keepdims=True) + epsilon)
            return runs.reshape(x.shape) * scale
        case graph.BidirectionalAttention(heads, reach):
            return _attention(x, heads, None, reach)
        case graph.Moments():
            return np.hstack([x.mean(axis=0), x.var(axis=0)])[None]
        case graph.GroupedUpsample():
            y = np.zeros(((len(x) + 1) * op.stride, tensor.channels))
            for n, tap in enumerate(op.weight[:, 0].T):
                y[n :: op.stride][: len(x)] += (x * tap).reshape(len(x), len(op.bias), -1).sum(2)
            return y[: -op.stride] + op.bias
        case graph.LayerNorm():
            deviation = np.sqrt(x.var(axis=1, keepdims=True) + op.epsilon)
            return (x - x.mean(axis=1, keepdims=True)) / deviation * op.scale + op.shift
        case graph.Attention(heads, layer):
            return _attention(x, heads, inputs["prefix"][layer] if "prefix" in inputs else None)
        case graph.CrossAttention(heads, layer):
            keys, values = inputs["memory"][layer, :, 0]
            bias = others[0][:, : len(keys)] if others else 0
            weights = _softmax(x @ keys.T / np.sqrt(heads.size) + bias)
            padding = np.zeros((len(x), heads.positions - len(keys)))
            return np.hstack([weights @ values, weights, padding])


def _attention(x, heads, prefix, reach=None):
    before, after = reach or ((heads.window or np.inf) - 1, 0)
    by_head = x.reshape(len(x), -1, heads.size).swapaxes(0, 1)
    q, k, v = np.split(by_head, [heads.count, heads.count + heads.kv_count])
    positions = np.arange(len(x)) + (0 if prefix is None else prefix.shape[2])
    if heads.is_rotary:
        exponents = np.arange(0, heads.size, 2) / heads.size
        frequencies = heads.frequencies or heads.max_period**-exponents
        turns = np.exp(1j * np.outer(positions, frequencies))
        q, k = ((np.ascontiguousarray(each).view(complex) * turns).view(float) for each in (q, k))
    if prefix is not None:
        k, v = (np.concatenate(pair, axis=1) for pair in zip(prefix, (k, v), strict=True))
    k, v = (each.repeat(heads.group, axis=0) for each in (k, v))
    age = np.subtract.outer(positions, np.arange(k.shape[1]))
    scores = q @ k.swapaxes(1, 2) / np.sqrt(heads.size)
    weights = _softmax(np.where((age >= -after) & (age <= before), scores, -np.inf))
    return (weights @ v).swapaxes(0, 1).reshape(len(x), -1)


def _softmax(scores):
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
