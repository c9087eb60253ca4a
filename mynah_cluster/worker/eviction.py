"""Choose the models that a worker unloads: the least used, of those that no stream is using."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

_HALF_LIFE_SECONDS = 600.0  # of a request's weight, so that yesterday's favourite gives way
_CONTINUES_WITHIN_SECONDS = 10.0  # longer than the router reserves a slot for a text stream


@dataclass
class Usage:
    """A model's recent requests. It outlives the model's unloading."""

    _weight: float = 0.0
    _weighed_at: float = 0.0
    _paused_at: float = -math.inf

    def requested(self, now: float) -> None:
        self._weight, self._weighed_at = self.weight(now) + 1, now

    def paused(self, now: float) -> None:
        """Note a stream that has left the worker, and will come back for its next segment."""
        self._paused_at = now

    def weight(self, now: float) -> float:
        return self._weight * math.exp2((self._weighed_at - now) / _HALF_LIFE_SECONDS)

    def is_expected(self, now: float) -> bool:
        return now - self._paused_at < _CONTINUES_WITHIN_SECONDS


def to_unload(
    loaded: Mapping[str, int],
    in_use: Collection[str],
    usage: Mapping[str, Usage],
    room: float,
    now: float,
) -> list[str] | None:
    """Return what to unload so that the rest fit in `room` bytes, or None if those in use do not.

    `loaded` has each model's size. With no room at all, every model goes: so one that is larger
    than the budget is loaded alone.
    """
    excess = sum(loaded.values()) - max(room, 0)
    idle = [key for key in loaded if key not in in_use]
    idle.sort(key=lambda key: (usage[key].is_expected(now), usage[key].weight(now)))
    chosen = []
    for key in idle:
        if excess > 0:
            chosen.append(key)
            excess -= loaded[key]
    if excess > 0:
        return None
    for key in reversed(chosen.copy()):  # a large model may have made the small ones' going futile
        if excess + loaded[key] <= 0:
            chosen.remove(key)
            excess += loaded[key]
    return chosen
