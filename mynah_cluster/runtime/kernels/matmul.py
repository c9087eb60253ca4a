"""The matrix product at the centre of every convolution, and the packing of its weights.

With an integer tile, activations and weights are scaled so that the Euclidean norms of a sum's two
operands multiply to less than 2**31. By the Cauchy-Schwarz inequality no sum can then overflow.

Winograd's inner product trades half of the multiplications for additions:
`ax + by = (a + y)(b + x) - ab - xy`. The terms `ab` depend on the activations alone, and `xy` on
the weights alone, so each is summed once beforehand. In wrapping integers the result is exact.
"""

from dataclasses import dataclass
from typing import Any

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
_SINGLE_PASS_LEAD = 2048  # bytes
_UNROLL = 2  # words of activations in each turn of the inner loop


def room_for(tile: Tile, depth: int) -> int:
    """Return the size of a stretch of activations, with the word that `Matmul.seal` adds."""
    return depth + 2 * tile.lanes * tile.is_winograd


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
        return self._header_bytes + self.tile.width * self.taps * self.depth * self._weight_bytes

    @property
    def _header_bytes(self) -> int:
        """A panel begins with each column's scale, and then its own term in Winograd's form."""
        return self.tile.width * (8 if self.tile.is_winograd else 4)

    @property
    def _peaks(self) -> tuple[int, int]:
        """The largest activation and the largest weight. Winograd's form adds the two."""
        weight = 127 if self.int8 else _MAX_INTEGER // (1 + self.tile.is_winograd)
        return _MAX_INTEGER - weight * self.tile.is_winograd, weight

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
            by_peak = np.abs(panels).max(axis=2) / self._peaks[1]
            scales = np.maximum(np.maximum(by_norm, by_peak), _TINY)
            stored = np.rint(panels / scales[..., None]).astype(f"i{self._weight_bytes}", order="C")
        by_lane = stored.view(f"u{self._weight_bytes * self._per_word}").swapaxes(1, 2)
        header: list[NDArray[Any]] = [scales]
        if self.tile.is_winograd:
            first, second = np.moveaxis(stored.reshape(count, width, -1, 2, 2), 3, 0)
            header.append(np.einsum("pcwh,pcwh->pc", first, second, dtype=np.int32))
        parts = (np.ascontiguousarray(each).reshape(count, -1) for each in (*header, by_lane))
        return np.concatenate([part.view(np.uint8) for part in parts], axis=1)

    def scale(self, squared_norm: Value, squared_peak: Value) -> Value:
        """Return the activations' quantisation scale, given bounds on those of any one sum.

        It is NaN if the norm is, since the integers themselves cannot carry that.
        """
        least = (squared_peak / self._peaks[0] ** 2).max(_TINY)
        return least.max(squared_norm / self.activation_norm**2).call("sqrt")

    def operand(self, values: Value, inverse_scale: Value | None) -> Value:
        """Quantise activations to 16 bits, or return them unchanged for a float tile."""
        if inverse_scale is None:
            return values
        rounded = functions.bits(values.fma(inverse_scale, functions.ROUNDER))
        return rounded.cast("trunc", vector_of(SHORT, values.lanes))

    def seal(self, x: Pointer) -> None:
        """Finish a stretch of activations. In Winograd's form its own term is stored after it."""
        if not self.tile.is_winograd:
            return
        code, lanes = x.code, self.tile.lanes
        total = Variable(code.constant(0, vector_of(INT, lanes)))
        for start, count in code.vectors(self.depth // 2, lanes):
            words = (x.to(INT) + start).load(count).shuffled(range(lanes))
            seconds = words.shuffled([lanes if n % 2 else n + 1 for n in range(lanes)])
            total.value += self._pair_product(words, seconds)
        (x.to(INT) + self.depth // 2).store(total.value.total())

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
        if self.streams:  # a single pass over the panel reads memory fastest a little way ahead
            prefetch_at.value = (rows > tile.rows).select(prefetch_at.value, _SINGLE_PASS_LEAD)
        count = (rows + (tile.rows - 1)) // tile.rows * (self.taps * depth // _UNROLL * prefetches)
        prefetch_step = ((count + (self.panel_bytes - 1)) // count).min(_CACHE_LINE)

        heights = tile.rows, *sorted(self.short_tiles, reverse=True)
        for row, height in code.runs(0, rows, heights):
            zero = code.constant(0, vector_of(kind, tile.lanes))
            sums = [[Variable(zero) for _ in range(tile.vectors)] for _ in range(height)]
            for tap in code.range(0, self.taps):
                inputs = x.to(kind) + row * row_stride + tap * (self.tap_stride // self._per_word)
                weights = panel.to(BYTE) + (tap * (depth * line_bytes) + self._header_bytes)
                for word in code.range(0, depth, _UNROLL):
                    for _ in range(prefetches):
                        (panel.to(BYTE) + prefetch_at.value).prefetch()
                        prefetch_at.value += prefetch_step
                    lines = [
                        self._weights(weights + (word + n) * line_bytes) for n in range(_UNROLL)
                    ]
                    self._accumulate(sums, inputs + word, row_stride, lines)
                for number, totals in enumerate(sums) if tile.is_winograd else ():
                    own_term = (inputs + number * row_stride + depth).load()
                    for total in totals:
                        total.value -= own_term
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
                if self.tile.is_winograd:
                    total -= (scales.to(INT) + self.tile.width + column * lanes).load(lanes)
                total = total.cast("sitofp", scale.type) if self.tile.is_integer else total
                total = total * scale if self.tile.is_integer or self.int8 else total
                place = result + (row * self.result_stride + column * lanes)
                place.store(total + place.load(lanes) if self.adds else total)

    def _accumulate(
        self, sums: list[list[Variable]], x: Pointer, stride: int, lines: list[list[Value]]
    ) -> None:
        """Add the products of two words of each row's activations with their lines of weights."""
        tile = self.tile

        def activation(row: int, word: int) -> Value:
            value = (x + row * stride + word).load().broadcast(tile.lanes)
            return value.cast("bitcast", lines[0][0].type)

        if tile.is_winograd:
            for row, totals in enumerate(sums):
                a, b = activation(row, 0), activation(row, 1)
                for total, first, second in zip(totals, *lines, strict=True):
                    total.value += self._pair_product(a + second, b + first)
            return
        for word, line in enumerate(lines):
            for row, totals in enumerate(sums):
                a = activation(row, word)
                for total, weights in zip(totals, line, strict=True):
                    if not tile.is_integer:
                        total.value = a.fma(weights, total.value)
                    elif tile.accumulates:
                        total.value = self._pair_product(a, weights, total.value)
                    else:
                        total.value += self._pair_product(a, weights)

    def _pair_product(self, a: Value, b: Value, *total: Value) -> Value:
        shorts = (each.cast("bitcast", vector_of(SHORT, 2 * self.tile.lanes)) for each in (a, b))
        name, result = f"llvm.{self.tile.pair_product}", vector_of(INT, self.tile.lanes)
        return a.code.call(name, result, *total, *shorts)
