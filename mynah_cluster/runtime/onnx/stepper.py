"""Run a stepper on ONNX Runtime, in float32. This is the reference for our kernels."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime.arrays import Floats, lazy_zeros
from mynah_cluster.runtime.backend import Arrays, Sliced
from mynah_cluster.runtime.onnx.sessions import Session, open_session
from mynah_cluster.runtime.onnx.slots import KINDS, SlottedSession
from mynah_cluster.runtime.stepper import Prefix, Stepper, StepSignature

_GROWTH = 32  # a cache grows by this many positions, since the operator is slower on a long one
_RUNS_BETWEEN_EVICTIONS = 5


class OnnxStepper(Stepper):
    """A `Stepper` whose slots each hold a copy of their prefix."""

    def __init__(self, signature: StepSignature, session: Session, slots: int) -> None:
        super().__init__(signature, slots)
        cache, memory = signature.cache, signature.memory
        self._session, self._scales = session, cache.scale_array() if cache else None
        # Evicting needs a bound on a run's length. Without one, the operator only masks.
        self._window, capacity = None, 0
        if cache and cache.window and signature.frames:
            self._window = cache.window
            capacity = cache.window + _RUNS_BETWEEN_EVICTIONS * signature.frames * cache.rate
            capacity = min(capacity, cache.positions)
        self._state = SlottedSession(
            session,
            slots=slots,
            output=[f"{name}.result" for name in signature.outputs],
            capacity=capacity,
            window=self._window,
            scales=self._scales,
        )
        self._prefixes: list[Prefix | None] = [None] * slots
        if memory:
            shape = memory.layers, 2, slots, memory.positions, memory.size
            self._memories = lazy_zeros(shape, np.float32)
            self._padding = np.zeros((slots, 1, memory.positions), np.float32)

    def reserve(self, positions: int) -> None:
        if (cache := self.signature.cache) and not self._window:
            self._state.reserve(min(cache.positions, -(-positions // _GROWTH) * _GROWTH))

    def cache(self, slot: int) -> Floats:
        stored = self._state.read(slot)
        return stored if self._scales is None else stored * self._scales

    def with_slots(self, slots: int) -> "OnnxStepper":
        return OnnxStepper(self.signature, self._session, slots)

    def _start(self, slot: int, prefix: Prefix | None, memory: Floats | None) -> None:
        # A row only appends to its prefix, so the slot's next row can use the same copy.
        if prefix and (self._window or prefix is not self._prefixes[slot]):
            self._state.reserve(prefix.positions)
            self._state.write(slot, prefix.packed)
        self._prefixes[slot] = prefix
        self._state.reset(slot, prefix.positions if prefix else 0)
        if memory is not None:
            length = memory.shape[3]
            self._memories[:, :, slot, :length] = memory[:, :, 0]
            self._memories[:, :, slot, length:] = 0
            self._padding[slot, 0, :length], self._padding[slot, 0, length:] = 0, -np.inf

    def _run(self, slots: NDArray[np.int64], frames: int, inputs: Arrays) -> Arrays:
        signature = self.signature
        feed: dict[str, NDArray[Any]] = {
            name: np.ascontiguousarray(inputs[name], np.float32) for name in signature.inputs
        }
        if signature.memory:
            feed |= {"memory_slots": slots, "memory_padding": self._padding[slots]}
            for layer, pair in enumerate(self._memories):
                feed |= {f"memory_{kind}.{layer}": x for kind, x in zip(KINDS, pair, strict=True)}
        self.reserve(int(self.lengths[slots].max()))
        steps = frames * (signature.cache.rate if signature.cache else 1)
        results = self._state.run_all(slots.tolist(), steps, feed)
        return dict(zip(signature.outputs, results, strict=True))

    def _pack(self, cache: Floats) -> Sliced[Floats]:
        yield
        return cache


def load(stem: Path, slots: int, threads: int) -> OnnxStepper:
    session = open_session(stem.with_suffix(".onnx"), threads)
    return OnnxStepper(StepSignature.read(stem), session, slots)
