"""Load a compiled program and run it. Its weights are mapped, so a host holds them once."""

import ctypes
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from mynah_cluster.errors import ModelError
from mynah_cluster.runtime import usage
from mynah_cluster.runtime.backend import Arrays, Feed, Sliced
from mynah_cluster.runtime.kernels import native, tiles
from mynah_cluster.runtime.kernels.layout import ALIGNMENT, COPY, DRIVER, Layout
from mynah_cluster.runtime.kernels.schedule import SLICE_COST, Integers, Plan, Scheduler
from mynah_cluster.runtime.windows import frames_behind

Bytes = NDArray[np.uint8]
_DRIVER_TYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)
_CACHED_PLANS = 64
# An idle worker keeps an arena up to this size, since the OS zeroes new memory page by page.
_MAX_SPARE_ARENA = 48 << 20


class KernelProgram:
    """A `Program` on our kernels. One thread at a time may call it."""

    def __init__(self, stem: Path, threads: int) -> None:
        self._name = stem.name
        layout = msgspec.json.decode(stem.with_suffix(".layout").read_bytes(), type=Layout)
        tile = next((tile for tile in tiles.runnable() if tile.name == layout.tile), None)
        if tile is None:
            raise ModelError(f"the model was converted for {layout.tile}, which this CPU lacks")
        self._layout = layout
        self._library = native.Library(stem.with_suffix(".o").read_bytes(), tile)
        self._weights = np.memmap(stem.with_suffix(".weights"), np.uint8, "r")
        self._drive = _DRIVER_TYPE(self._library.address(DRIVER))
        names = {COPY, *(call.function for call in layout.calls)}
        self._scheduler = Scheduler(layout, {name: self._library.address(name) for name in names})
        self._plan = functools.lru_cache(_CACHED_PLANS)(self._scheduler.plan)
        self._scratches = [_allocate(layout.scratch_bytes) for _ in range(threads)]
        self._pool = ThreadPoolExecutor(threads - 1) if threads > 1 else None
        self._spare_arena = _allocate(0)
        extents = (layout.buffers[buffer].extent for buffer, _ in layout.outputs.values())
        self.lag = max(frames_behind(each.lag, each.rate) for each in extents)

    def peak_bytes(self, frames: int) -> int:
        return self._plan(0, frames, True).arena_bytes

    def run(self, feeds: Sequence[Feed]) -> Sliced[list[Arrays]]:
        if not feeds:
            return []
        signature = self._layout.signature
        plans = [self._plan(*signature.advance(feed), feed.is_last) for feed in feeds]
        inputs = [
            [np.ascontiguousarray(feed.inputs[name], np.float32) for name in signature.inputs]
            for feed in feeds
        ]
        *offsets, size = accumulate((plan.arena_bytes for plan in plans), initial=0)
        arena, self._spare_arena = self._spare_arena, _allocate(0)
        arena = arena if len(arena) >= size else _allocate(size)
        arenas = [arena[offset:] for offset in offsets]
        tables = list(map(self._resolve, plans, feeds, arenas, inputs))

        # Each call is done for all the rows in turn, while its weights are in the cache.
        order = np.argsort(np.concatenate([plan.calls for plan in plans]), kind="stable")
        places = (_address(t) + 8 * plan.starts for t, plan in zip(tables, plans, strict=True))
        tasks = np.concatenate(list(places))[order]
        costs = np.concatenate([plan.costs for plan in plans])[order]
        cuts = np.flatnonzero(np.diff(np.cumsum(costs) // SLICE_COST)) + 1
        for number, part in enumerate(np.split(tasks, cuts)):
            if number:
                yield
            with usage.timed(self._name):
                self._execute(part, (self, arena, tables, inputs, feeds))

        results = list(map(self._outputs, plans, arenas))
        for feed in feeds:
            feed.complete()
        if len(self._spare_arena) < len(arena) <= _MAX_SPARE_ARENA:
            self._spare_arena = arena
        return results

    def _resolve(self, plan: Plan, feed: Feed, arena: Bytes, inputs: Sequence[Any]) -> Integers:
        """Return the plan's tasks, with real addresses in place of offsets."""
        if feed.stream.state is None:
            feed.stream.state = _allocate(self._scheduler.state_bytes)
        bases = [0, *map(_address, (self._weights, arena, feed.stream.state, *inputs))]
        return np.asarray(plan.words + np.array(bases)[plan.bases])

    def _execute(self, tasks: Integers, memory: object) -> None:
        """Run tasks on all threads. Each keeps `memory` alive, in case we are interrupted."""
        counters = np.zeros(2, np.int64)

        def drive(scratch: Bytes, _: object) -> None:
            places = _address(scratch), _address(counters)
            self._drive(_address(tasks), len(tasks), *places, len(self._scratches))

        own, *others = self._scratches
        helpers = [self._pool.submit(drive, each, memory) for each in others if self._pool]
        drive(own, memory)
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    def _outputs(self, plan: Plan, arena: Bytes) -> Arrays:
        return {
            name: arena[slice(*plan.outputs[name])].view(np.float32).reshape(-1, x.channels).copy()
            for name, (_, x) in self._layout.outputs.items()
        }


def _allocate(size: int) -> Bytes:
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    return memory[-_address(memory) % ALIGNMENT :][:size]


def _address(array: NDArray[Any]) -> int:
    return int(array.ctypes.data)


load = KernelProgram
