"""Choose the worker for a request, and the workers that should load a model or make room for it.

These functions only read the router's records. A worker that has one model is always warm, and
always has room, so for such workers all that is left is the choice of the least loaded.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from mynah_cluster.router.worker import Location, Worker
from mynah_cluster.wire.messages import Offer

_QUIET_SECONDS = 1.0  # a worker that has been silent this long may be gone, so it is tried last
# A request waits for a load only if that spares it more than this many neighbours.
_STREAMS_WORTH_A_LOAD = 2


class Candidate(NamedTuple):
    """A worker, and its offer that suits a request."""

    worker: Worker
    offer: Offer

    @property
    def is_warm(self) -> bool:
        return self.worker.models.is_warm(self.offer)

    @property
    def has_room(self) -> bool:
        return self.worker.models.has_room_for(self.offer)


class _Clearing(NamedTuple):
    """A worker that takes new streams of only some models, so that the others can be unloaded."""

    worker: Worker
    kept: set[str]  # the keys of those models

    def bars(self, candidate: Candidate) -> bool:
        return candidate.worker is self.worker and candidate.offer.key not in self.kept


def best(
    candidates: Sequence[Candidate],
    inherited: Mapping[Location, int],
    now: float,
    has_begun: bool = False,
) -> Candidate | None:
    """Return the least loaded candidate that has a slot and room, favouring the warm ones.

    `inherited` counts the streams of retiring workers, which share their successors' CPUs.
    A stream that `has_begun` has a listener waiting, so it takes any warm worker before a cold one.
    """

    def rank(candidate: Candidate) -> tuple[float, ...]:
        worker, offer = candidate
        is_cold = not worker.models.is_warm(offer)
        taken = worker.taken + inherited.get(worker.location, 0)
        return (
            now - worker.heard_at > _QUIET_SECONDS,
            has_begun and is_cold,
            taken >= worker.capacity,
            (taken + _STREAMS_WORTH_A_LOAD * is_cold) / worker.capacity,
            is_cold,
            -worker.models.free_bytes if is_cold else 0,
            worker.last_placement,
        )

    free = (x for x in candidates if x.worker.taken < x.worker.hello.slots and x.has_room)
    return min(free, key=rank, default=None)


def to_preload(candidates: Sequence[Candidate], chosen: Candidate) -> Candidate | None:
    """Return a worker that should load the model now, so that the next request finds it warm.

    That is one which lost to `chosen` only by being cold, and need unload nothing.
    """
    idler = [
        each
        for each in candidates
        if not each.is_warm
        and each.worker.load < chosen.worker.load
        and each.offer.size <= each.worker.models.free_bytes
    ]
    return min(idler, key=lambda each: each.worker.load, default=None)


def making_room(
    queues: Iterable[tuple[Sequence[Candidate], bool]],
) -> Iterator[Sequence[Candidate]]:
    """Yield the candidates that each queue may use, given all of its own and whether it is new.

    The queues come oldest first. If no worker has room for one's model, the worker where the fewest
    streams are in its way takes no later new ones like them. Otherwise a steady flow of requests
    for the loaded models would keep it out for ever.
    """
    clearing: _Clearing | None = None
    for candidates, is_new in queues:
        if clearing and is_new:
            candidates = [each for each in candidates if not clearing.bars(each)]
        elif not (clearing or any(each.has_room for each in candidates)):
            clearing = min(map(_clearing_on, candidates), key=_streams_in_the_way, default=None)
        yield candidates


def _clearing_on(candidate: Candidate) -> _Clearing:
    """Keep the busiest models that fit beside the wanted one."""
    models, kept = candidate.worker.models, {candidate.offer.key}
    for key, _ in models.in_use.most_common():
        if models.fit_together(kept | {key}):
            kept.add(key)
    return _Clearing(candidate.worker, kept)


def _streams_in_the_way(clearing: _Clearing) -> int:
    in_use = clearing.worker.models.in_use
    return sum(streams for key, streams in in_use.items() if key not in clearing.kept)
