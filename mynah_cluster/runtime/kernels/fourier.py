"""Convolution with a long kernel, in tiles, in a third to a fifth of the multiplications."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mynah_cluster.runtime.kernels import hartley
from mynah_cluster.runtime.kernels.code import BYTE, Pointer, Value, Variable
from mynah_cluster.runtime.kernels.context import Context, Table
from mynah_cluster.runtime.kernels.direct import ConvKernel
from mynah_cluster.runtime.kernels.layout import aligned
from mynah_cluster.runtime.kernels.matmul import Matmul

# The spectra's bound is loose by the root of a tile's size, so they get more of the 31 bits.
_SPECTRUM_NORM = 110_000
_SKEW = 32  # padding between the products' matrices, so that they do not share cache sets


@dataclass(kw_only=True)
class FourierKernel(ConvKernel):
    """A convolution that transforms each tile, multiplies per component, and transforms back.

    A dilated convolution is `dilation` plain ones, interleaved. A group is one tile of each.
    """

    size: int  # the inputs of a tile

    @property
    def length(self) -> int:
        """The outputs of a tile."""
        return self.size - int(self.conv.weight.shape[1]) + 1

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, matmul, width = context.code, self._matmul, self.tile.width
        dilation, products = self.conv.dilation, hartley.product_count(self.size)
        group, overlap = self.length * dilation, self.window.span - 1
        weights = Table(self._packed())
        inputs = self.reserve(scratch, (group + overlap) * self.depth)
        spectra = self.reserve(scratch, products * self._matrix, matmul.element)
        scales = self.reserve(scratch, self._tiles)
        sums = self.reserve(scratch, self._tiles * matmul.result_stride)
        outputs, one = self.reserve(scratch, group * width), self.reserve(scratch, 1)
        one.store(code.floats(1, 1))

        for first, count, begin, end in context.blocks(share, shares, self.panels):
            groups, start = (count + (group - 1)) // group, first - self.window.before
            stop = start + count + overlap
            context.call(self.gather, inputs, start, overlap, stop)
            for number in code.range(0, groups):
                fresh = inputs + overlap * self.depth
                context.call(self.gather, fresh, start + overlap + number * group, group, stop)
                for phase in code.range(0, dilation):
                    tile = number * dilation + phase
                    x = inputs + phase * self.depth
                    context.call(self.forward, x, spectra + tile * self.depth, scales + tile)
                inputs.copy_from(inputs + group * self.depth, 4 * overlap * self.depth)

            for at in code.range(begin, end):
                for n in code.range(0, products):
                    panel = (
                        context.address(weights).to(BYTE) + (at * products + n) * matmul.panel_bytes
                    )
                    x = spectra + n * self._matrix
                    matmul.multiply(x, panel, sums + n * width, groups * dilation)
                for number in code.range(0, groups):
                    for phase in code.range(0, dilation):
                        tile = number * dilation + phase
                        own = sums + tile * matmul.result_stride
                        context.call(self.inverse, own, outputs + phase * width, scales + tile)
                    rows = (count - number * group).min(group)
                    context.call(self.finish, outputs, one, first + number * group, rows, at)
                context.call(self.measure, first, count, at)

    def forward(self, context: Context, x: Pointer, spectra: Pointer, scale_at: Pointer) -> None:
        code, lanes, matmul = context.code, self.tile.lanes, self._matmul

        def tile_of(channel: Value) -> list[Value]:
            stride = self.conv.dilation * self.depth
            return [(x + channel + n * stride).load(lanes) for n in range(self.size)]

        inverse_scale = None
        if self.tile.is_integer:
            total, peak = Variable(code.floats(0, lanes)), Variable(code.floats(0, lanes))
            for channel in code.range(0, self.depth, lanes):
                energy = _energy(tile_of(channel)) * self.size
                total.value, peak.value = total.value + energy, peak.value.max(energy)
            scale = matmul.scale(total.value.total(), peak.value.reduced(Value.max))
            scale_at.store(scale)
            inverse_scale = 1 / scale
        for channel in code.range(0, self.depth, lanes):
            for n, factor in enumerate(hartley.of_inputs(tile_of(channel))):
                place = spectra.to(matmul.element) + channel + n * self._matrix
                place.store(matmul.operand(factor, inverse_scale))

    def inverse(self, context: Context, sums: Pointer, outputs: Pointer, scale_at: Pointer) -> None:
        lanes, width = self.tile.lanes, self.tile.width
        for column in context.code.range(0, width, lanes):
            count = hartley.product_count(self.size)
            products = [(sums + column + n * width).load(lanes) for n in range(count)]
            scale = scale_at.load() if self.tile.is_integer else 1
            for n, value in enumerate(hartley.to_outputs(products, self.length)):
                (outputs + column + n * self.conv.dilation * width).store(value * scale)

    @property
    def _tiles(self) -> int:
        """The tiles per block, rounded up to the rows that a matrix product reads."""
        return aligned(self.block // self.length, self.tile.rows)

    @property
    def _matrix(self) -> int:
        """The distance between two components' matrices of spectra."""
        return self._tiles * self.depth + _SKEW

    @cached_property
    def _matmul(self) -> Matmul:
        stride = hartley.product_count(self.size) * self.tile.width
        shape = self.depth, 1, self.depth, 0, stride
        return Matmul(self.tile, *shape, _SPECTRUM_NORM, short_tiles=self._short_tiles)

    def _packed(self) -> np.ndarray:
        of_taps = hartley.of_taps(self.size, self.conv.weight.shape[1]).astype(np.float32)
        factors = (of_taps @ self._by_panel()).swapaxes(1, 2)
        return self._matmul.pack(factors.reshape(-1, self.tile.width, self.depth))


def _energy(values: list[Value]) -> Value:
    """Return the sum of squares, in four independent chains to hide latency."""
    chains = [value * value for value in values[:4]]
    for n, value in enumerate(values[4:]):
        chains[n % 4] = value.fma(value, chains[n % 4])
    return (chains[0] + chains[1]) + (chains[2] + chains[3])
