"""Every operator of the layers in NumPy and float64: the reference for each back end."""

import numpy as np

from mynah_cluster.runtime import graph

FUNCTIONS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "leaky_relu": lambda x, slope: np.where(x < 0, x * slope, x),
    "exp": np.exp,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "sin": np.sin,
    "sin_squared": lambda x: np.sin(x) ** 2,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
}


def evaluate(model, inputs):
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
        case graph.Moments():
            return np.hstack([x.mean(axis=0), x.var(axis=0)])[None]
        case graph.ChannelMean():
            return x.mean(axis=1, keepdims=True)
        case graph.Attention(heads, window):
            q, k, v = (each.reshape(len(x), heads, -1).swapaxes(0, 1) for each in (x, *others))
            age = np.subtract.outer(np.arange(len(x)), np.arange(len(x)))
            scores = q @ k.swapaxes(1, 2) / np.sqrt(q.shape[2])
            scores = np.where((age >= 0) & (age < window), scores, -np.inf)
            weights = np.exp(scores - scores.max(axis=2, keepdims=True))
            attended = weights / weights.sum(axis=2, keepdims=True) @ v
            return attended.swapaxes(0, 1).reshape(x.shape)
