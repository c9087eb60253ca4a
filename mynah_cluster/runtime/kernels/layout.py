"""The description of a compiled program's steps and memory, which workers read."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import accumulate
from typing import Literal

from msgspec import Struct

from mynah_cluster.runtime.backend import Shape

ALIGNMENT = 64
DRIVER, COPY = "drive", "copy"


class Field(IntEnum):
    """The 64-bit words of a task, which is the one argument that tells a kernel what to do."""

    FUNCTION = 0
    START = 1  # the steps to compute
    STOP = 2
    LIMIT = 3  # positions of the source from here on read as zeros
    OPERANDS = 4  # addresses. A tensor's is where its position 0 would be


class RowField(IntEnum):
    """What a stepper knows of each row. A word of a task may grow with one of these."""

    FRAMES = 0  # those of its earlier runs
    HISTORY = 1  # the address of its convolutions' last inputs
    CACHE = 2  # the address of its own keys and values
    PREFIX = 3
    PREFIX_LENGTH = 4
    MEMORY = 5
    MEMORY_LENGTH = 6


class Extent(Struct, frozen=True, array_like=True):
    """How the number of positions, or of steps, grows with a stream's frames."""

    rate: int
    extra: int
    lag: int = 0

    def length(self, frames: int) -> int:
        return max(0, self.rate * frames + self.extra)

    def span(self, before: int, after: int, is_last: bool) -> tuple[int, int]:
        """Return the range that is computed when a stream goes from `before` frames to `after`."""
        if not self.rate:
            return 0, 1
        return self._known(before), self.length(after) if is_last else self._known(after)

    def _known(self, frames: int) -> int:
        return max(0, self.rate * frames - self.lag)


class Buffer(Struct, array_like=True):
    """The memory of a stored tensor."""

    extent: Extent
    row_bytes: int
    history: int = 0  # earlier positions that a stream keeps
    positions_a_row: int = 1

    @property
    def history_bytes(self) -> int:
        return self.history * self.row_bytes


class Operand(Struct, frozen=True, array_like=True):
    """The number of a buffer or an input, or an offset into the weights or from a row's field."""

    kind: Literal["buffer", "input", "weights"] | RowField
    place: int


class Call(Struct, frozen=True, array_like=True):
    """A compiled step."""

    function: str
    operands: list[Operand]
    writes: list[int]  # buffers, the result first
    steps: Extent
    source: Extent  # of the first source, whose length is a task's LIMIT
    block: int  # it may be cut at multiples of this many steps, with the same result
    cost: int  # of a step, in multiply-adds or their equivalent in time
    is_positionwise: bool


class Layout(Struct, frozen=True):
    """All of a compiled program but its signature, its code and its weights."""

    tile: str
    buffers: list[Buffer]
    calls: list[Call]
    outputs: dict[str, tuple[int, Shape]]  # their buffers
    scratch_bytes: int  # for each thread

    def history_places(self) -> list[int]:
        """Return where a row keeps each buffer's history, followed by the size of it all."""
        return list(accumulate((aligned(each.history_bytes) for each in self.buffers), initial=0))

    def place(self, sizes: Sequence[int]) -> tuple[list[int], int]:
        """Put buffers of these sizes in an arena, first-fit. Return their offsets, and its size."""
        last_uses = {
            operand.place: number
            for number, call in enumerate(self.calls)
            for operand in call.operands
            if operand.kind == "buffer"
        }
        last_uses |= {buffer: len(self.calls) for buffer, _ in self.outputs.values()}
        offsets, arena_bytes = [0] * len(sizes), 0
        live: list[tuple[int, int, int]] = []
        for number, call in enumerate(self.calls):
            for buffer in call.writes:
                size, offset = aligned(sizes[buffer]), 0
                for begin, end, _ in sorted(live):
                    if begin - offset >= size:
                        break
                    offset = max(offset, end)
                live.append((offset, offset + size, last_uses[buffer]))
                offsets[buffer], arena_bytes = offset, max(arena_bytes, offset + size)
            live = [each for each in live if each[2] > number]
        return offsets, arena_bytes


def aligned(size: int, to: int = ALIGNMENT) -> int:
    return -(-size // to) * to
