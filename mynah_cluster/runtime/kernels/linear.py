"""A linear layer whose positions may belong to different rows of a batch.

Each position has its own scale, and integer sums are exact, so no result depends on its neighbours.
"""

from functools import cached_property

from mynah_cluster.runtime.kernels.code import BYTE, Pointer, Value, Variable
from mynah_cluster.runtime.kernels.context import Context, Table
from mynah_cluster.runtime.kernels.direct import ConvKernel
from mynah_cluster.runtime.kernels.layout import aligned
from mynah_cluster.runtime.kernels.matmul import Matmul, room_for

# A longer sum is cut into parts, each with its own scales for the weights. This many products of
# 8-bit weights and 16-bit activations cannot overflow, whatever their values.
_MAX_PART = 512
_INT8_ACTIVATION_NORM = 720_000  # about that of a part whose values are all at their peak


class LinearKernel(ConvKernel):
    """Multiplies a block of positions by each panel of weights in turn, so that it is read once."""

    is_positionwise = True

    @property
    def depth(self) -> int:
        return self._parts * self._matmul.depth

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, matmul, width = context.code, self._matmul, self.tile.width
        by_part = self._by_panel().reshape(self.panels, width, self._parts, -1).swapaxes(1, 2)
        weights = Table(matmul.pack(by_part.reshape(-1, width, matmul.depth)))
        inputs, scales = self.reserve(scratch, self.depth), self.reserve(scratch, self.block)
        operands = self.reserve(
            scratch, self._parts * self.block * matmul.row_stride, matmul.element
        )
        sums = self.reserve(scratch, self.block * width)

        for first, count, begin, end in context.blocks(share, shares, self.panels):
            for row in code.range(0, count):
                context.call(self.gather, inputs, first + row, 1, first + count)
                context.call(
                    self.quantise, inputs, operands + row * matmul.row_stride, scales + row
                )
            for at in code.range(begin, end):
                for row in code.range(0, count):
                    (sums + row * width).store(code.floats(0, width))
                for part in code.range(0, self._parts):
                    offset = (at * self._parts + part) * matmul.panel_bytes
                    x = operands + part * (self.block * matmul.row_stride)
                    matmul.multiply(x, context.address(weights).to(BYTE) + offset, sums, count)
                context.call(self.finish, sums, scales, first, count, at)

    def quantise(self, context: Context, x: Pointer, operands: Pointer, scale_at: Pointer) -> None:
        """Write one position's activations to their places in each part's matrix."""
        code, lanes, matmul = context.code, self.tile.lanes, self._matmul
        inverse_scale = None
        if self.tile.is_integer:
            scale_at.store(scale := self._scale(context, x))
            inverse_scale = 1 / scale
        for part in code.range(0, self._parts):
            target = operands.to(matmul.element) + part * (self.block * matmul.row_stride)
            for channel in code.range(0, matmul.depth, lanes):
                values = (x + part * matmul.depth + channel).load(lanes)
                (target + channel).store(matmul.operand(values, inverse_scale))
            matmul.seal(target)

    def _scale(self, context: Context, x: Pointer) -> Value:
        code, size, widest = context.code, self._matmul.depth, 4 * self.tile.lanes
        norm, peaks = Variable(code.floats(0, 1)), Variable(code.floats(0, widest))
        for start in code.range(0, self.depth, size):
            sums = Variable(code.floats(0, widest))
            for channel, lanes in code.vectors(size, widest):
                values = (x + start + channel).load(lanes).shuffled(range(widest))
                sums.value = values.fma(values, sums.value)
                peaks.value = peaks.value.max(values * values)
            # The product with zero keeps an earlier NaN, which `max` would drop.
            norm.value = norm.value.max(norm.value.fma(0, sums.value.total()))
        return self._matmul.scale(norm.value, peaks.value.reduced(Value.max))

    def _scale_of(self, scale_at: Pointer, row: Value) -> Value:
        return (scale_at + row).load()

    @property
    def _parts(self) -> int:
        return -(-int(self.conv.weight.shape[2]) // _MAX_PART)

    @cached_property
    def _matmul(self) -> Matmul:
        tile, int8 = self.tile, self.conv.int8
        depth = aligned(-(-self.conv.weight.shape[2] // self._parts), tile.lanes)
        return Matmul(
            *(tile, depth, 1, room_for(tile, depth), 0, tile.width),
            activation_norm=_INT8_ACTIVATION_NORM if int8 else Matmul.activation_norm,
            adds=True,
            int8=int8,
            short_tiles=tuple(range(1, tile.rows)),
            streams=True,
        )
