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
    ADDRESS,
    BYTE,
    FLOAT,
    INT,
    LONG,
    SHORT,
    VOID,
    Code,
    Pointer,
    Type,
    Value,
    Variable,
    vector_of,
)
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
    int8: bool = False  # whether the weights are stored in 8 bits, and widened as they are loaded
    short_tiles: tuple[int, ...] = ()  # row counts below the tile's, for the last rows
    streams: bool = False  # whether so few rows share a weight that memory sets the pace

    @property
    def element(self) -> Type:
        return SHORT if self.tile.is_integer else FLOAT

    @property
    def panel_bytes(self) -> int:
        return self.tile.width * (4 + self.taps * self.depth * self._weight_bytes)

    @property
    def _weight_bytes(self) -> int:
        return 1 if self.int8 else 2 if self.tile.is_integer else 4

    @property
    def _per_word(self) -> int:
        """The activations in 32 bits, which one lane multiplies at once."""
        return 2 if self.tile.is_integer else 1

    def pack(self, panels: Floats) -> NDArray[np.uint8]:
        """Pack [panels, columns, taps * depth] as each panel's scales followed by its weights."""
        count, width, _ = panels.shape
        scales, stored = np.ones((count, width), np.float32), np.ascontiguousarray(panels)
        if self.tile.is_integer or self.int8:
            by_norm = np.linalg.norm(panels, axis=2) * (self.activation_norm / _NORM_PRODUCT)
            by_peak = np.abs(panels).max(axis=2) / (127 if self.int8 else _MAX_INTEGER)
            scales = np.maximum(np.maximum(by_norm, by_peak), _TINY)
            stored = np.rint(panels / scales[..., None]).astype(f"i{self._weight_bytes}", order="C")
        by_lane = stored.view(f"u{self._weight_bytes * self._per_word}").swapaxes(1, 2)
        parts = (np.ascontiguousarray(each).reshape(count, -1) for each in (scales, by_lane))
        return np.concatenate([part.view(np.uint8) for part in parts], axis=1)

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

    def multiply(self, x: Pointer, panel: Pointer, result: Pointer, rows: Value) -> None:
        """Emit the product of `rows` rows with one panel. Rows are rounded up to whole tiles."""
        name = x.code.module.define_once(self, self._multiply, ADDRESS, ADDRESS, ADDRESS, LONG)
        x.code.call(name, VOID, x, panel, result, rows)

    def _multiply(
        self, code: Code, x: Pointer, panel: Pointer, result: Pointer, rows: Value
    ) -> None:
        tile = self.tile
        # From here on an index counts 32-bit words of activations: floats, or pairs of integers.
        depth, row_stride = self.depth // self._per_word, self.row_stride // self._per_word
        kind = INT if tile.is_integer else FLOAT
        line_bytes = tile.width * self._weight_bytes * self._per_word
        # The next panel is prefetched gradually, while this one is in use.
        prefetches = -(-_UNROLL * line_bytes // _CACHE_LINE) if self.streams else _UNROLL
        prefetch_at = Variable(code.index(self.panel_bytes))
        count = (rows + (tile.rows - 1)) // tile.rows * (self.taps * depth // _UNROLL * prefetches)
        prefetch_step = ((count + (self.panel_bytes - 1)) // count).min(_CACHE_LINE)

        heights = tile.rows, *sorted(self.short_tiles, reverse=True)
        for row, height in code.runs(0, rows, heights):
            zero = code.constant(0, vector_of(kind, tile.lanes))
            sums = [[Variable(zero) for _ in range(tile.vectors)] for _ in range(height)]
            for tap in code.range(0, self.taps):
                inputs = x.to(kind) + row * row_stride + tap * (self.tap_stride // self._per_word)
                weights = panel.to(BYTE) + (tap * (depth * line_bytes) + 4 * tile.width)
                for word in code.range(0, depth, _UNROLL):
                    for _ in range(prefetches):
                        (panel.to(BYTE) + prefetch_at.value).prefetch()
                        prefetch_at.value += prefetch_step
                    for offset in range(_UNROLL):
                        line = self._weights(weights + (word + offset) * line_bytes)
                        self._accumulate(code, sums, inputs + word + offset, row_stride, line)
            self._store(sums, panel, result + row * self.result_stride)

    def _weights(self, line: Pointer) -> list[Value]:
        """Load the weights that one word of activations meets, as a vector for each sum."""
        count = self.tile.lanes * self._per_word
        stored = line.to(BYTE if self.int8 else self.element)
        vectors = [(stored + n * count).load(count) for n in range(self.tile.vectors)]
        if not self.int8:
            return vectors
        widen = "sext" if self.tile.is_integer else "sitofp"
        return [vector.cast(widen, vector_of(self.element, count)) for vector in vectors]

    def _store(self, sums: list[list[Variable]], scales: Pointer, result: Pointer) -> None:
        lanes = self.tile.lanes
        for column in range(self.tile.vectors):
            scale = (scales + column * lanes).load(lanes)
            for row, totals in enumerate(sums):
                total = totals[column].value
                total = total.cast("sitofp", scale.type) if self.tile.is_integer else total
                total = total * scale if self.tile.is_integer or self.int8 else total
                place = result + (row * self.result_stride + column * lanes)
                place.store(total + place.load(lanes) if self.adds else total)

    def _accumulate(
        self, code: Code, sums: list[list[Variable]], x: Pointer, stride: int, weights: list[Value]
    ) -> None:
        tile = self.tile
        for row, totals in enumerate(sums):
            activation = (x + row * stride).load().broadcast(tile.lanes)
            for total, vector in zip(totals, weights, strict=True):
                if not tile.is_integer:
                    total.value = activation.fma(vector, total.value)
                    continue
                name, pairs = f"llvm.{tile.pair_product}", activation.cast("bitcast", vector.type)
                if tile.accumulates:
                    total.value = code.call(name, activation.type, total.value, pairs, vector)
                else:
                    total.value += code.call(name, activation.type, pairs, vector)
