"""A causal convolution of each channel by itself."""

from mynah_cluster.runtime.graph import DepthwiseConv
from mynah_cluster.runtime.kernels import moments
from mynah_cluster.runtime.kernels.code import Pointer, Value
from mynah_cluster.runtime.kernels.context import Context, Kernel, Table


class DepthwiseKernel(Kernel):
    """Sums the taps of a vector of channels at a time."""

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, result = context.code, self.step.result
        op, (source,), channels = result.op, result.sources, result.channels
        assert isinstance(op, DepthwiseConv)
        latest_first = op.weight[:, 0, ::-1].T
        weights, bias = (context.address(Table(each)) for each in (latest_first, op.bias))

        for first, count, *_ in context.blocks(share, shares):
            for position in code.range(first, first + count):
                for channel, lanes in code.vectors(channels, self.tile.lanes):
                    total = (bias + channel).load(lanes)
                    for age in range(len(latest_first)):
                        x = context.read(source, (position - age).max(0), channel, lanes)
                        tap = (weights + age * channels + channel).load(lanes)
                        total = (position > age - 1).select(x, 0).fma(tap, total)
                    (context.row(result, position) + channel).store(total)
            moments.measure(context, first, count, 0, channels)
