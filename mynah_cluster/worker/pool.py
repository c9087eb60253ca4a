"""Several models in one worker: a replica for each that is loaded, stepped in one order of need."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from mynah_cluster.engines.seam import Waiting
from mynah_cluster.wire.messages import (
    Cancel,
    End,
    Learn,
    Load,
    Message,
    Reason,
    Report,
    Speak,
    Stranger,
    WorkerRequest,
)
from mynah_cluster.worker import scheduler
from mynah_cluster.worker.replica import Replica
from mynah_cluster.worker.residency import Residency

LONGEST_WAIT_SECONDS = 60.0  # for a model to load
_TIDY_SECONDS = 0.25  # between looks for work that no request is waiting for


class _Held(NamedTuple):
    """A request whose model is not loaded yet."""

    request: WorkerRequest
    key: str
    arrived: float

    @property
    def is_suspect(self) -> bool:
        """Whether workers keep dying of it. Loading its model may be what kills them."""
        request = self.request
        return isinstance(request, Speak) and bool(request.resume and request.resume.alone)


class Pool:
    """Takes a `Replica`'s place in a worker's loop. A step is that of one model's replica."""

    can_overlap = False

    def __init__(
        self,
        residency: Residency,
        on_change: Callable[[], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`on_change` is called when the loaded or failed models change, before any report."""
        self.residency = residency
        self._on_change, self._clock = on_change, clock
        self._held: dict[str, _Held] = {}
        self._on_trial: str | None = None  # the held request for which a load runs in isolation
        self._report = Report()
        self._next_tidy = -math.inf

    @property
    def is_empty(self) -> bool:
        replicas = self.residency.replicas.values()
        return not self._held and self._report.is_empty and all(x.is_empty for x in replicas)

    @property
    def has_work(self) -> bool:
        return not self._report.is_empty or any(each.has_work for each in self._may_step().values())

    @property
    def is_loading(self) -> bool:
        """Whether a step is due soon even if no message comes."""
        return self.residency.job is not None or bool(self._held)

    def handle(self, message: Message) -> None:
        match message:
            case Speak() | Learn():
                self._add(message)
            case Load():
                self.residency.preload(message.key)
                self._next_tidy = -math.inf
            case Cancel() if message.stream in self._held:
                self._end(message.stream, Reason.CANCELLED)
            case _:
                if isinstance(message, Stranger):
                    self._held, self._report, self._on_trial = {}, Report(), None
                for replica in self.residency.replicas.values():
                    replica.handle(message)  # each ignores the streams that it does not have

    def step(self, waiting: Waiting | None = None) -> Report:
        """Go on with any load, and step the replica whose listener is nearest to silence."""
        now = self._clock()
        if self.is_loading or now >= self._next_tidy:
            self._next_tidy = now + _TIDY_SECONDS
            self._manage_loads(now)
        if not self._report.is_empty:
            return self.take_report()
        ranks = {key: rank for key, x in self._may_step().items() if (rank := x.rank(now))}
        if not ranks:
            return Report()
        key = min(ranks, key=ranks.__getitem__)
        report = self.residency.replicas[key].step()
        report.steps[:] = [replace(step, model=self.residency.names[key]) for step in report.steps]
        if any(end.progress or end.reason is Reason.PARKED for end in report.ends):
            self.residency.usage[key].paused(now)
        return report

    def take_report(self) -> Report:
        report, self._report = self._report, Report()
        return report

    def look_ahead(self) -> bool:
        return False

    def hand_over(self) -> None:
        """Have every stream go on elsewhere, as `Replica.hand_over` does."""
        for name in list(self._held):
            self._end(name, Reason.PARKED)
        for replica in self.residency.replicas.values():
            replica.hand_over()

    def _add(self, request: WorkerRequest) -> None:
        residency, now = self.residency, self._clock()
        offers = (x for x in residency.assignment.offers.models if x.card.name == request.model)
        if (key := next((x.key for x in offers if x.suits(request.requires)), None)) is None:
            why = f"this worker does not serve {request.model}"
            self._report.ends.append(End(request.stream, Reason.BUSY, why))
            return
        residency.usage[key].requested(now)
        if replica := residency.replicas.get(key):
            replica.handle(request)
            return
        self._held.setdefault(request.stream, _Held(request, key, now))
        if key in residency.failed and key != residency.loading:
            self._refuse(request.stream)

    def _may_step(self) -> dict[str, Replica]:
        """Return the replicas, unless a stream or a load has to run in isolation."""
        replicas, job = self.residency.replicas, self.residency.job
        if self._on_trial:
            return {}
        suspects = [key for key, replica in replicas.items() if replica.has_suspect]
        if not suspects:
            return replicas
        key = max(suspects, key=lambda key: replicas[key].is_isolating)
        return {} if job and job.is_running else {key: replicas[key]}

    def _manage_loads(self, now: float) -> None:
        residency = self.residency
        for name, held in list(self._held.items()):
            if now - held.arrived > LONGEST_WAIT_SECONDS:
                why = f"{held.request.model} was not loaded within {LONGEST_WAIT_SECONDS:g} s"
                self._end(name, Reason.BUSY, why)
        replicas = residency.replicas.values()
        if not self._on_trial and any(replica.has_suspect for replica in replicas):
            return
        if residency.job is None:
            loaded = len(replicas)
            residency.start_job(dict.fromkeys(held.key for held in self._held.values()), now)
            if len(replicas) != loaded:
                self._on_change()
        audio = scheduler.least_held((x for each in replicas for x in each.listeners), now)
        if self._begins_trial():
            return  # the router must hear of it before the load can crash this process
        if key := residency.advance(math.inf if self._on_trial else audio, now):
            self._on_change()
            self._release(key, now)

    def _begins_trial(self) -> bool:
        loading = self.residency.loading
        suspects = (name for name, x in self._held.items() if x.is_suspect and x.key == loading)
        if self._on_trial or (suspect := next(suspects, None)) is None:
            return False
        self._on_trial = suspect
        self._report.trials.append(suspect)
        return True

    def _release(self, key: str, now: float) -> None:
        """Start or refuse the requests that have waited for a load."""
        replica = self.residency.replicas.get(key)
        for name in [name for name, held in self._held.items() if held.key == key]:
            if replica is None:
                self._refuse(name)
                continue
            request, _, arrived = self._take(name)
            if isinstance(request, Speak):
                request = replace(request, held=max(0.0, request.held - (now - arrived)))
            replica.handle(request)

    def _refuse(self, name: str) -> None:
        model = self._held[name].request.model
        self._end(name, Reason.BUSY, f"{model} cannot be loaded at present; see the server's log")

    def _end(self, name: str, reason: Reason, detail: str = "") -> None:
        self._take(name)
        self._report.ends.append(End(name, reason, detail))

    def _take(self, name: str) -> _Held:
        if name == self._on_trial:
            self._on_trial = None
            self._report.trials.append(None)
        return self._held.pop(name)
