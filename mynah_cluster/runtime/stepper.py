"""The back end interface for autoregressive models, whose rows advance a few frames at a time.

Each row lives in a slot, which holds its attention cache and its convolutions' last inputs. A run
takes any of the slots, and reads each weight from memory once for all of them. Its arrays are
[positions, channels], with one row's positions after another's. A row's outputs depend only on its
own inputs and on where they were cut.
"""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.backend import Arrays, Shape, Sliced
from mynah_cluster.runtime.graph import Attention, Constant, CrossAttention, Graph, Heads
from mynah_cluster.runtime.windows import Window, window_of

Slots = Sequence[int] | NDArray[np.int64]


class SlotPool:
    """Hands out the lowest free slot, so that a light load touches little memory."""

    def __init__(self, slots: int) -> None:
        self._free = list(range(slots))

    def take(self) -> int:
        return heapq.heappop(self._free)

    def give_back(self, slot: int) -> None:
        heapq.heappush(self._free, slot)


def heads_of(graph: Graph, kind: type[Attention | CrossAttention]) -> Heads | None:
    """Return the heads of a graph's attention layers of one kind, or None if it has none."""
    return next((x.op.heads for x in graph.tensors if isinstance(x.op, kind)), None)


class CacheShape(Struct, frozen=True):
    """The size of a row's keys and values. As an array they are in the order of `of_length`."""

    layers: int
    heads: int
    size: int
    positions: int  # the most that a row may have
    rate: int  # positions a frame
    window: int | None
    scales: bytes | None  # of an int8 cache: float32 values in the shape of one position

    @classmethod
    def of(cls, graph: Graph, kind: type[Attention | CrossAttention]) -> Self | None:
        """Describe the cache of a graph's layers of one kind, which must all be alike."""
        found = [(x.op, x.rate) for x in graph.tensors if isinstance(x.op, kind)]
        shapes = {
            cls(len(found), h.kv_count, h.size, h.positions, rate, h.window, _as_bytes(h.scales))
            for h, rate in ((op.heads, rate) for op, rate in found)
        }
        if len(shapes) > 1 or [op.layer for op, _ in found] != list(range(len(found))):
            raise ValueError("a graph's attention layers must be alike, and numbered from 0")
        return shapes.pop() if shapes else None

    def of_length(self, positions: int) -> tuple[int, ...]:
        """Return an array's shape: layers, keys and values, heads, positions, head size."""
        return self.layers, 2, self.heads, positions, self.size

    def scale_array(self) -> Floats | None:
        if self.scales is None:
            return None
        return np.frombuffer(self.scales, np.float32).reshape(self.of_length(1))


class StepSignature(Struct, frozen=True):
    """The shapes of a stepper's inputs, outputs and caches."""

    inputs: dict[str, Shape]
    outputs: dict[str, Shape]
    frames: int | None  # of every run, if a convolution keeps earlier positions
    cache: CacheShape | None  # of the self-attention
    memory: CacheShape | None  # of the cross-attention

    @classmethod
    def of(cls, graph: Graph, frames: int) -> Self:
        computed = [x for x in graph.tensors if not isinstance(x.op, Constant)]
        misfits = (x.is_vector or x.extra or window_of(x.op).lag(0) > 0 for x in computed)
        if any(misfits) or not graph.can_stream:
            raise ValueError("a stepper's graph must be causal, with whole frames and no vectors")
        return cls(
            {name: Shape.of(x) for name, x in graph.inputs.items()},
            {name: Shape.of(x) for name, x in graph.outputs.items()},
            frames if any(window_of(x.op) != Window() for x in computed) else None,
            CacheShape.of(graph, Attention),
            CacheShape.of(graph, CrossAttention),
        )

    @classmethod
    def read(cls, stem: Path) -> Self:
        return msgspec.json.decode(stem.with_suffix(".signature").read_bytes(), type=cls)

    def frames_in(self, inputs: Arrays, rows: int) -> int:
        """Validate a run's inputs, and return each row's number of frames."""
        name, shape = next(iter(self.inputs.items()))
        frames = self.frames or max(1, len(inputs[name]) // (rows * shape.rate))
        for name, shape in self.inputs.items():
            if inputs[name].shape != (wanted := (rows * frames * shape.rate, shape.channels)):
                raise ValueError(f"{name} must have the shape {wanted}, not {inputs[name].shape}")
        return frames


@dataclass(frozen=True, eq=False)
class Prefix:
    """Keys and values that rows start from, such as a voice's, in one stepper's own format."""

    packed: NDArray[Any]
    positions: int


class Stepper(ABC):
    """A compiled causal graph, with the state of its slots. One thread at a time may call it."""

    def __init__(self, signature: StepSignature, slots: int) -> None:
        self.signature = signature
        self.lengths = np.zeros(slots, np.int64)  # of each slot's attention cache, with its prefix

    def start(self, slot: int, prefix: Prefix | None = None, memory: Floats | None = None) -> None:
        """Begin a row. `memory` is its cross-attention's keys and values, by default zeros."""
        if shape := self.signature.memory:
            memory = np.zeros(shape.of_length(1), np.float32) if memory is None else memory
            _check(memory, shape)
        self._start(slot, prefix, memory if shape else None)
        self.lengths[slot] = prefix.positions if prefix else 0

    def run(self, slots: Slots, inputs: Arrays) -> Arrays:
        """Advance each of these slots by the same number of frames."""
        rows = np.asarray(slots)
        frames = self.signature.frames_in(inputs, len(rows))
        self._lengthen(rows, frames)
        return self._run(rows, frames, inputs)

    def pack(self, cache: Floats) -> Sliced[Prefix]:
        """Convert keys and values to a prefix. Its array may be saved, and mapped by any worker."""
        if self.signature.cache is None:
            raise ValueError("a graph without attention takes no prefix")
        _check(cache, self.signature.cache)
        return Prefix((yield from self._pack(cache)), cache.shape[3])

    @abstractmethod
    def reserve(self, positions: int) -> None:
        """Make room for rows of this length now, so that no later run has to."""

    @abstractmethod
    def cache(self, slot: int) -> Floats:
        """Return a row's keys and values, with its prefix. Those outside a window may be gone."""

    @abstractmethod
    def with_slots(self, slots: int) -> "Stepper":
        """Return a stepper that shares this one's code and weights, and has slots of its own."""

    @abstractmethod
    def _start(self, slot: int, prefix: Prefix | None, memory: Floats | None) -> None: ...

    @abstractmethod
    def _run(self, slots: NDArray[np.int64], frames: int, inputs: Arrays) -> Arrays: ...

    @abstractmethod
    def _pack(self, cache: Floats) -> Sliced[NDArray[Any]]: ...

    def _lengthen(self, slots: NDArray[np.int64], frames: int) -> None:
        if cache := self.signature.cache:
            lengths = self.lengths[slots] + frames * cache.rate
            if lengths.max() > cache.positions:
                raise ValueError(f"a row has room for {cache.positions} positions")
            self.lengths[slots] = lengths


def _as_bytes(scales: Floats | None) -> bytes | None:
    return None if scales is None else scales.astype(np.float32).tobytes()


def _check(cache: Floats, shape: CacheShape) -> None:
    positions = cache.shape[-2]
    if cache.shape != shape.of_length(positions) or not 0 < positions <= shape.positions:
        longest = shape.of_length(shape.positions)
        raise ValueError(f"keys and values of the shape {cache.shape} do not fit {longest}")
