"""Causal attention over a window of earlier positions."""

from mynah_cluster.runtime.graph import Attention
from mynah_cluster.runtime.kernels import functions, moments
from mynah_cluster.runtime.kernels.code import Pointer, Value, Variable
from mynah_cluster.runtime.kernels.context import Context, Kernel


class AttentionKernel(Kernel):
    """Attention for one position and head at a time, so that each result is independent."""

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, result = context.code, self.step.result
        assert isinstance(result.op, Attention)
        size = result.channels // result.op.heads
        weights = self.reserve(scratch, self.window.span + self.tile.lanes)
        for first, count, begin, end in context.blocks(share, shares, result.op.heads):
            for head in code.range(begin * size, end * size, size):
                for position in code.range(first, first + count):
                    earliest = (position - self.window.before).max(0)
                    self._weigh(context, weights, position, earliest, head, size)
                    self._average(context, weights, position, earliest, head, size)
                moments.measure(context, first, count, head, size)

    def _weigh(
        self, context: Context, weights: Pointer, last: Value, first: Value, head: Value, size: int
    ) -> None:
        """Store the softmax's numerators in `weights`."""
        code, widest, (queries, keys, _) = context.code, self.tile.lanes, self.step.result.sources
        highest = Variable(code.floats(float("-inf"), 1))
        for position in code.range(first, last + 1):
            sums = Variable(code.floats(0, widest))
            for channel, lanes in code.vectors(size, widest):
                query = context.read(queries, last, head + channel, lanes)
                product = query * context.read(keys, position, head + channel, lanes)
                sums.value += product.shuffled(range(widest))
            score = sums.value.total() * size**-0.5
            highest.value = highest.value.max(score)
            (weights + (position - first)).store(score)
        for place in code.range(0, last + 1 - first, widest):
            (weights + place).store(functions.exp((weights + place).load(widest) - highest.value))

    def _average(
        self, context: Context, weights: Pointer, last: Value, first: Value, head: Value, size: int
    ) -> None:
        code, result = context.code, self.step.result
        for channel, lanes in code.vectors(size, self.tile.width):
            sums, total = Variable(code.floats(0, lanes)), Variable(code.floats(0, 1))
            for position in code.range(first, last + 1):
                weight = (weights + (position - first)).load(1)
                values = context.read(result.sources[2], position, head + channel, lanes)
                sums.value = values.fma(weight, sums.value)
                total.value += weight
            (context.row(result, last) + head + channel).store(sums.value / total.value)
