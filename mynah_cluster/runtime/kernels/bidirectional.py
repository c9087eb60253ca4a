"""An encoder's attention, which reads its keys and values from its source, with no cache."""

from dataclasses import dataclass
from functools import cached_property

from mynah_cluster.runtime.graph import BidirectionalAttention
from mynah_cluster.runtime.kernels import functions, moments
from mynah_cluster.runtime.kernels.code import Index, Pointer, Value, Variable
from mynah_cluster.runtime.kernels.context import Context, Kernel
from mynah_cluster.runtime.kernels.layout import Field
from mynah_cluster.runtime.kernels.rotary import Rotation


@dataclass(kw_only=True)
class BidirectionalKernel(Kernel):
    """Attends with the queries of one position that share a head of keys and values, together."""

    op: BidirectionalAttention

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, heads, (before, after) = context.code, self.op.heads, self.op.reach
        queries = self.reserve(scratch, heads.group * heads.size)
        weights = self.reserve(scratch, heads.group * heads.positions)
        for first, count, *_ in context.blocks(share, shares):
            for position in code.range(first, first + count):
                low = (position - before).max(0)
                high = (position + (after + 1)).min(context.field(Field.LIMIT))
                for head in code.range(0, heads.kv_count):
                    context.call(self.score, queries, weights, position, head, low, high)
                    context.call(self.average, weights, position, head, low, high)
            moments.measure(context, first, count, 0, self.step.result.channels)

    def score(
        self,
        context: Context,
        queries: Pointer,
        scores: Pointer,
        position: Value,
        head: Value,
        low: Value,
        high: Value,
    ) -> None:
        code, heads, widest = context.code, self.op.heads, self.tile.lanes
        for n in code.range(0, heads.group):
            for channel, lanes in code.vectors(heads.size, widest):
                query = self._rotated(context, position, head * heads.group + n, channel, lanes)
                (queries + n * heads.size + channel).store(query * heads.size**-0.5)
        for seen in code.range(low, high):
            sums = [Variable(code.floats(0, widest)) for _ in range(heads.group)]
            for channel, lanes in code.vectors(heads.size, widest):
                key = self._rotated(context, seen, head + heads.count, channel, lanes)
                for number, own in enumerate(sums):
                    products = key * (queries + number * heads.size + channel).load(lanes)
                    own.value += products.shuffled(range(widest))
            for number, own in enumerate(sums):
                (scores + number * heads.positions + seen).store(own.value.total())

    def average(
        self,
        context: Context,
        scores: Pointer,
        position: Value,
        head: Value,
        low: Value,
        high: Value,
    ) -> None:
        """Store the mean of the values, weighted by the softmax of each query's scores."""
        code, heads, result = context.code, self.op.heads, self.step.result
        values = (head + (heads.count + heads.kv_count)) * heads.size
        for n in code.range(0, heads.group):
            own = scores + n * heads.positions
            peak, total = Variable((own + low).load(1)), Variable(code.floats(0, 1))
            for seen in code.range(low, high):
                peak.value = peak.value.max((own + seen).load(1))
            for seen in code.range(low, high):
                (own + seen).store(weight := functions.exp((own + seen).load(1) - peak.value))
                total.value += weight
            target = context.row(result, position) + (head * heads.group + n) * heads.size
            for channel, lanes in code.vectors(heads.size, 8 * self.tile.lanes):
                mean = Variable(code.floats(0, lanes))
                for seen in code.range(low, high):
                    value = context.read(result.sources[0], seen, values + channel, lanes)
                    mean.value = value.fma((own + seen).load(), mean.value)
                (target + channel).store(mean.value / total.value)

    def _rotated(
        self, context: Context, position: Value, head: Value, channel: Index, lanes: int
    ) -> Value:
        heads, (source,) = self.op.heads, self.step.result.sources
        values = context.read(source, position, head * heads.size + channel, lanes)
        if not heads.is_rotary:
            return values
        return self._rotation.apply(context, values, position, channel)

    @cached_property
    def _rotation(self) -> Rotation:
        return Rotation(self.op.heads)
