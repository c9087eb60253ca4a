"""Kernels that make each position from the same position of their sources."""

from collections.abc import Callable

from mynah_cluster.runtime.graph import Input, LayerNorm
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


class LayerNormKernel(Kernel):
    """Normalises each position's channels, in the result's own memory."""

    is_positionwise = True

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, result, widest = context.code, self.step.result, self.tile.lanes
        op, channels = result.op, result.channels
        assert isinstance(op, LayerNorm)
        scale, shift = (context.address(Table(each)) for each in (op.scale, op.shift))

        def mean(row: Pointer, term: Callable[[Value], Value]) -> Value:
            sums = Variable(code.floats(0, moments.PARALLEL_VECTORS * widest))
            for channel, lanes in code.vectors(channels, sums.value.lanes):
                sums.value += term((row + channel).load(lanes)).shuffled(range(sums.value.lanes))
            return sums.value.total() / channels

        def normalise(row: Pointer) -> None:
            centre = mean(row, lambda x: x)
            variance = mean(row, lambda x: (x - centre) * (x - centre))
            gain = 1 / (variance + op.epsilon).call("sqrt")
            for channel, lanes in code.vectors(channels, widest):
                x = ((row + channel).load(lanes) - centre) * gain
                affine = (scale + channel).load(lanes), (shift + channel).load(lanes)
                (row + channel).store(x.fma(*affine))

        for first, count, *_ in context.blocks(share, shares):
            for position in code.range(first, first + count):
                context.compute(result.sources[0], position, context.row(result, position))
                normalise(context.row(result, position))
            moments.measure(context, first, count, 0, channels)
