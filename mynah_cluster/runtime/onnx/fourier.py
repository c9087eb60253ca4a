"""Streaming convolutions with long kernels, in as little as a third of the multiplications.

Time is cut into tiles. A Fourier transform of a tile's inputs turns the convolution into one small
matmul for each component, and the inverse transform gives the tile's outputs. Both transforms are
matmuls too. Winograd's real points would save a little more, but at these lengths they lose most
of a float's precision, where roots of unity lose none.

Tiles are laid out from the start of a call, so a row's result depends on no other row.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.onnx import layers
from mynah_cluster.runtime.onnx.builder import Value

Matrix = NDArray[np.float64]

# Costs, in multiply-adds of a large matmul. They only steer the choice between exact forms.
_FETCH = 14  # a weight, from memory
_COPY = 12  # an activation
_GATHER = 300  # a token, however narrow
_TRANSFORM = 1.5  # a multiply-add in a transform, whose matrices are thin
_LONGEST_TILE = 32
# Up to this many channels, a batched matmul sums in one order on any number of threads, and
# repacking its weights in every run is cheaper than a separate node for each matrix.
_WIDEST_BATCHED = 128


def causal_conv(
    x: Value, name: str, steps: int, weight: Floats, bias: Floats, dilation: int = 1
) -> Value:
    """Convolve in tiles of the cheapest length, or as one matmul if that is cheaper still."""
    _, channels, kernel = weight.shape
    tilings = (Tiling(steps, kernel, dilation, tile) for tile in range(2, _LONGEST_TILE + 1))
    best = min(tilings, key=lambda tiling: tiling.cost(channels))
    untiled = kernel * (steps * (channels + _COPY + _GATHER / channels) + channels * _FETCH)
    if best.cost(channels) < untiled:
        return tiled_conv(x, name, best, weight, bias)
    windows = layers.with_history(x, name, steps, channels, kernel, dilation)
    return layers.linear(windows, weight.transpose(0, 2, 1).reshape(len(weight), -1), bias)


@dataclass(frozen=True)
class Tiling:
    """How a convolution's steps are cut into tiles.

    A dilated convolution is `dilation` plain ones, interleaved. Each is tiled on its own.
    """

    steps: int
    kernel: int
    dilation: int
    length: int  # of a tile, in outputs

    @property
    def span(self) -> int:
        """The inputs that a tile reads."""
        return self.length + self.kernel - 1

    @property
    def history(self) -> int:
        return (self.kernel - 1) * self.dilation

    @property
    def count(self) -> int:
        return math.ceil(self.steps / (self.length * self.dilation)) * self.dilation

    def inputs(self) -> NDArray[np.int64]:
        """Return [span, count] indices into the history and steps, clamped to the last step."""
        block, phase = np.divmod(np.arange(self.count), self.dilation)
        places = (np.arange(self.span)[:, None] + block * self.length) * self.dilation + phase
        return np.asarray(np.minimum(places, self.history + self.steps - 1))

    def outputs(self) -> NDArray[np.int64]:
        """Return each step's index among the tiles' [length * count] results."""
        turn, phase = np.divmod(np.arange(self.steps), self.dilation)
        block, place = np.divmod(turn, self.length)
        return np.asarray(place * self.count + block * self.dilation + phase)

    def cost(self, channels: int) -> float:
        """Estimate the cost of one row's call, per channel."""
        products = (3 * self.span - 1) // 2
        transforms = _TRANSFORM * products * (self.span + self.length)
        copies = _COPY * (self.span + 2 * products + 2 * self.length)
        gathers = _GATHER * (self.span + self.length) / channels
        tile = products * channels + transforms + copies + gathers
        return self.count * tile + products * channels * _FETCH


def tiled_conv(x: Value, name: str, tiling: Tiling, weight: Floats, bias: Floats) -> Value:
    outputs, channels, _ = weight.shape
    graph, count = x.graph, tiling.count
    of_inputs, of_kernel, to_outputs = _transforms(tiling)
    kernels = np.tensordot(of_kernel, weight.T, axes=1).astype(np.float32)

    joined = layers.after_history(x, name, tiling.steps, channels, tiling.history)
    tiles = joined.take(tiling.inputs(), axis=1).reshape(-1, tiling.span, count * channels)
    spectra = graph.constant(of_inputs.astype(np.float32)) @ tiles
    products = _batched_matmul(spectra.reshape(-1, len(kernels), count, channels), kernels)
    products = products.reshape(-1, len(kernels), count * outputs)
    results = graph.constant(to_outputs.astype(np.float32)) @ products + np.tile(bias, count)
    in_order = results.reshape(-1, tiling.length * count, outputs).take(tiling.outputs(), axis=1)
    return in_order.reshape(-1, outputs)


def _batched_matmul(spectra: Value, kernels: Floats) -> Value:
    """Multiply [rows, products, tiles, channels] by [products, channels, outputs]."""
    if kernels.shape[1] <= _WIDEST_BATCHED:
        return spectra @ kernels
    count = len(kernels)
    parts = spectra.graph.node("Split", [spectra], outputs=count, axis=1, num_outputs=count)
    products = [part @ kernel for part, kernel in zip(parts, kernels, strict=True)]
    return spectra.graph.node("Concat", products, axis=1)[0]


def _transforms(tiling: Tiling) -> tuple[Matrix, Matrix, Matrix]:
    """Return matrices such that a tile is `to_outputs @ ((of_inputs @ x) * (of_kernel @ w))`."""
    span, terms = tiling.span, []
    for frequency in range(span // 2 + 1):
        angles = 2 * np.pi * frequency * np.arange(span) / span
        cos, sin = np.cos(angles), np.sin(angles)
        if 2 * frequency % span == 0:
            terms.append((cos, cos, cos / span))
        else:
            # A complex product in three real ones. Its conjugate's share doubles it.
            terms += [
                (cos - sin, cos, 2 * cos / span),
                (-cos - sin, sin, 2 * sin / span),
                (sin, cos + sin, 2 * (cos + sin) / span),
            ]
    of_inputs, of_kernel, to_outputs = map(np.array, zip(*terms, strict=True))
    return of_inputs, of_kernel[:, : tiling.kernel], to_outputs[:, : tiling.length].T
