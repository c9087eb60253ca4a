"""Plan a stepper's run of some number of rows and frames, whichever slots they are in.

The rows' positions lie one after another in each buffer, so a kernel that works position by
position gets one task for the whole batch. A buffer with a history has room for that before each
row, and a kernel that touches it gets a task for each row.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.kernels.executable import Bytes, Executable, Integers, address
from mynah_cluster.runtime.kernels.layout import COPY, Call, Operand, RowField, aligned
from mynah_cluster.runtime.stepper import StepSignature


class _Word(NamedTuple):
    """A word of row r's task: `constant + r * stride`, plus `factor` times a field of that row."""

    constant: int
    stride: int = 0
    factor: int = 0
    field: int = RowField.FRAMES


@dataclass(frozen=True)
class Tasks:
    """Tasks that are ready to run."""

    addresses: Integers
    words: Integers  # the memory that `addresses` point into


class Arena:
    """The places of a run's inputs and buffers, as offsets into one block of memory."""

    def __init__(
        self, signature: StepSignature, executable: Executable, rows: int, frames: int
    ) -> None:
        buffers = executable.layout.buffers
        self.rows, self.frames = rows, frames
        self.leads = [aligned(each.history_bytes) for each in buffers]
        self.lengths = [frames * each.extent.rate * each.row_bytes for each in buffers]
        self.strides = [lead + size for lead, size in zip(self.leads, self.lengths, strict=True)]
        self.buffers, size = executable.layout.place([rows * stride for stride in self.strides])
        self.input_strides = [4 * frames * x.rate * x.channels for x in signature.inputs.values()]
        sizes = (aligned(rows * stride) for stride in self.input_strides)
        *self.inputs, self.size = accumulate(sizes, initial=size)


class Launch:
    """The tasks of a run, with views of where its inputs go and where its outputs will be."""

    def __init__(
        self, signature: StepSignature, executable: Executable, arena: Arena, memory: Bytes
    ) -> None:
        self._executable, self._arena, self._base = executable, arena, address(memory)
        layout, rows, self._weights = executable.layout, arena.rows, address(executable.weights)
        self.inputs: dict[str, Floats] = {}
        for number, (name, x) in enumerate(signature.inputs.items()):
            own = memory[arena.inputs[number] :][: rows * arena.input_strides[number]]
            self.inputs[name] = own.view(np.float32).reshape(-1, x.channels)
        self.outputs: dict[str, Floats] = {}  # each as [rows, positions, channels]
        for name, (buffer, x) in layout.outputs.items():
            by_row = memory[arena.buffers[buffer] :][: rows * arena.strides[buffer]].reshape(
                rows, -1
            )
            floats = by_row[:, arena.leads[buffer] :].view(np.float32)
            self.outputs[name] = floats.reshape(rows, -1, x.channels)

        self._histories = layout.history_places()
        sizes, tables = [], []
        for call in layout.calls:
            tasks, count = self._tasks(call)
            sizes += list(map(len, tasks)) * count
            tables.append(_for_rows([word for task in tasks for word in task], count))
        self._starts = 8 * np.cumsum([0, *sizes[:-1]])
        self._constants, factors, fields = np.concatenate(tables, axis=1)
        self._varying = np.flatnonzero(factors)
        self._factors, self._fields = factors[self._varying], fields[self._varying]

    def tasks(self, fields: Integers) -> Tasks:
        """Return the tasks for rows with these fields, as [rows, `RowField`]."""
        words = self._constants.copy()
        words[self._varying] += self._factors * fields.ravel()[self._fields]
        return Tasks(self._starts + address(words), words)

    def _tasks(self, call: Call) -> tuple[list[list[_Word]], int]:
        """Return a call's tasks for one row, and for how many rows they are repeated."""
        arena, result = self._arena, call.writes[0]
        function = _Word(self._executable.functions[call.function])
        operands = list(map(self._locate, call.operands))
        buffers = [operand.place for operand in call.operands if operand.kind == "buffer"]
        if call.is_positionwise and not any(arena.leads[buffer] for buffer in buffers):
            stop = _Word(arena.rows * arena.frames * call.steps.rate)
            addresses = (_Word(each.constant) for each in operands)
            return [[function, _Word(0), stop, stop, *addresses]], 1

        rates = call.steps.rate, call.source.rate
        ends = (_Word(arena.frames * rate, factor=rate) for rate in rates)
        tasks = [[function, _Word(0, factor=call.steps.rate), *ends, *operands]]
        if size := self._executable.layout.buffers[result].history_bytes:
            copy = list(map(_Word, (self._executable.functions[COPY], 0, size, 0)))
            state = _Word(self._histories[result], factor=1, field=RowField.HISTORY)
            start, stride, *_ = self._locate(Operand("buffer", result))
            old, new = (_Word(start + edge - size, stride) for edge in (0, arena.lengths[result]))
            tasks += [[*copy, old, state], [*copy, state, new]]
        return tasks, arena.rows

    def _locate(self, operand: Operand) -> _Word:
        """Return an operand's word. For a tensor, that is where a row's position 0 would be."""
        arena, place = self._arena, operand.place
        match operand.kind:
            case "weights":
                return _Word(self._weights + place)
            case "input":
                start = arena.inputs[place]
                length = stride = arena.input_strides[place]
            case "buffer":
                start = arena.buffers[place] + arena.leads[place]
                length, stride = arena.lengths[place], arena.strides[place]
            case field:
                return _Word(place, factor=1, field=field)
        return _Word(self._base + start, stride, factor=-length // arena.frames)


def _for_rows(words: list[_Word], rows: int) -> Integers:
    """Repeat words for each row, as their constants, factors and indices among all rows' fields."""
    constants, strides, factors, fields = np.array(words, np.int64).T
    row = np.arange(rows)[:, None]
    columns = constants + row * strides, factors + row * 0, fields + row * len(RowField)
    return np.reshape(columns, (3, -1))
