"""Plan a feed's tasks and its tensors' places in memory, as offsets rather than addresses."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime.kernels.layout import COPY, Buffer, Layout, Operand, aligned

Integers = NDArray[np.int64]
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

    def __init__(self, layout: Layout, addresses: dict[str, int]) -> None:
        """Prepare the buffers' lifetimes. `addresses` are those of the program's functions."""
        self._layout, self._addresses = layout, addresses
        can_stream = layout.signature.can_stream
        self._kept = [each.history * each.row_bytes * can_stream for each in layout.buffers]
        *self._states, self.state_bytes = accumulate(map(aligned, self._kept), initial=0)
        last_uses = {
            operand.place: number
            for number, call in enumerate(layout.calls)
            for operand in call.operands
            if operand.kind == "buffer"
        }
        self._freed_by: list[list[int]] = [[] for _ in layout.calls]
        for buffer in last_uses.keys() - {number for number, _ in layout.outputs.values()}:
            self._freed_by[last_uses[buffer]].append(buffer)

    def plan(self, before: int, after: int, is_last: bool) -> Plan:
        """Plan the feed that takes a stream from `before` frames to `after`."""
        layout = self._layout
        extents = [_bytes(buffer, before, after, is_last) for buffer in layout.buffers]
        origins, arena_bytes = self._place(extents)
        inputs = [-4 * x.channels * x.rate * before for x in layout.signature.inputs.values()]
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

    def _place(self, extents: list[tuple[int, int]]) -> tuple[dict[int, int], int]:
        """Allocate buffers first-fit. Return each one's position 0, and the arena's size."""
        origins, arena_bytes = {}, 0
        live: dict[int, tuple[int, int]] = {}
        for call, freed in zip(self._layout.calls, self._freed_by, strict=True):
            for buffer in call.writes:
                start, stop = extents[buffer]
                history = aligned(self._kept[buffer])
                size, offset = history + aligned(stop - start), 0
                for begin, end in sorted(live.values()):
                    if begin - offset >= size:
                        break
                    offset = max(offset, end)
                live[buffer] = offset, offset + size
                origins[buffer] = offset + history - start
                arena_bytes = max(arena_bytes, offset + size)
            for buffer in freed:
                del live[buffer]
        return origins, arena_bytes


def _bytes(buffer: Buffer, before: int, after: int, is_last: bool) -> tuple[int, int]:
    """Return the byte range of the rows that a feed computes, from the stream's position 0."""
    start, stop = buffer.extent.span(before, after, is_last)
    rows = start // buffer.positions_a_row, -(-stop // buffer.positions_a_row)
    return rows[0] * buffer.row_bytes, rows[1] * buffer.row_bytes
