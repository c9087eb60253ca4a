"""Grouped upsampling, in which each output is a sum over a few channels of two positions."""

from mynah_cluster.runtime.graph import GroupedUpsample
from mynah_cluster.runtime.kernels import moments
from mynah_cluster.runtime.kernels.code import Pointer, Value
from mynah_cluster.runtime.kernels.context import Context, Kernel, Table


class GroupedUpsampleKernel(Kernel):
    """Computes the `stride` positions of one input position at a time."""

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, result = context.code, self.step.result
        op, (source,), outputs = result.op, result.sources, result.channels
        assert isinstance(op, GroupedUpsample)
        group, stride = source.channels // outputs, op.stride
        # As [phase, this position and the one before, channel of the group, output].
        taps = op.weight.reshape(outputs, group, 2, stride).transpose(3, 2, 1, 0)
        weights, bias = (context.address(Table(each)) for each in (taps, op.bias))

        for first, count, *_ in context.blocks(share, shares):
            for step in code.range(first, first + count):
                for channel, lanes in code.vectors(outputs, self.tile.lanes):
                    this, last = (
                        (context.row(source, position) + channel * group).load(lanes * group)
                        for position in (step, (step - 1).max(0))
                    )
                    terms = [
                        x.shuffled(range(n, lanes * group, group))
                        for x in (this, (step > 0).select(last, 0))
                        for n in range(group)
                    ]
                    for phase in code.range(0, stride):
                        total = (bias + channel).load(lanes)
                        for n, term in enumerate(terms):
                            tap = weights + (phase * len(terms) + n) * outputs + channel
                            total = term.fma(tap.load(lanes), total)
                        (context.row(result, step * stride + phase) + channel).store(total)
            moments.measure(context, first, count, 0, outputs * stride)
