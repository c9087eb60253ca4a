"""The base class of kernels, and their access to the task, operands and scratch memory."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, ClassVar

from numpy.typing import NDArray

from mynah_cluster.runtime.graph import Concat, Constant, Elementwise, Flip, Reflect, Slice, Tensor
from mynah_cluster.runtime.kernels.code import (
    ADDRESS,
    BYTE,
    FLOAT,
    LONG,
    VOID,
    Code,
    Index,
    Pointer,
    Type,
    Value,
)
from mynah_cluster.runtime.kernels.functions import FUNCTIONS
from mynah_cluster.runtime.kernels.fusion import Step
from mynah_cluster.runtime.kernels.layout import Field, RowField, aligned
from mynah_cluster.runtime.kernels.tiles import Tile
from mynah_cluster.runtime.windows import Window


@dataclass(frozen=True)
class Partials:
    """The moments of each block of a tensor, from which those of the whole are combined."""

    of: Tensor


@dataclass(frozen=True)
class External:
    """The caller's array for an input."""

    name: str


@dataclass(frozen=True, eq=False)
class Table:
    """An array in the weights file."""

    values: NDArray[Any]


@dataclass(frozen=True)
class OfRow:
    """A number or an address that belongs to a stepper's row, plus an offset."""

    field: RowField
    offset: int = 0


Reference = Tensor | Partials | External | Table | OfRow


@dataclass
class Kernel:
    """The code generator for one fused step. Each kind of operator has a subclass."""

    step: Step
    tile: Tile
    stored: Set[Tensor]
    window: Window = field(default_factory=Window)
    block: int = 64  # steps that are computed together
    cost: int = 0  # of a step, in multiply-adds
    operands: list[Reference] = field(default_factory=list)  # filled as the code is written
    scratch_bytes: int = 0
    # Whether each result depends on that position's sources alone, so that rows can share a task.
    is_positionwise: ClassVar[bool] = False

    def write(self, context: "Context", scratch: Pointer, share: Value, shares: Value) -> None:
        """Emit the code that computes part `share` of the task's `shares` equal parts."""
        raise NotImplementedError

    def reserve(self, scratch: Pointer, count: int, element: Type = FLOAT) -> Pointer:
        """Reserve `count` values in the thread's scratch memory."""
        start, size = self.scratch_bytes, 4 if element is FLOAT else element.width // 8
        self.scratch_bytes += aligned(count * size)
        return (scratch.to(BYTE) + start).to(element)


class Context:
    """Emits the task and operand accesses of one of a kernel's functions."""

    def __init__(self, kernel: Kernel, code: Code, task: Pointer) -> None:
        self.kernel, self.code, self._task = kernel, code, task.to(LONG)

    def field(self, name: Field) -> Value:
        return (self._task + name).load()

    def address(self, operand: Reference) -> Pointer:
        operands = self.kernel.operands
        if operand not in operands:
            operands.append(operand)
        # Loaded once, since LLVM cannot know that no store changes it.
        with self.code.builder.goto_entry_block():
            return (self._task + (Field.OPERANDS + operands.index(operand))).follow()

    def number(self, operand: OfRow) -> Value:
        return Value(self.code, self.code.builder.ptrtoint(self.address(operand).ir, LONG))

    def call(self, write: Callable[..., None], *arguments: Pointer | Index, **fixed: int) -> None:
        """Write `write(context, *arguments, **fixed)` as a function of its own, and call it."""

        def body(code: Code, task: Pointer, *given: Pointer | Value) -> None:
            write(Context(self.kernel, code, task), *given, **fixed)

        kinds = (ADDRESS if isinstance(each, Pointer) else LONG for each in arguments)
        name = self.code.module.define(write.__name__, body, ADDRESS, *kinds)
        self.code.call(name, VOID, self._task, *arguments)

    def blocks(self, share: Value, shares: Value, parts: int = 1) -> Iterator[tuple[Value, ...]]:
        """Loop over this share's blocks: the first step, the step count, and the range of parts.

        Blocks lie where they would for one thread, so the number of threads changes no result.
        """
        size, start, stop = self.kernel.block, self.field(Field.START), self.field(Field.STOP)
        total = (stop - start + (size - 1)) // size * parts
        begin, end = total * share // shares, total * (share + 1) // shares
        with self.code.when(begin < end):
            for block in self.code.range(begin // parts, (end + (parts - 1)) // parts):
                first, done = start + block * size, block * parts
                yield (
                    first,
                    (stop - first).min(size),
                    (begin - done).max(0),
                    (end - done).min(parts),
                )

    def read(
        self,
        tensor: Tensor,
        position: Value,
        channel: Index,
        lanes: int,
        known: Mapping[Tensor, Value] = {},
    ) -> Value:
        """Read some channels of one position: load them if stored, or else compute them."""
        if tensor in known:
            return known[tensor]
        if tensor.channels == 1:  # broadcast to every channel
            if lanes > 1:
                return self.read(tensor, position, 0, 1).broadcast(lanes)
            channel = 0
        if isinstance(tensor.op, Constant):
            if tensor.channels == 1:
                return self.code.floats(tensor.op.values.item(), 1)
            return (self.address(tensor) + channel).load(lanes)
        if self._is_loaded(tensor):
            return (self.row(tensor, position) + channel).load(lanes)

        source, channel = tensor.sources[0], self.code.index(channel)
        match tensor.op:
            case Slice(start):
                return self.read(source, position, channel + start, lanes)
            case Flip():
                values = self.read(source, position, (tensor.channels - lanes) - channel, lanes)
                return values.shuffled(range(lanes)[::-1])
            case Reflect():
                return self.read(source, (position - 1).max(1 - position), channel, lanes)
        assert isinstance(tensor.op, Elementwise)
        operands = (self.read(each, position, channel, lanes, known) for each in tensor.sources)
        return FUNCTIONS[tensor.op.function](*operands)

    def compute(self, tensor: Tensor, position: Value, target: Pointer) -> None:
        """Write all the channels of one position to `target`."""
        is_joined_here = isinstance(tensor.op, Concat) and not self._is_loaded(tensor)
        for part in tensor.sources if is_joined_here else [tensor]:
            for channel, lanes in self.code.vectors(part.channels, self.kernel.tile.lanes):
                (target + channel).store(self.read(part, position, channel, lanes))
            target += part.channels

    def _is_loaded(self, tensor: Tensor) -> bool:
        return tensor in self.kernel.stored and tensor is not self.kernel.step.result

    def row(self, tensor: Tensor, position: Value) -> Pointer:
        return self.address(tensor) + (0 if tensor.is_vector else position * tensor.channels)
