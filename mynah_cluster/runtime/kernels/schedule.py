"""Plan a feed's tasks and its tensors' places in memory, as offsets rather than addresses."""

import operator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from mynah_cluster.runtime.backend import Signature
from mynah_cluster.runtime.kernels.executable import Integers
from mynah_cluster.runtime.kernels.layout import COPY, Buffer, Layout, Operand, aligned

SLICE_COST = 2_000_000_000  # about 15 ms on a core with VNNI


class Base(IntEnum):
    """What a word of a task is an offset from. Each input has a further base after these."""

    NOTHING = 0
    WEIGHTS = 1
    ARENA = 2
    STATE = 3
    INPUTS = 4


@dataclass(frozen=True)
class Plan:
    """A feed's tasks, laid end to end as words."""

    words: Integers
    bases: Integers  # of each word
    starts: Integers  # of each task, in words
    calls: Integers  # the call that each task belongs to
    costs: Integers
    arena_bytes: int
    outputs: dict[str, tuple[int, int]]  # where each starts and stops in the arena, in bytes


class Scheduler:
    """Plans the feeds of one program."""

    def __init__(self, signature: Signature, layout: Layout, addresses: dict[str, int]) -> None:
        """`addresses` are those of the program's functions."""
        self._signature, self._layout, self._addresses = signature, layout, addresses
        self._kept = [each.history_bytes * signature.can_stream for each in layout.buffers]
        *self._states, size = layout.history_places()
        self.state_bytes = size * signature.can_stream

    def plan(self, before: int, after: int, is_last: bool) -> Plan:
        """Plan the feed that takes a stream from `before` frames to `after`."""
        layout = self._layout
        extents = [_bytes(buffer, before, after, is_last) for buffer in layout.buffers]
        origins, arena_bytes = self._place(extents)
        inputs = [-4 * x.channels * x.rate * before for x in self._signature.inputs.values()]
        words: list[int] = []
        bases: list[int] = []
        tasks: list[tuple[int, int, int]] = []

        def add(call: int, cost: int, fields: list[int], operands: list[tuple[int, int]]) -> None:
            tasks.append((len(words), call, cost))
            words.extend([*fields, *(offset for _, offset in operands)])
            bases.extend([*[Base.NOTHING] * len(fields), *(base for base, _ in operands)])

        def locate(operand: Operand) -> tuple[int, int]:
            if operand.kind == "buffer":
                return Base.ARENA, origins[operand.place]
            if operand.kind == "weights":
                return Base.WEIGHTS, operand.place
            return Base.INPUTS + operand.place, inputs[operand.place]

        for number, call in enumerate(layout.calls):
            operands = list(map(locate, call.operands))
            result = call.writes[0]
            kept, state = self._kept[result], (Base.STATE, self._states[result])
            copy = [self._addresses[COPY], 0, kept, 0]
            old, new = ((Base.ARENA, origins[result] + edge - kept) for edge in extents[result])
            if kept and before:
                add(number, 0, copy, [old, state])
            start, stop = call.steps.span(before, after, is_last)
            function, limit = self._addresses[call.function], call.source.length(after)
            piece = max(1, SLICE_COST // (2 * call.cost * call.block)) * call.block
            for first in range(start, stop, piece):
                end = min(stop, first + piece)
                add(number, (end - first) * call.cost, [function, first, end, limit], operands)
            if kept and not is_last:
                add(number, 0, copy, [state, new])

        outputs = {
            name: (origins[buffer] + extents[buffer][0], origins[buffer] + extents[buffer][1])
            for name, (buffer, _) in layout.outputs.items()
        }
        starts, calls, costs = np.array(tasks, np.int64).reshape(-1, 3).T
        arrays = np.array(words, np.int64), np.array(bases, np.int64)
        return Plan(*arrays, starts, calls, costs, arena_bytes, outputs)

    def _place(self, extents: list[tuple[int, int]]) -> tuple[list[int], int]:
        """Return each buffer's position 0 in the arena, and the arena's size."""
        # Each buffer's new positions follow its history.
        leads = [
            aligned(kept) - start for kept, (start, _) in zip(self._kept, extents, strict=True)
        ]
        sizes = [lead + stop for lead, (_, stop) in zip(leads, extents, strict=True)]
        offsets, arena_bytes = self._layout.place(sizes)
        return list(map(operator.add, offsets, leads)), arena_bytes


def _bytes(buffer: Buffer, before: int, after: int, is_last: bool) -> tuple[int, int]:
    """Return the byte range of the rows that a feed computes, from the stream's position 0."""
    start, stop = buffer.extent.span(before, after, is_last)
    rows = start // buffer.positions_a_row, -(-stop // buffer.positions_a_row)
    return rows[0] * buffer.row_bytes, rows[1] * buffer.row_bytes
