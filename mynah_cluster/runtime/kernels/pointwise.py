"""Kernels that make each position from the same position of their sources."""

from mynah_cluster.runtime.graph import Concat, Input
from mynah_cluster.runtime.kernels import moments
from mynah_cluster.runtime.kernels.code import Pointer, Value, Variable
from mynah_cluster.runtime.kernels.context import Context, External, Kernel


class MapKernel(Kernel):
    """Stores an input, an elementwise expression or a concatenation."""

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, result = context.code, self.step.result
        for first, count, *_ in context.blocks(share, shares):
            if isinstance(result.op, Input):
                given = context.address(External(result.op.name)) + first * result.channels
                context.row(result, first).copy_from(given, count * (4 * result.channels))
            else:
                for position in code.range(first, first + count):
                    self._write_position(context, position)
            moments.measure(context, first, count, 0, result.channels)

    def _write_position(self, context: Context, position: Value) -> None:
        result = self.step.result
        target = context.row(result, position)
        for part in result.sources if isinstance(result.op, Concat) else [result]:
            for channel, lanes in context.code.vectors(part.channels, self.tile.lanes):
                (target + channel).store(context.read(part, position, channel, lanes))
            target += part.channels


class ChannelMeanKernel(Kernel):
    """Averages each position's channels."""

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, result, widest = context.code, self.step.result, self.tile.lanes
        (source,) = result.sources
        for first, count, *_ in context.blocks(share, shares):
            for position in code.range(first, first + count):
                sums = Variable(code.floats(0, widest))
                for channel, lanes in code.vectors(source.channels, widest):
                    values = context.read(source, position, channel, lanes)
                    sums.value += values.shuffled(range(widest))
                context.row(result, position).store(sums.value.total() / source.channels)
            moments.measure(context, first, count, 0, 1)
