"""Load a compiled graph, and run its tasks. Its weights are mapped, so a host holds them once."""

import ctypes
import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from mynah_cluster.errors import ModelError
from mynah_cluster.runtime import usage
from mynah_cluster.runtime.kernels import native, tiles
from mynah_cluster.runtime.kernels.layout import ALIGNMENT, COPY, DRIVER, Layout

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]
_DRIVER_TYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)


class Executable:
    """A graph's layout, weights and linked code, with scratch memory for each thread."""

    def __init__(self, stem: Path, threads: int) -> None:
        self._name = stem.name.partition("-")[0]
        self.layout = msgspec.json.decode(stem.with_suffix(".layout").read_bytes(), type=Layout)
        name = self.layout.tile
        if (tile := next((each for each in tiles.runnable() if each.name == name), None)) is None:
            raise ModelError(f"the model was converted for {name}, which this CPU lacks")
        self.tile = tile
        self._library = native.Library(stem.with_suffix(".o").read_bytes(), tile)
        self.weights = np.memmap(stem.with_suffix(".weights"), np.uint8, "r")
        self._drive = _DRIVER_TYPE(self._library.address(DRIVER))
        names = {COPY, *(call.function for call in self.layout.calls)}
        self.functions = {name: self._library.address(name) for name in names}
        self._scratches = [allocate(0)] * threads
        self.reserve(self.layout.scratch_bytes)

    def reserve(self, scratch_bytes: int) -> None:
        """Make room for tasks that need this much scratch memory, such as another graph's."""
        if scratch_bytes > len(self._scratches[0]):
            self._scratches = [allocate(scratch_bytes) for _ in self._scratches]

    def run(self, tasks: Integers, memory: object) -> None:
        """Run tasks, given by address. Each thread keeps `memory` alive, even if interrupted."""
        counters, (own, *others) = np.zeros(2, np.int64), self._scratches

        def drive(scratch: Bytes, _: object) -> None:
            places = address(scratch), address(counters)
            self._drive(address(tasks), len(tasks), *places, len(self._scratches))

        with usage.timed(self._name):
            helpers = [_pool(len(others)).submit(drive, each, memory) for each in others]
            drive(own, memory)
            for helper in helpers:
                if not helper.cancel():
                    helper.result()


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Return the helper threads, which all of a worker's graphs share."""
    return ThreadPoolExecutor(threads, "kernels")


def allocate(size: int) -> Bytes:
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    return memory[-address(memory) % ALIGNMENT :][:size]


def address(array: NDArray[Any]) -> int:
    return int(array.ctypes.data)
