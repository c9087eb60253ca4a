"""A whole depth loop as one launch: the stepwise loop's tasks, recorded, with a sampler between."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.depth import DepthTables, StepwiseDepth
from mynah_cluster.runtime.kernels import native
from mynah_cluster.runtime.kernels.executable import Integers, address
from mynah_cluster.runtime.kernels.layout import COPY
from mynah_cluster.runtime.kernels.sampler import SAMPLE
from mynah_cluster.runtime.kernels.stepper import KernelStepper
from mynah_cluster.runtime.sampling import Draws, Tokens


@dataclass
class _Recording:
    """The tasks for one number of rows, and the arrays that they read and write."""

    draws: Draws
    codes: Tokens  # [codes, rows]
    inputs: Floats = field(init=False)
    tasks: Integers = field(init=False)
    memory: list[object] = field(default_factory=list)  # all else that the tasks point into


class KernelDepth:
    """A `DepthLoop` that uses the stepwise loop's code and weights."""

    def __init__(
        self, stem: Path, stepwise: Path, tables: DepthTables, rows: int, threads: int
    ) -> None:
        parts = StepwiseDepth("mixed", stepwise, tables, rows, threads)
        self._body = cast(KernelStepper, parts.body)
        self._heads = cast(list[KernelStepper], parts.heads)
        self._tables, self._executable = tables, self._body.executable
        self._executable.reserve(max(head.executable.layout.scratch_bytes for head in self._heads))
        self._sampler = native.Library(stem.with_suffix(".o").read_bytes(), self._executable.tile)
        self._recordings: dict[int, _Recording] = {}

    def sample(self, hidden: Floats, draws: Draws) -> Tokens:
        if (rows := len(hidden) // 2) not in self._recordings:
            self._recordings[rows] = self._record(rows)
        recording = self._recordings[rows]
        np.add(hidden, self._tables.positions[0], out=recording.inputs)
        for name, values in vars(draws).items():
            getattr(recording.draws, name)[:] = values
        self._executable.run(recording.tasks, (self, recording))
        return recording.codes.T.copy()

    def _record(self, rows: int) -> _Recording:
        count, vocabulary, _ = self._tables.embeddings.shape
        noise = np.zeros((count, rows, vocabulary), np.float32)
        banned = np.zeros((rows, vocabulary), np.float32)
        draws = Draws(noise, banned, np.ones((rows, 1), np.float32), np.ones((rows, 1), np.int64))
        recording, slots = _Recording(draws, np.zeros((count, rows), np.int64)), np.arange(2 * rows)

        def task(*words: int | NDArray[Any]) -> list[int]:
            stored = np.array([each if isinstance(each, int) else address(each) for each in words])
            recording.memory.append(stored)
            return [address(stored)]

        for slot in range(2 * rows):
            self._body.start(slot)
        tasks: list[Any] = []
        for number, head in enumerate(self._heads):
            body, body_tasks = self._body.record(slots, 1)
            own, head_tasks = head.record(slots[:1], frames=rows)
            recording.memory += [body, body_tasks, own, head_tasks]
            recording.inputs, pair = body.inputs["embedded"], own.inputs["pair"]
            copy = task(
                self._executable.functions[COPY], 0, pair.nbytes, 0, pair, body.outputs["hidden"]
            )
            sample = task(
                self._sampler.address(SAMPLE),
                *(self._tables.embeddings[number], self._tables.positions[(number + 1) % count]),
                *(rows, own.outputs["logits"], banned, noise[number], draws.temperature),
                *(draws.top_k, recording.codes[number], recording.inputs),
            )
            tasks += [body_tasks.addresses, copy, head_tasks.addresses, sample]
        recording.tasks = np.concatenate(tasks)
        return recording


load = KernelDepth
