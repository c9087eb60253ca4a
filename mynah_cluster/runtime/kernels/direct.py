"""Convolution as a sum over taps, with the operators before and after it fused in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.kernels import moments
from mynah_cluster.runtime.kernels.code import BYTE, INT, LONG, Pointer, Value, Variable
from mynah_cluster.runtime.kernels.context import Context, Kernel, Table
from mynah_cluster.runtime.kernels.convolution import Convolution
from mynah_cluster.runtime.kernels.layout import Field, aligned
from mynah_cluster.runtime.kernels.matmul import Matmul, room_for

_MIN_DEPTH_TO_SPLIT_TAPS = 128  # from here on, a separate integer sum per tap costs little


@dataclass(kw_only=True)
class ConvKernel(Kernel):
    """The base of convolution kernels, which reads a block's input and writes its output."""

    conv: Convolution
    last_rows: int = 0  # of a run's last matrix product, if they are known

    @property
    def depth(self) -> int:
        """The input channels, padded to whole vectors."""
        return aligned(self.conv.weight.shape[2], self.tile.lanes)

    @property
    def columns(self) -> int:
        return len(self.conv.weight)

    @property
    def panels(self) -> int:
        return -(-self.columns // self.tile.width)

    @cached_property
    def _bias(self) -> Table:
        return Table(self.conv.bias)

    def _by_panel(self) -> Floats:
        """Return the weights, padded with zeros, as [panels, columns, taps, depth]."""
        weight, columns = self.conv.weight, self.panels * self.tile.width
        padding = (0, columns - self.columns), (0, 0), (0, self.depth - weight.shape[2])
        return np.pad(weight, padding).reshape(self.panels, self.tile.width, -1, self.depth)

    def gather(
        self, context: Context, target: Pointer, first: Value, count: Value, end: Value
    ) -> None:
        """Compute `count` positions of the input. Those before 0, or from `end` on, are zeros."""
        code, widest, (source,) = context.code, self.tile.lanes, self.step.anchor.sources
        low = (0 - first).max(0).min(count)
        high = (end.min(context.field(Field.LIMIT)) - first).min(count).max(low)
        for row in code.range(low, high):
            own = target + row * self.depth
            for padding in range(source.channels // widest * widest, self.depth, widest):
                (own + padding).store(code.floats(0, widest))
            context.compute(source, first + row, own)
        for begin, stop in ((code.index(0), low), (high, count)):
            for place in code.range(begin * self.depth, stop * self.depth, widest):
                (target + place).store(code.floats(0, widest))

    def finish(
        self,
        context: Context,
        sums: Pointer,
        scale_at: Pointer,
        first: Value,
        count: Value,
        at: Value,
    ) -> None:
        """Add the bias to the sums of panel `at`, apply the fused operators, and store them."""
        code, step = context.code, self.step

        def write(column: Value, width: int) -> None:
            for row in code.range(0, count):
                scale = self._scale_of(scale_at, row) if self.tile.is_integer else None
                target = context.address(step.result) + (first + row) * self.columns
                for start in range(0, width, self.tile.lanes):
                    lanes, channel = min(self.tile.lanes, width - start), column + start
                    total = (sums + row * self.tile.width + start).load(lanes)
                    bias = (context.address(self._bias) + channel).load(lanes)
                    known = {step.anchor: total + bias if scale is None else total.fma(scale, bias)}
                    value = context.read(step.result, first + row, channel, lanes, known)
                    (target + channel).store(value)

        self._with_width(context, at, write)

    def _scale_of(self, scale_at: Pointer, row: Value) -> Value:
        return scale_at.load()

    @property
    def _short_tiles(self) -> tuple[int, ...]:
        return (rest,) if (rest := self.last_rows % self.tile.rows) else ()

    def measure(self, context: Context, first: Value, count: Value, panel: Value) -> None:
        self._with_width(
            context,
            panel,
            lambda column, width: moments.measure(context, first, count, column, width),
        )

    def _with_width(
        self, context: Context, panel: Value, write: Callable[[Value, int], None]
    ) -> None:
        """Write code for a whole panel, and for the last one if that is narrower."""
        whole, rest = divmod(self.columns, self.tile.width)
        for condition, width in ((panel < whole, self.tile.width), (panel > whole - 1, rest)):
            if 0 < width <= self.columns:
                with context.code.when(condition):
                    write(panel * self.tile.width, width)


class DirectKernel(ConvKernel):
    """A matrix product with an outer loop over the taps. A block's activations share one scale."""

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, window, matmul = context.code, self.window, self._matmul
        weights, first_taps = self._packed()
        block_rows = aligned(self.block, self.tile.rows)
        input_rows = (block_rows - 1) * window.stride + window.span
        inputs = operands = self.reserve(scratch, input_rows * self.depth)
        if self.tile.is_integer:
            operands = self.reserve(scratch, input_rows * self._room, matmul.element)
        sums = self.reserve(scratch, block_rows * self.tile.width)
        scale_at = self.reserve(scratch, 1)

        for first, count, begin, end in context.blocks(share, shares, self.panels):
            start, rows = first * window.stride - window.before, (count - 1) * window.stride
            rows += window.span
            context.call(self.gather, inputs, start, rows, start + rows)
            if self.tile.is_integer:
                context.call(self.quantise, inputs, operands, scale_at, rows)
            for at in code.range(begin, end):
                tap = (context.address(first_taps).to(INT) + at).load().cast("sext", LONG)
                panel = context.address(weights).to(BYTE) + at * (self._parts * matmul.panel_bytes)
                x = operands + tap * matmul.tap_stride
                matmul.multiply(x, panel, sums, count)
                for part in code.range(1, self._parts) if self._parts > 1 else ():
                    own = x + part * matmul.tap_stride, panel + part * matmul.panel_bytes
                    replace(matmul, adds=True).multiply(*own, sums, count)
                context.call(self.finish, sums, scale_at, first, count, at)
                context.call(self.measure, first, count, at)

    def quantise(
        self, context: Context, inputs: Pointer, operands: Pointer, scale_at: Pointer, rows: Value
    ) -> None:
        code, lanes, matmul = context.code, self.tile.lanes, self._matmul
        # The largest sum of squares in each lane. Together they bound any row's, with no shuffles.
        peaks = Variable(code.floats(0, lanes))
        for row in code.range(0, rows):
            squares = Variable(code.floats(0, lanes))
            for channel, _ in code.vectors(self.depth, lanes):
                values = (inputs + row * self.depth + channel).load(lanes)
                squares.value = values.fma(values, squares.value)
            # The product with zero keeps an earlier NaN, which `max` would drop.
            peaks.value = peaks.value.max(peaks.value.fma(0, squares.value))
        scale = matmul.scale(peaks.value.total() * matmul.taps, peaks.value.reduced(Value.max))
        scale_at.store(scale)
        inverse_scale = 1 / scale
        for row in code.range(0, rows):
            target = operands.to(matmul.element) + row * self._room
            for channel, _ in code.vectors(self.depth, lanes):
                values = (inputs + row * self.depth + channel).load(lanes)
                (target + channel).store(matmul.operand(values, inverse_scale))
            matmul.seal(target)

    @property
    def _room(self) -> int:
        return room_for(self.tile, self.depth)

    @cached_property
    def _taps(self) -> tuple[np.ndarray, int]:
        """Each panel's first nonzero tap, and the tap count. Upsampling leaves many taps zero."""
        is_used = np.abs(self._by_panel()).max(axis=(1, 3)) > 0
        first, end = is_used.argmax(axis=1), self._all_taps - is_used[:, ::-1].argmax(axis=1)
        count = int((end - first).max())
        return np.minimum(first, self._all_taps - count), count

    @property
    def _all_taps(self) -> int:
        return int(self.conv.weight.shape[1])

    @property
    def _parts(self) -> int:
        """The number of integer sums per result. A shorter sum leaves its operands more bits."""
        return (
            self._taps[1] if self.tile.is_integer and self.depth >= _MIN_DEPTH_TO_SPLIT_TAPS else 1
        )

    @cached_property
    def _matmul(self) -> Matmul:
        strides = self.window.stride * self._room, self.conv.dilation * self._room
        shape = self.depth, self._taps[1] // self._parts, *strides, self.tile.width
        return Matmul(self.tile, *shape, short_tiles=self._short_tiles)

    def _packed(self) -> tuple[Table, Table]:
        firsts, count = self._taps
        used = [x[:, at : at + count] for x, at in zip(self._by_panel(), firsts, strict=True)]
        parts = np.stack(used).reshape(self.panels, self.tile.width, self._parts, -1).swapaxes(1, 2)
        packed = self._matmul.pack(parts.reshape(-1, *parts.shape[2:]))
        return Table(packed), Table(firsts.astype(np.int32))
