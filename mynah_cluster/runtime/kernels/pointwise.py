"""Kernels that make each position from the same position of their sources."""

from collections.abc import Callable

from mynah_cluster.runtime.graph import Input, LayerNorm, RmsNorm
from mynah_cluster.runtime.kernels import moments
from mynah_cluster.runtime.kernels.code import Pointer, Value, Variable
from mynah_cluster.runtime.kernels.context import Context, External, Kernel, Table


class MapKernel(Kernel):
    """Stores an input, an elementwise expression or a concatenation."""

    is_positionwise = True

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, result = context.code, self.step.result
        for first, count, *_ in context.blocks(share, shares):
            if isinstance(result.op, Input):
                given = context.address(External(result.op.name)) + first * result.channels
                context.row(result, first).copy_from(given, count * (4 * result.channels))
            else:
                for position in code.range(first, first + count):
                    context.compute(result, position, context.row(result, position))
            moments.measure(context, first, count, 0, result.channels)


class NormKernel(Kernel):
    """Applies a layer norm or an RMS norm to each position, in the result's own memory."""

    is_positionwise = True

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, result, widest = context.code, self.step.result, self.tile.lanes
        op, channels = result.op, result.channels
        assert isinstance(op, LayerNorm | RmsNorm)
        size, scale = channels if isinstance(op, LayerNorm) else op.size, Table(op.scale)
        shift = Table(op.shift) if isinstance(op, LayerNorm) else None

        def mean(run: Pointer, term: Callable[[Value], Value]) -> Value:
            sums = Variable(code.floats(0, moments.PARALLEL_VECTORS * widest))
            for channel, lanes in code.vectors(size, sums.value.lanes):
                sums.value += term((run + channel).load(lanes)).shuffled(range(sums.value.lanes))
            return sums.value.total() / size

        def normalise(run: Pointer, start: Value) -> None:
            centre = mean(run, lambda x: x) if shift else code.floats(0, 1)
            variance = mean(run, lambda x: (x - centre) * (x - centre))
            gain = 1 / (variance + op.epsilon).call("sqrt")
            for channel, lanes in code.vectors(size, widest):
                x = ((run + channel).load(lanes) - centre) * gain
                factor = (context.address(scale) + start + channel).load(lanes)
                addend = (context.address(shift) + channel).load(lanes) if shift else 0
                (run + channel).store(x.fma(factor, addend))

        for first, count, *_ in context.blocks(share, shares):
            for position in code.range(first, first + count):
                context.compute(result.sources[0], position, row := context.row(result, position))
                for start in code.range(0, channels, size):
                    normalise(row + start, start)
            moments.measure(context, first, count, 0, channels)
