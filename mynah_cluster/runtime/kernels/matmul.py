"""The matrix product at the centre of every convolution, and the packing of its weights.

With an integer tile, activations and weights are scaled so that the Euclidean norms of a sum's two
operands multiply to less than 2**31. By the Cauchy-Schwarz inequality no sum can then overflow.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.kernels import functions
from mynah_cluster.runtime.kernels.code import (
    BYTE,
    FLOAT,
    INT,
    SHORT,
    Code,
    Pointer,
    Type,
    Value,
    Variable,
    vector_of,
)
from mynah_cluster.runtime.kernels.context import Context
from mynah_cluster.runtime.kernels.tiles import Tile

_NORM_PRODUCT = 2.1e9  # 2% under 2**31, for what rounding adds to the norms
_MAX_INTEGER = 32_700
_TINY = 1e-30  # keeps silence from dividing by zero
_CACHE_LINE = 64
_UNROLL = 2


@dataclass(frozen=True)
class Matmul:
    """Rows of activations times one panel of weights, which is `tile.width` columns wide.

    Each sum runs over `taps` stretches of `depth` activations, so a convolution copies nothing.
    """

    tile: Tile
    depth: int
    taps: int
    row_stride: int  # in activations
    tap_stride: int
    result_stride: int
    activation_norm: float = 46_000
    adds: bool = False  # whether the products are added to what the result holds

    @property
    def element(self) -> Type:
        return SHORT if self.tile.is_integer else FLOAT

    @property
    def panel_bytes(self) -> int:
        return self.tile.width * (4 + self.taps * self.depth * (2 if self.tile.is_integer else 4))

    def pack(self, panels: Floats) -> NDArray[np.uint8]:
        """Pack [panels, columns, taps * depth] as each panel's scales followed by its weights."""
        count, width, _ = panels.shape
        if self.tile.is_integer:
            by_norm = np.linalg.norm(panels, axis=2) * (self.activation_norm / _NORM_PRODUCT)
            scales = np.maximum(
                np.maximum(by_norm, np.abs(panels).max(axis=2) / _MAX_INTEGER), _TINY
            )
            words = np.rint(panels / scales[..., None]).astype(np.int16, order="C").view(np.int32)
        else:
            scales, words = np.ones((count, width), np.float32), panels.view(np.int32)
        parts = scales.view(np.int32)[:, None], words.swapaxes(1, 2)
        return np.ascontiguousarray(np.concatenate(parts, axis=1)).view(np.uint8)

    def scale(self, squared_norm: Value, squared_peak: Value) -> Value:
        """Return the activations' quantisation scale, given bounds on those of any one sum.

        It is NaN if the norm is, since the integers themselves cannot carry that.
        """
        least = (squared_peak / _MAX_INTEGER**2).max(_TINY)
        return least.max(squared_norm / self.activation_norm**2).call("sqrt")

    def operand(self, values: Value, inverse_scale: Value | None) -> Value:
        """Quantise activations to 16 bits, or return them unchanged for a float tile."""
        if inverse_scale is None:
            return values
        rounded = functions.bits(values.fma(inverse_scale, functions.ROUNDER))
        return rounded.cast("trunc", vector_of(SHORT, values.lanes))

    def multiply(
        self, context: Context, x: Pointer, panel: Pointer, result: Pointer, rows: Value
    ) -> None:
        """Emit the product of `rows` rows with one panel. Rows are rounded up to whole tiles."""
        code, tile = context.code, self.tile
        # From here on an index counts 32-bit words: floats, or pairs of integers.
        packed = 2 if tile.is_integer else 1
        depth, row_stride = self.depth // packed, self.row_stride // packed
        kind = INT if tile.is_integer else FLOAT
        # The next panel is prefetched gradually, while this one is in use.
        prefetch_at = Variable(code.index(self.panel_bytes))
        iterations = (rows + (tile.rows - 1)) // tile.rows * (self.taps * depth)
        prefetch_step = ((iterations + (self.panel_bytes - 1)) // iterations).min(_CACHE_LINE)

        for row in code.range(0, rows, tile.rows):
            zero = code.constant(0, vector_of(kind, tile.lanes))
            sums = [[Variable(zero) for _ in range(tile.vectors)] for _ in range(tile.rows)]
            for tap in code.range(0, self.taps):
                inputs = x.to(kind) + row * row_stride + tap * (self.tap_stride // packed)
                weights = panel.to(kind) + (tap * depth + 1) * tile.width
                for word in code.range(0, depth, _UNROLL):
                    for offset in range(_UNROLL):
                        (panel.to(BYTE) + prefetch_at.value).prefetch()
                        prefetch_at.value += prefetch_step
                        line = weights + (word + offset) * tile.width
                        self._accumulate(code, sums, inputs + word + offset, row_stride, line)
            self._store(sums, panel, result + row * self.result_stride)

    def _store(self, sums: list[list[Variable]], scales: Pointer, result: Pointer) -> None:
        lanes = self.tile.lanes
        for column in range(self.tile.vectors):
            scale = (scales + column * lanes).load(lanes)
            for row, totals in enumerate(sums):
                total = totals[column].value
                total = total.cast("sitofp", scale.type) * scale if self.tile.is_integer else total
                place = result + (row * self.result_stride + column * lanes)
                place.store(total + place.load(lanes) if self.adds else total)

    def _accumulate(
        self, code: Code, sums: list[list[Variable]], x: Pointer, stride: int, weights: Pointer
    ) -> None:
        tile = self.tile
        vectors = [(weights + n * tile.lanes).load(tile.lanes) for n in range(tile.vectors)]
        for row, totals in enumerate(sums):
            activation = (x + row * stride).load().broadcast(tile.lanes)
            for total, vector in zip(totals, vectors, strict=True):
                if not tile.is_integer:
                    total.value = activation.fma(vector, total.value)
                    continue
                shorts = vector_of(SHORT, 2 * tile.lanes)
                pairs = activation.cast("bitcast", shorts), vector.cast("bitcast", shorts)
                name = f"llvm.{tile.pair_product}"
                if tile.accumulates:
                    total.value = code.call(name, vector.type, total.value, *pairs)
                else:
                    total.value += code.call(name, vector.type, *pairs)
