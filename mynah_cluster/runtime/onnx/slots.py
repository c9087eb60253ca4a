"""Per-slot KV caches and convolution histories, so that any set of rows can step as a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnxruntime import IOBinding, OrtValue

from mynah_cluster.runtime.arrays import Floats, lazy_zeros
from mynah_cluster.runtime.onnx.sessions import Session

Inputs = Mapping[str, NDArray[Any]]

KINDS = ("keys", "values")


class SlottedSession:
    """A session for a graph with `CachedAttention` or `with_history`, and every slot's state.

    The attention operator updates the KV cache in place, and skips inactive slots. The convolution
    histories are small, and are copied in and out.
    """

    def __init__(
        self,
        session: Session,
        *,
        slots: int,
        output: str | Sequence[str],
        capacity: int = 0,
        window: int | None = None,
        scales: Floats | None = None,
    ) -> None:
        """Allocate the state. With an attention `window`, a row may grow beyond `capacity`."""
        self._scales = scales
        self._session = session
        self._outputs = [output] if isinstance(output, str) else output
        self._inputs = {each.name for each in session.get_inputs()}
        self._capacity = capacity
        self._window = window
        carried = {out.name.removesuffix(".next") for out in session.get_outputs()}
        shapes = {each.name: each.shape for each in session.get_inputs() if each.name in carried}
        layers = sum(name.startswith("keys.") for name in shapes)
        _, heads, _, head_size = shapes.get("keys.0", (0, 0, 0, 0))
        self.cache = lazy_zeros(
            (layers, 2, slots, heads, capacity, head_size),
            np.float32 if scales is None else np.int8,
        )
        self.lengths = np.zeros(slots, np.int32)
        self._evicted = np.zeros(slots, np.int32)
        self._histories = {
            name: lazy_zeros((slots, *shape[1:]), np.float32)
            for name, shape in shapes.items()
            if shape[0] == "rows"
        }
        self._binding = session.io_binding()
        self._bound_slots = slice(0)

    def reset(self, slot: int, length: int = 0) -> None:
        """Start a row afresh, keeping the first `length` positions of the slot's cache."""
        self.lengths[slot], self._evicted[slot] = length, 0
        for history in self._histories.values():
            history[slot] = 0

    def write(self, slot: int, prefix: Floats) -> None:
        """Copy in a KV prefix, shaped [layers, keys and values, heads, positions, head size]."""
        if self._scales is not None:
            prefix = np.rint(prefix / self._scales).clip(-127, 127)
        self.cache[:, :, slot, :, : prefix.shape[3]] = prefix

    def read(self, slot: int) -> Floats:
        return self.cache[:, :, slot, :, : self.lengths[slot]]

    def reserve(self, capacity: int) -> None:
        """Grow the KV cache to this length. The capacity affects speed, but not results."""
        if capacity <= self._capacity:
            return
        old, self._capacity = self.cache, capacity
        self.cache = lazy_zeros((*old.shape[:4], capacity, old.shape[5]), old.dtype)
        for slot, length in enumerate(self.lengths):
            self.cache[:, :, slot, :, :length] = old[:, :, slot, :, :length]
        self._bound_slots = slice(0)
        self._binding = self._session.io_binding()

    def run(self, slots: Sequence[int], steps: int, inputs: Inputs) -> Floats:
        """Advance each of `slots` by `steps` tokens. Inputs and output are ordered as `slots`."""
        return self.run_all(slots, steps, inputs)[0]

    def run_all(self, slots: Sequence[int], steps: int, inputs: Inputs) -> list[Floats]:
        """Advance the slots as `run` does, and return all the outputs."""
        rows = np.array(slots)
        if self._window:
            for slot in rows[self.lengths[rows] + steps > self._capacity]:
                self._evict(slot, keep=self._window - 1)
        span = slice(min(slots), max(slots) + 1)
        binding = self._bind_cache(span)
        layout = self._layout(span, rows, steps)
        feed = {**inputs, **{name: layout[name] for name in self._inputs & layout.keys()}}
        feed.update((name, history[rows]) for name, history in self._histories.items())
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        for name in (*self._outputs, *(f"{name}.next" for name in self._histories)):
            binding.bind_output(name)
        self._session.run_with_iobinding(binding)

        count = len(self._outputs)
        results = binding.get_outputs()[-count - len(self._histories) :]
        for history, result in zip(self._histories.values(), results[count:], strict=True):
            history[rows] = result.numpy()
        self.lengths[rows] += steps
        return [result.numpy() for result in results[:count]]

    def _evict(self, slot: int, keep: int) -> None:
        """Move what the window still needs to the front of the slot's cache.

        The operator can do this itself, but one row's eviction then changes how it sums the others.
        """
        cache, end = self.cache[:, :, slot], self.lengths[slot]
        cache[..., :keep, :] = cache[..., end - keep : end, :]
        self._evicted[slot] += end - keep
        self.lengths[slot] = keep

    def _layout(self, span: slice, rows: np.ndarray, steps: int) -> dict[str, np.ndarray]:
        """Build the inputs that map the tokens of `rows` to and from the slots of `span`."""
        lengths, places, offsets = self.lengths[span], rows - span.start, np.arange(steps)
        to_slots, positions = np.zeros((2, len(lengths), steps), np.int64)
        to_slots[places] = np.arange(len(rows) * steps).reshape(-1, steps)
        positions[places] = (self._evicted[rows] + self.lengths[rows])[:, None] + offsets
        new_tokens = np.zeros(len(lengths), np.int32)
        new_tokens[places] = steps
        return {
            "to_slots": to_slots,
            "from_slots": (places[:, None] * steps + offsets).ravel(),
            "positions": positions,
            "new_tokens": new_tokens,
            # An idle slot is passed as nearly empty, since the operator needs free room in it too.
            "last_index": np.where(new_tokens, lengths + new_tokens - 1, 0),
            "capacity": np.array(self._capacity, np.int32),
        }

    def _bind_cache(self, span: slice) -> IOBinding:
        if span != self._bound_slots:
            self._bound_slots = span
            for layer, pair in enumerate(self.cache):
                for kind, array in zip(KINDS, pair, strict=True):
                    shared = OrtValue.ortvalue_from_numpy(array[span])
                    self._binding.bind_ortvalue_input(f"{kind}.{layer}", shared)
                    self._binding.bind_ortvalue_output(f"{kind}.{layer}.next", shared)
        return self._binding
