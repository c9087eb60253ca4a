"""The router's list of workers: their models, their load, and which takes the next request."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mynah_cluster.catalog import ModelCard
from mynah_cluster.wire.messages import Catalog, Hello, WorkerStatus

Peer = bytes

GONE_SECONDS = 10.0  # without a worker; a restart takes less
# The front door reads a request by these fields of one card, whichever worker then runs it.
_SHARED_FIELDS = (
    *("voices", "sample_rate", "default_voice", "languages", "missing_extras", "parameters"),
    *("mixes_voices", "own_speeds", "clones_from", "needs_transcript", "has_events"),
)
_QUIET_SECONDS = 1.0  # a worker that has been silent this long may be gone, so it is tried last


@dataclass(eq=False)
class Worker:
    """The router's record of one connected worker."""

    peer: Peer
    hello: Hello
    heard_at: float
    streams: set[str] = field(default_factory=set)
    kept: int = 0  # slots reserved for requests that will continue one of its streams
    last_placement: int = 0
    is_retiring: bool = False
    on_trial: str | None = None  # the stream that it is running in isolation
    memory_bytes: int = 0

    @property
    def capacity(self) -> float:
        return min(self.hello.share or math.inf, self.hello.slots)

    @property
    def taken(self) -> int:
        return len(self.streams) + self.kept

    @property
    def location(self) -> tuple[str, tuple[int, ...]]:
        """Its host and CPUs, which its replacement will have too."""
        return self.hello.host, self.hello.cpus

    @property
    def status(self) -> WorkerStatus:
        hello, card = self.hello, self.hello.card
        return WorkerStatus(
            *(hello.pid, hello.host, hello.cpus, card.name, hello.slots, len(self.streams)),
            *(card.device, card.precision, card.perf_options),
        )


class WorkerRegistry:
    """The connected workers, and the card of every model that has been offered."""

    def __init__(self, lineup: Iterable[str] = ()) -> None:
        self.workers: dict[Peer, Worker] = {}
        # Cards outlive their workers, so that requests wait for a restart.
        self._cards: dict[str, ModelCard | None] = dict.fromkeys(lineup)
        self._placements = 0
        self._last_served: dict[str, float] = {}
        self.gone: set[str] = set()  # models that have had no worker for GONE_SECONDS

    @property
    def catalog(self) -> Catalog:
        return Catalog(
            tuple(card for card in self._cards.values() if card),
            starting=tuple(model for model, card in self._cards.items() if not card),
            has_default=next(iter(self._cards.values()), None) is not None,
            gone=tuple(sorted(self.gone)),
        )

    @property
    def capacity(self) -> int:
        """The streams that the present workers can hold, so a loss does not overload the rest."""
        return _capacity_of(self._serving())

    def serves(self, model: str) -> bool:
        return model in self._cards

    def conflict(self, card: ModelCard) -> str | None:
        """Return why a card is refused, if it is: a model's workers must read a request alike."""
        for other in (worker.hello for worker in self._serving(card.name)):
            if names := [f for f in _SHARED_FIELDS if getattr(other.card, f) != getattr(card, f)]:
                listed = " and ".join(names).replace("_", " ")
                return f"{card.name} has other {listed} on {other.host}"
        return None

    def add(self, worker: Worker) -> None:
        self.workers[worker.peer] = worker
        for model in worker.hello.lineup:
            self._cards.setdefault(model, None)
        self._cards[worker.hello.card.name] = worker.hello.card
        self._last_served[worker.hello.card.name] = worker.heard_at
        self.gone.discard(worker.hello.card.name)

    def note_absences(self, requested: Iterable[str], now: float) -> set[str]:
        """Update `gone`, and return the models that are new to it."""
        for model in requested:  # a front door may know a model from before this router started
            self._last_served.setdefault(model, now)
        self._last_served |= {worker.hello.card.name: now for worker in self.workers.values()}
        absent = {model for model, seen in self._last_served.items() if now - seen > GONE_SECONDS}
        new, self.gone = absent - self.gone, absent
        return new

    def remove(self, peer: Peer) -> Worker | None:
        worker = self.workers.pop(peer, None)
        if worker and (others := self._serving(name := worker.hello.card.name)):
            self._cards[name] = others[-1].hello.card
        return worker

    def capacity_for(self, model: str, requires: str | None) -> int:
        return _capacity_of(self._fitting(model, requires))

    def free_slots(self, model: str, requires: str | None) -> int:
        fitting = self._fitting(model, requires)
        return _capacity_of(fitting) - sum(worker.taken for worker in fitting)

    def least_loaded(self, model: str, requires: str | None, now: float) -> Worker | None:
        """Return the worker for a request, or None if every suitable one is full."""
        if self.free_slots(model, requires) <= 0:
            return None
        fitting = self._fitting(model, requires)
        free = (worker for worker in fitting if worker.taken < worker.hello.slots)
        inherited = Counter(
            w.location for w in self.workers.values() if w.is_retiring for _ in w.streams
        )

        def rank(worker: Worker) -> tuple[bool, float, int]:
            load = (worker.taken + inherited[worker.location]) / worker.capacity
            return now - worker.heard_at > _QUIET_SECONDS, load, worker.last_placement

        return min(free, key=rank, default=None)

    def place(self, stream: str, worker: Worker) -> None:
        worker.streams.add(stream)
        worker.last_placement = self._placements = self._placements + 1

    def _fitting(self, model: str, requires: str | None) -> Sequence[Worker]:
        return [
            worker
            for worker in self._serving(model)
            if requires in (None, worker.hello.card.fingerprint, worker.hello.card.state_key)
        ]

    def _serving(self, model: str | None = None) -> Sequence[Worker]:
        serving = (worker for worker in self.workers.values() if not worker.is_retiring)
        return [worker for worker in serving if model in (None, worker.hello.card.name)]


def _capacity_of(workers: Iterable[Worker]) -> int:
    """Sum the capacities. A share belongs to CPUs, so a worker and its replacement count once."""
    shares = {each.location if each.hello.share else each.peer: each.capacity for each in workers}
    return math.ceil(round(sum(shares.values()), 6))
