"""Attention over keys and values in the format of `cache`, with float32 products."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mynah_cluster.runtime.graph import Attention, CrossAttention
from mynah_cluster.runtime.kernels import functions
from mynah_cluster.runtime.kernels.cache import BLOCK, QUERIES, CacheFormat
from mynah_cluster.runtime.kernels.code import (
    BYTE,
    FLOAT,
    HALF,
    INT,
    Index,
    Pointer,
    Type,
    Value,
    Variable,
    vector_of,
)
from mynah_cluster.runtime.kernels.context import Context, Kernel, OfRow, Table
from mynah_cluster.runtime.kernels.layout import RowField, aligned
from mynah_cluster.runtime.kernels.rotary import Rotation

_SUM_VECTORS = 8  # the sums that a loop keeps in registers
_MINUS_INFINITY = float("-inf")


@dataclass(frozen=True)
class _Span:
    """A stretch of one head's cache that some queries read."""

    chunks: Pointer  # the head's chunk in block 0
    visible: Sequence[tuple[Value, Value]]  # each query's first position, and the one past its last
    ring: int | None = None  # the number of blocks, if they are reused

    @property
    def first_block(self) -> Value:
        return self.visible[0][0] // BLOCK

    @property
    def end_block(self) -> Value:
        return ((self.visible[-1][1] + (BLOCK - 1)) // BLOCK).max(self.first_block)


@dataclass(kw_only=True)
class _AttentionKernel(Kernel):
    """The base of attention kernels: scores, softmax and the mean of the values."""

    op: Attention | CrossAttention
    cache: CacheFormat

    @property
    def _stride(self) -> int:
        """The room for one query's weights. Each span may begin and end within a block."""
        return aligned(self.op.heads.positions, BLOCK) + 4 * BLOCK

    @property
    def _element(self) -> Type:
        return {1: BYTE, 2: HALF, 4: FLOAT}[self.cache.dtype.itemsize]

    def _in_groups(
        self, context: Context, first: Value, count: Value
    ) -> Iterator[tuple[Value, int]]:
        """Loop over positions, `QUERIES` at a time and then singly."""
        rest = first + count // QUERIES * QUERIES
        yield from ((position, QUERIES) for position in context.code.range(first, rest, QUERIES))
        yield from ((position, 1) for position in context.code.range(rest, first + count))

    def _chunks(self, context: Context, field: RowField, head: Index) -> Pointer:
        layer = context.address(OfRow(field, self.cache.layer_offset(self.op.layer)))
        return layer.to(self._element) + head * self.cache.chunk

    def _blocks(self, spans: Sequence[_Span]) -> Iterator[tuple[_Span, Value, Pointer, Value]]:
        """Loop over blocks, and yield each one's span, position, chunk and place in the weights."""
        code = spans[0].chunks.code
        place = Variable(code.index(0))
        for span in spans:
            for block in code.range(span.first_block, span.end_block):
                stored = block % span.ring if span.ring else block
                yield (
                    span,
                    block * BLOCK,
                    span.chunks + stored * self.cache.block_stride,
                    place.value,
                )
                place.value += BLOCK

    def _load(self, place: Pointer, lanes: int) -> Value:
        values, floats = place.load(lanes), vector_of(FLOAT, lanes)
        if self._element is FLOAT:
            return values
        return values.cast("fpext" if self._element is HALF else "sitofp", floats)

    def _weigh(
        self,
        queries: Pointer,
        spans: Sequence[_Span],
        weights: Pointer,
        bias: Callable[[int, Value], Value] | None = None,
    ) -> list[Value]:
        """Store the softmax's numerators in `weights`, and return its denominators."""
        code, count = queries.code, len(spans[0].visible)
        highest = [Variable(code.floats(_MINUS_INFINITY, BLOCK)) for _ in range(count)]
        end = Variable(code.index(0))
        for span, start, chunk, place in self._blocks(spans):
            positions = code.lane_numbers(BLOCK) + start.cast("trunc", INT)
            for n, scores in enumerate(self._scores(queries, chunk, count)):
                low, high = (each.cast("trunc", INT) for each in span.visible[n])
                scores = scores + bias(n, start) if bias else scores
                scores = (positions < high).select(scores, _MINUS_INFINITY)
                scores = (positions > low - 1).select(scores, _MINUS_INFINITY)
                highest[n].value = highest[n].value.max(scores)
                (weights + n * self._stride + place).store(scores)
            end.value = place + BLOCK

        totals = []
        for n, peaks in enumerate(highest):
            peak, sums = peaks.value.reduced(Value.max), Variable(code.floats(0, BLOCK))
            for place in code.range(n * self._stride, end.value + n * self._stride, BLOCK):
                numerators = functions.exp((weights + place).load(BLOCK) - peak)
                (weights + place).store(numerators)
                sums.value += numerators
            totals.append(sums.value.total())
        return totals

    def _scores(self, queries: Pointer, chunk: Pointer, count: int) -> list[Value]:
        code, size = queries.code, self.op.heads.size
        # A lone query has several sums, so that no addition waits for the last.
        chains = next(n for n in (QUERIES // count, 1) if size % n == 0)
        sums = [[Variable(code.floats(0, BLOCK)) for _ in range(chains)] for _ in range(count)]
        for first in code.range(0, size, chains):
            for chain in range(chains):
                channel = first + chain
                (chunk + self.cache.chunk + channel * (2 * BLOCK)).prefetch()  # the next head's
                keys = self._load(chunk + channel * BLOCK, BLOCK)
                for n, own in enumerate(sums):
                    own[chain].value = keys.fma(
                        (queries + n * size + channel).load(), own[chain].value
                    )
        return [sum((each.value for each in rest), first.value) for first, *rest in sums]

    def _average(
        self, spans: Sequence[_Span], weights: Pointer, totals: Sequence[Value]
    ) -> Iterator[tuple[int, Index, Value]]:
        """Yield each query's number, a first channel, and the result from that channel on."""
        code, size = weights.code, self.op.heads.size
        for channel, lanes in code.vectors(size, _SUM_VECTORS // len(totals) * self.tile.lanes):
            sums = [Variable(code.floats(0, lanes)) for _ in totals]
            for span, start, chunk, place in self._blocks(spans):
                low, high = span.visible[0][0] - start, span.visible[-1][1] - start
                for position in code.range(low.max(0), high.min(BLOCK)):
                    values = self._load(chunk + (position + BLOCK) * size + channel, lanes)
                    for n, own in enumerate(sums):
                        weight = (weights + n * self._stride + place + position).load()
                        own.value = values.fma(weight, own.value)
            for n, (own, total) in enumerate(zip(sums, totals, strict=True)):
                yield n, channel, own.value * (1 / total)


class SelfAttentionKernel(_AttentionKernel):
    """Appends each position's key and value to its row's cache, and attends to all before it.

    A prefix is read where it lies, so rows that share one find it in the CPU's cache.
    """

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        code, heads = context.code, self.op.heads
        queries = self.reserve(scratch, QUERIES * heads.size)
        weights = self.reserve(scratch, QUERIES * self._stride)
        for first, count, begin, end in context.blocks(share, shares, heads.kv_count):
            for head in code.range(begin, end):
                for position, together in self._in_groups(context, first, count):
                    for each in code.range(position, position + together):
                        context.call(self.append, queries, each, head)
                    for own in code.range(head * heads.group, (head + 1) * heads.group):
                        context.call(self.attend, queries, weights, position, own, count=together)

    def append(self, context: Context, spare: Pointer, position: Value, head: Value) -> None:
        code, heads, spare = context.code, self.op.heads, spare.to(self._element)
        block, within = position // BLOCK % self.cache.blocks, position % BLOCK
        chunk = self._chunks(context, RowField.CACHE, head) + block * self.cache.block_stride
        for kind, target in enumerate((spare, chunk + (within + BLOCK) * heads.size)):
            packed_head = head + (heads.count + kind * heads.kv_count)
            for channel, lanes in code.vectors(heads.size, self.tile.lanes):
                values = self._read(
                    context, position, packed_head, channel, lanes, rotates=not kind
                )
                if heads.scales is not None:
                    levels = values / self._scale(context, kind, head, channel, lanes)
                    values = functions.bits(levels.max(-127).min(127) + functions.ROUNDER)
                if self._element is not FLOAT:
                    narrow = "fptrunc" if self._element is HALF else "trunc"
                    values = values.cast(narrow, vector_of(self._element, lanes))
                (target + channel).store(values)
        for channel in code.range(0, heads.size):
            (chunk + channel * BLOCK + within).store((spare + channel).load())

    def attend(
        self,
        context: Context,
        queries: Pointer,
        weights: Pointer,
        first: Value,
        head: Value,
        count: int,
    ) -> None:
        code, heads, result = context.code, self.op.heads, self.step.result
        shared = head // heads.group
        for n in code.range(0, count):
            for channel, lanes in code.vectors(heads.size, self.tile.lanes):
                query = self._read(context, first + n, head, channel, lanes) * heads.size**-0.5
                if heads.scales is not None:
                    query *= self._scale(context, 0, shared, channel, lanes)
                (queries + n * heads.size + channel).store(query)

        length = context.number(OfRow(RowField.PREFIX_LENGTH))
        ends = [first + (n + 1) for n in range(count)]
        starts = [end - (heads.window or heads.positions) for end in ends]
        of_prefix = [((start + length).max(0).min(length), length) for start in starts]
        own = [(start.max(0), end) for start, end in zip(starts, ends, strict=True)]
        spans = (
            _Span(self._chunks(context, RowField.PREFIX, shared), of_prefix),
            _Span(self._chunks(context, RowField.CACHE, shared), own, self.cache.blocks),
        )
        totals = self._weigh(queries, spans, weights)
        for number, channel, mean in self._average(spans, weights, totals):
            if heads.scales is not None:
                mean *= self._scale(context, 1, shared, channel, mean.lanes)
            (context.row(result, first + number) + head * heads.size + channel).store(mean)

    def _read(
        self,
        context: Context,
        position: Value,
        head: Value,
        channel: Index,
        lanes: int,
        rotates: bool = True,
    ) -> Value:
        """Read channels of one of the packed heads, with the rotary embedding of a query or key."""
        heads, (source,) = self.op.heads, self.step.result.sources
        values = context.read(source, position, head * heads.size + channel, lanes)
        if not (rotates and heads.is_rotary):
            return values
        absolute = position + context.number(OfRow(RowField.PREFIX_LENGTH))
        return self._rotation.apply(context, values, absolute, channel)

    def _scale(self, context: Context, kind: int, head: Value, channel: Index, lanes: int) -> Value:
        heads = self.op.heads
        place = (head + kind * heads.kv_count) * heads.size + channel
        return (context.address(self._scales) + place).load(lanes)

    @cached_property
    def _scales(self) -> Table:
        assert self.op.heads.scales is not None
        return Table(self.op.heads.scales[self.op.layer].astype(np.float32))

    @cached_property
    def _rotation(self) -> Rotation:
        return Rotation(self.op.heads)


class CrossAttentionKernel(_AttentionKernel):
    """Attends to a row's memory, and stores the probabilities after the result."""

    def write(self, context: Context, scratch: Pointer, share: Value, shares: Value) -> None:
        queries = self.reserve(scratch, QUERIES * self.op.heads.size)
        weights = self.reserve(scratch, QUERIES * self._stride)
        for first, count, *_ in context.blocks(share, shares):
            for position, together in self._in_groups(context, first, count):
                context.call(self.attend, queries, weights, position, count=together)

    def attend(
        self, context: Context, queries: Pointer, weights: Pointer, first: Value, count: int
    ) -> None:
        code, heads, result = context.code, self.op.heads, self.step.result
        source, *biases = result.sources
        for n in range(count):
            for channel, lanes in code.vectors(heads.size, self.tile.lanes):
                query = context.read(source, first + n, channel, lanes) * heads.size**-0.5
                (queries + n * heads.size + channel).store(query)

        def bias(n: int, start: Value) -> Value:
            return context.read(biases[0], first + n, start, BLOCK)

        length = context.number(OfRow(RowField.MEMORY_LENGTH))
        span = _Span(self._chunks(context, RowField.MEMORY, 0), [(code.index(0), length)] * count)
        totals = self._weigh(queries, [span], weights, bias if biases else None)
        for n, channel, mean in self._average([span], weights, totals):
            (context.row(result, first + n) + channel).store(mean)
        for n, total in enumerate(totals):
            for place in code.range(0, heads.positions, BLOCK):
                is_seen = code.lane_numbers(BLOCK) < (length - place).cast("trunc", INT)
                numerators = is_seen.select((weights + n * self._stride + place).load(BLOCK), 0)
                (context.row(result, first + n) + heads.size + place).store(numerators / total)
