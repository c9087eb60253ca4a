"""Plan a stepper's run of some number of rows and frames, whichever slots they are in.

The rows' positions lie one after another in each buffer, so a kernel that works position by
position gets one task for the whole batch. A buffer with a history has room for that before each
row, and a kernel that touches it gets a task for each row.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.kernels.executable import Bytes, Executable, Integers, address
from mynah_cluster.runtime.kernels.layout import COPY, Call, Operand, RowField, aligned
from mynah_cluster.runtime.stepper import StepSignature


@dataclass(frozen=True)
class _Word:
    """A word of a task: `constant`, plus `factor` times a field of one of the rows."""

    constant: int
    factor: int = 0
    row: int = 0
    field: RowField = RowField.FRAMES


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
        layout, rows = executable.layout, arena.rows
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
        tasks = [task for call in layout.calls for task in self._tasks(call)]
        self._starts = 8 * np.cumsum([0, *map(len, tasks[:-1])])
        words = [word for task in tasks for word in task]
        self._constants = np.array([word.constant for word in words], np.int64)
        varying = [
            (number, word.factor, word.row * len(RowField) + word.field)
            for number, word in enumerate(words)
            if word.factor
        ]
        self._varying, self._factors, self._fields = np.array(varying, np.int64).reshape(-1, 3).T

    def tasks(self, fields: Integers) -> Tasks:
        """Return the tasks for rows with these fields, as [rows, `RowField`]."""
        words = self._constants.copy()
        words[self._varying] += self._factors * fields.ravel()[self._fields]
        return Tasks(self._starts + address(words), words)

    def _tasks(self, call: Call) -> list[list[_Word]]:
        arena, result = self._arena, call.writes[0]
        function = _Word(self._executable.functions[call.function])
        buffers = [operand.place for operand in call.operands if operand.kind == "buffer"]
        if call.is_positionwise and not any(arena.leads[buffer] for buffer in buffers):
            stop = _Word(arena.rows * arena.frames * call.steps.rate)
            operands = (_Word(self._locate(each, 0).constant) for each in call.operands)
            return [[function, _Word(0), stop, stop, *operands]]

        tasks = []
        for row in range(arena.rows):
            rates = call.steps.rate, call.source.rate
            ends = (_Word(arena.frames * rate, rate, row) for rate in rates)
            operands = (self._locate(operand, row) for operand in call.operands)
            tasks.append([function, _Word(0, call.steps.rate, row), *ends, *operands])
            if size := self._executable.layout.buffers[result].history_bytes:
                copy = list(map(_Word, (self._executable.functions[COPY], 0, size, 0)))
                state = _Word(self._histories[result], 1, row, RowField.HISTORY)
                old = self._locate(Operand("buffer", result), row).constant - size
                new = old + arena.lengths[result]
                tasks += [[*copy, _Word(old), state], [*copy, state, _Word(new)]]
        return tasks

    def _locate(self, operand: Operand, row: int) -> _Word:
        """Return an operand's word. For a tensor, that is where the row's position 0 would be."""
        arena, place = self._arena, operand.place
        match operand.kind:
            case "weights":
                return _Word(address(self._executable.weights) + place)
            case "input":
                start, length = arena.inputs[place], arena.input_strides[place]
                start += row * length
            case "buffer":
                start, length = arena.buffers[place] + arena.leads[place], arena.lengths[place]
                start += row * arena.strides[place]
            case field:
                return _Word(place, 1, row, field)
        return _Word(self._base + start, -length // arena.frames, row)
