"""Means and variances over positions. Each block is measured while it is still in the cache."""

from dataclasses import dataclass

from mynah_cluster.runtime.kernels.code import FLOAT, Index, Pointer, Value, Variable
from mynah_cluster.runtime.kernels.context import Context, Kernel, Partials
from mynah_cluster.runtime.kernels.layout import Field

PARALLEL_VECTORS = 4  # enough independent sums to hide an addition's latency


def measure(context: Context, first: Value, count: Value, column: Index, width: int) -> None:
    """Record the mean and the sum of squared deviations of some of a block's columns."""
    code, kernel = context.code, context.kernel
    if not kernel.step.is_measured:
        return
    result = kernel.step.result
    columns = result.channels * kernel.window.spread
    rows = context.address(result) + first * columns + column
    partials = context.address(Partials(result)) + first // kernel.block * (2 * columns) + column
    for start, lanes in code.vectors(width, PARALLEL_VECTORS * kernel.tile.lanes):
        # Sums of raw squares would cancel in a channel whose mean is far from zero.
        pivot = (rows + start).load(lanes)
        sums, squares = Variable(code.floats(0, lanes)), Variable(code.floats(0, lanes))
        for row in code.range(0, count):
            deviation = (rows + row * columns + start).load(lanes) - pivot
            sums.value += deviation
            squares.value = deviation.fma(deviation, squares.value)
        offset = sums.value / count.cast("sitofp", FLOAT)
        (partials + start).store(pivot + offset)
        (partials + start + columns).store((squares.value - sums.value * offset).max(0))


@dataclass(kw_only=True)
class MomentsKernel(Kernel):
    """Combines the blocks' moments, always in the same order."""

    measured_by: Kernel

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, (source,) = context.code, self.step.anchor.sources
        channels = source.channels
        block, spread = self.measured_by.block, self.measured_by.window.spread
        partials, result = context.address(Partials(source)), context.address(self.step.result)
        steps = context.field(Field.LIMIT) // spread
        for _ in context.blocks(share, shares):
            for channel, lanes in code.vectors(channels, self.tile.lanes):
                seen = Variable(code.constant(0, FLOAT))
                mean, squares = Variable(code.floats(0, lanes)), Variable(code.floats(0, lanes))
                for first in code.range(0, steps, block):
                    count = (steps - first).min(block).cast("sitofp", FLOAT)
                    for phase in code.range(0, spread):
                        own = partials + (first // block * 2 * spread + phase) * channels + channel
                        change = own.load(lanes) - mean.value
                        weight = count / (seen.value + count)
                        mean.value += change * weight
                        between = change * change * (weight * seen.value)
                        squares.value += (own + spread * channels).load(lanes) + between
                        seen.value += count
                (result + channel).store(mean.value)
                (result + channel + channels).store(squares.value / seen.value)
