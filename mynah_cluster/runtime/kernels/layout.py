"""The description of a compiled program's steps and memory, which workers read."""

from enum import IntEnum
from typing import Literal

from msgspec import Struct

from mynah_cluster.runtime.backend import Shape, Signature

ALIGNMENT = 64
DRIVER, COPY = "drive", "copy"


class Field(IntEnum):
    """The 64-bit words of a task, which is the one argument that tells a kernel what to do."""

    FUNCTION = 0
    START = 1  # the steps to compute
    STOP = 2
    LIMIT = 3  # positions of the source from here on read as zeros
    OPERANDS = 4  # addresses. A tensor's is where its position 0 would be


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


class Operand(Struct, frozen=True, array_like=True):
    """The number of a buffer or an input, or an offset into the weights."""

    kind: Literal["buffer", "input", "weights"]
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


class Layout(Struct, frozen=True):
    """All of a compiled program but its code and its weights."""

    signature: Signature
    tile: str
    buffers: list[Buffer]
    calls: list[Call]
    outputs: dict[str, tuple[int, Shape]]  # their buffers
    scratch_bytes: int  # for each thread


def aligned(size: int, to: int = ALIGNMENT) -> int:
    return -(-size // to) * to
