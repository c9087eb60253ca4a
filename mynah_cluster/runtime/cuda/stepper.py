"""Run a stepper on a device. Its slots' state never leaves it."""

import weakref
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.backend import Arrays, Sliced
from mynah_cluster.runtime.cuda import device
from mynah_cluster.runtime.cuda.graphs import GraphSpec, Part, RowSpec
from mynah_cluster.runtime.cuda.launch import Launch, powers_of_two, width_for
from mynah_cluster.runtime.cuda.pages import pages_for
from mynah_cluster.runtime.cuda.stores import PagedCache, Store, names_of
from mynah_cluster.runtime.cuda.tensors import Array
from mynah_cluster.runtime.onnx.builder import HALF
from mynah_cluster.runtime.stepper import Prefix, Stepper, StepSignature

_PREFILL_FRAMES = 32  # that one launch takes, even with few slots


class DeviceStepper(Stepper):
    """A `Stepper` whose rows share their prefixes.

    A row of its graph is a run of one slot if the signature fixes the frames, and else one frame.
    Entry 0 of each state takes a batch's padding, so slot n has entry n + 1.
    """

    def __init__(self, stem: Path, slots: int, context: device.DeviceContext) -> None:
        super().__init__(signature := StepSignature.read(stem), slots)
        self._stem, self._context = stem, context
        spec = GraphSpec(stem.with_suffix(".onnx"))
        resident = context.weights_of(spec) | {
            name: context.state((slots + 1, *row.shape), row.dtype)
            for name, row in spec.states.items()
        }
        self._goes_on = np.zeros(slots, bool)
        self._ring = None
        if cache := signature.cache:
            pages = pages_for(cache.positions)
            if cache.window and signature.frames:
                self._ring = pages_for(cache.window + signature.frames * cache.rate) + 1
            # Each page of a prefix spares its row one of its own, except the partial last.
            self._cache = PagedCache(context, cache, slots, slots * (pages + 1))
            resident |= self._cache.tensors
        if memory := signature.memory:
            entry = RowSpec((memory.positions, memory.size), HALF)
            memories = Store(context, names_of("memory_", memory.layers), entry, slots, 1)
            self._write_memory, self._memory_lengths = memories.writer(1), np.zeros(slots, int)
            resident |= memories.tensors

        most = slots
        if not signature.frames:  # a depth loop's prompt is two frames, and a head's rows are one's
            most = max(_PREFILL_FRAMES, 2 * slots, context.slots)
        sizes = [{"rows": width} for width in powers_of_two(most)]
        self.launch = Launch(context, stem.name, Part(spec.model, resident), sizes)

    def reserve(self, positions: int) -> None:
        """Do nothing: every slot has room for the longest row."""

    def cache(self, slot: int) -> Floats:
        return self._cache.read(slot, int(self.lengths[slot]))

    def with_slots(self, slots: int) -> "DeviceStepper":
        return DeviceStepper(self._stem, slots, self._context)

    def advance(self, slots: NDArray[np.int64]) -> dict[str, Array]:
        """Count one row of each slot as run, and return the inputs that locate their state.

        It takes the place of `run` when the graph is part of a larger one.
        """
        self._lengthen(slots, frames := self.signature.frames or 1)
        return self._layout(slots, frames)

    def _start(self, slot: int, prefix: Prefix | None, memory: Floats | None) -> None:
        self._goes_on[slot] = False
        if (shape := self.signature.cache) and prefix:
            if prefix.packed.shape[:2] != (2 * shape.layers, pages_for(prefix.positions)):
                raise ValueError("the prefix was packed for another graph")
            source = weakref.ref(prefix), prefix.positions, lambda: prefix.packed
            self._cache.start(slot, shape.positions, *source, ring=self._ring)
        elif shape:
            self._cache.start(slot, shape.positions, ring=self._ring)
        if memory is not None:
            self._memory_lengths[slot] = memory.shape[3]
            values = memory.reshape(-1, *memory.shape[2:])
            self._write_memory.run({"rows": 1}, {"to": np.array([slot + 1]), "values": values})

    def _run(self, slots: NDArray[np.int64], frames: int, inputs: Arrays) -> Arrays:
        signature, feed = self.signature, self._layout(slots, frames) | dict(inputs)
        rows = len(slots) * frames // (signature.frames or 1)
        parts, most = [], self.launch.sizes[-1]["rows"]
        for first in range(0, rows, most):
            count = min(most, rows - first)
            some = {name: _rows_of(x, rows, first, count) for name, x in feed.items()}
            results = self.launch.run({"rows": (width := width_for(count))}, some)
            parts.append({name: _rows_of(x, width, 0, count) for name, x in results.items()})
        if len(parts) == 1:
            return parts[0]
        return {name: np.concatenate([part[name] for part in parts]) for name in signature.outputs}

    def _layout(self, slots: NDArray[np.int64], frames: int) -> dict[str, Array]:
        layout: dict[str, Array] = {}
        if self.signature.frames:
            layout |= {"slots": slots + 1, "goes_on": self._goes_on[slots, None, None]}
            self._goes_on[slots] = True
        if cache := self.signature.cache:
            self._cache.flush()
            steps = frames * cache.rate
            layout["positions"] = (self.lengths[slots, None] + np.arange(-steps, 0)).ravel()
            layout["pages"] = self._cache.table.rows[slots.repeat(steps)]
        if memory := self.signature.memory:
            owners = slots.repeat(frames * memory.rate)
            layout["memory_slots"] = owners + 1
            layout["memory_lengths"] = self._memory_lengths[owners, None]
        return layout

    def _pack(self, cache: Floats) -> Sliced[Array]:
        yield
        return self._cache.packed(cache)


def _rows_of(x: Array, rows: int, first: int, count: int) -> Array:
    each = len(x) // rows
    return x[first * each : (first + count) * each]


def load(stem: Path, slots: int, threads: int) -> DeviceStepper:
    return DeviceStepper(stem, slots, device.current())
