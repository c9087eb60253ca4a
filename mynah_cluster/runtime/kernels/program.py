"""Run a compiled program: feeds of any length, in slices of bounded time."""

import functools
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mynah_cluster.runtime.backend import Arrays, Feed, Signature, Sliced
from mynah_cluster.runtime.kernels.executable import Bytes, Executable, Integers, address, allocate
from mynah_cluster.runtime.kernels.schedule import SLICE_COST, Plan, Scheduler
from mynah_cluster.runtime.windows import frames_behind

_CACHED_PLANS = 64
# An idle worker keeps an arena up to this size, since the OS zeroes new memory page by page.
_MAX_SPARE_ARENA = 48 << 20


class KernelProgram:
    """A `Program` on our kernels. One thread at a time may call it."""

    def __init__(self, stem: Path, threads: int) -> None:
        self._executable = executable = Executable(stem, threads)
        self._layout = layout = executable.layout
        signature = stem.with_suffix(".signature").read_bytes()
        self._signature = msgspec.json.decode(signature, type=Signature)
        self._scheduler = Scheduler(self._signature, layout, executable.functions)
        self._plan = functools.lru_cache(_CACHED_PLANS)(self._scheduler.plan)
        self._spare_arena = allocate(0)
        extents = (layout.buffers[buffer].extent for buffer, _ in layout.outputs.values())
        self.lag = max(frames_behind(each.lag, each.rate) for each in extents)

    def peak_bytes(self, frames: int) -> int:
        return self._plan(0, frames, True).arena_bytes

    def run(self, feeds: Sequence[Feed]) -> Sliced[list[Arrays]]:
        if not feeds:
            return []
        signature = self._signature
        plans = [self._plan(*signature.advance(feed), feed.is_last) for feed in feeds]
        inputs = [
            [np.ascontiguousarray(feed.inputs[name], np.float32) for name in signature.inputs]
            for feed in feeds
        ]
        *offsets, size = accumulate((plan.arena_bytes for plan in plans), initial=0)
        arena, self._spare_arena = self._spare_arena, allocate(0)
        arena = arena if len(arena) >= size else allocate(size)
        arenas = [arena[offset:] for offset in offsets]
        tables = list(map(self._resolve, plans, feeds, arenas, inputs))

        # Each call is done for all the rows in turn, while its weights are in the cache.
        order = np.argsort(np.concatenate([plan.calls for plan in plans]), kind="stable")
        places = (address(t) + 8 * plan.starts for t, plan in zip(tables, plans, strict=True))
        tasks = np.concatenate(list(places))[order]
        costs = np.concatenate([plan.costs for plan in plans])[order]
        cuts = np.flatnonzero(np.diff(np.cumsum(costs) // SLICE_COST)) + 1
        for number, part in enumerate(np.split(tasks, cuts)):
            if number:
                yield
            self._executable.run(part, (arena, tables, inputs, feeds))

        results = list(map(self._outputs, plans, arenas))
        for feed in feeds:
            feed.complete()
        if len(self._spare_arena) < len(arena) <= _MAX_SPARE_ARENA:
            self._spare_arena = arena
        return results

    def _resolve(self, plan: Plan, feed: Feed, arena: Bytes, inputs: Sequence[Any]) -> Integers:
        """Return the plan's tasks, with real addresses in place of offsets."""
        if feed.stream.state is None:
            feed.stream.state = allocate(self._scheduler.state_bytes)
        bases = [0, *map(address, (self._executable.weights, arena, feed.stream.state, *inputs))]
        return np.asarray(plan.words + np.array(bases)[plan.bases])

    def _outputs(self, plan: Plan, arena: Bytes) -> Arrays:
        return {
            name: arena[slice(*plan.outputs[name])].view(np.float32).reshape(-1, x.channels).copy()
            for name, (_, x) in self._layout.outputs.items()
        }


load = KernelProgram
