"""Run a stepper on our kernels."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime.arrays import Floats, lazy_zeros
from mynah_cluster.runtime.backend import Arrays, Sliced, finished
from mynah_cluster.runtime.kernels.cache import BLOCK, CacheFormat
from mynah_cluster.runtime.kernels.executable import Executable, address, allocate
from mynah_cluster.runtime.kernels.launch import Arena, Launch, Tasks
from mynah_cluster.runtime.kernels.layout import RowField
from mynah_cluster.runtime.stepper import Prefix, Stepper, StepSignature

_CACHED_LAUNCHES = 64


class KernelStepper(Stepper):
    """A `Stepper` whose rows refer to their prefix, and do not copy it."""

    def __init__(self, signature: StepSignature, executable: Executable, slots: int) -> None:
        super().__init__(signature, slots)
        self.executable = executable
        self._fields = np.zeros((slots, len(RowField)), np.int64)
        self._histories = self._per_slot(RowField.HISTORY, executable.layout.history_places()[-1:])
        if signature.cache:
            self._format = own = CacheFormat.of(signature.cache, executable.tile)
            shape = own.packed_shape(own.blocks * BLOCK)
            self._caches = self._per_slot(RowField.CACHE, shape, own.dtype)
        # Tasks hold only their addresses.
        self._prefixes: list[Prefix | None] = [None] * slots
        self._memories: list[NDArray[Any] | None] = [None] * slots
        self._launches: dict[tuple[int, int], Launch] = {}
        self._arena = allocate(0)

    def record(self, slots: NDArray[np.int64], frames: int) -> tuple[Launch, Tasks]:
        """Advance the slots as `run` does, but return the tasks for the caller to run."""
        self._lengthen(slots, frames)
        return self._plan(slots, frames)

    def reserve(self, positions: int) -> None:
        """Do nothing: each slot has address space for its longest row."""

    def cache(self, slot: int) -> Floats:
        prefix = self._prefixes[slot]
        parts = [(prefix.packed, prefix.positions)] if prefix else []
        parts.append((self._caches[slot], self.lengths[slot] - (prefix.positions if prefix else 0)))
        return np.concatenate([self._format.unpack(*part) for part in parts], axis=3)

    def with_slots(self, slots: int) -> "KernelStepper":
        return KernelStepper(self.signature, self.executable, slots)

    def _start(self, slot: int, prefix: Prefix | None, memory: Floats | None) -> None:
        fields = self._fields[slot]
        if prefix:
            packed = prefix.packed
            wanted = self._format.packed_shape(prefix.positions), self._format.dtype
            if (packed.shape, packed.dtype) != wanted or not packed.flags.c_contiguous:
                raise ValueError("the prefix was packed for another graph or another CPU")
            fields[RowField.PREFIX] = address(packed)
        fields[RowField.FRAMES] = 0
        fields[RowField.PREFIX_LENGTH] = prefix.positions if prefix else 0
        self._prefixes[slot] = prefix
        if memory is not None and (shape := self.signature.memory):
            packed = finished(CacheFormat.of(shape, self.executable.tile).pack(memory))
            fields[RowField.MEMORY] = address(packed)
            fields[RowField.MEMORY_LENGTH] = memory.shape[3]
            self._memories[slot] = packed

    def _run(self, slots: NDArray[np.int64], frames: int, inputs: Arrays) -> Arrays:
        launch, tasks = self._plan(slots, frames)
        for name, place in launch.inputs.items():
            place[:] = inputs[name]
        self.executable.run(tasks.addresses, (self, launch, tasks))
        return {name: x.copy().reshape(-1, x.shape[2]) for name, x in launch.outputs.items()}

    def _pack(self, cache: Floats) -> Sliced[NDArray[Any]]:
        return self._format.pack(cache)

    def _plan(self, slots: NDArray[np.int64], frames: int) -> tuple[Launch, Tasks]:
        key = len(slots), frames
        launch = self._launches.pop(key, None) or self._launch(*key)
        self._launches[key] = launch  # the last used comes last
        tasks = launch.tasks(self._fields[slots])
        self._fields[slots, RowField.FRAMES] += frames
        return launch, tasks

    def _launch(self, rows: int, frames: int) -> Launch:
        arena = Arena(self.signature, self.executable, rows, frames)
        if arena.size > len(self._arena):
            # With room to spare, since every launch must be planned again in a new arena.
            self._arena, self._launches = allocate(2 * arena.size), {}
        if len(self._launches) == _CACHED_LAUNCHES:
            del self._launches[next(iter(self._launches))]
        return Launch(self.signature, self.executable, arena, self._arena)

    def _per_slot(self, field: RowField, shape: Any, dtype: Any = np.uint8) -> NDArray[Any]:
        """Allocate an array for each slot, and record its address."""
        arrays = lazy_zeros((len(self._fields), *shape), dtype)
        self._fields[:, field] = address(arrays) + arrays[0].nbytes * np.arange(len(arrays))
        return arrays


def load(stem: Path, slots: int, threads: int) -> KernelStepper:
    return KernelStepper(StepSignature.read(stem), Executable(stem, threads), slots)
