"""The router's logic, with no socket and no clock: it takes messages and returns messages."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mynah_cluster.router import fairness, placement
from mynah_cluster.router.metrics import Metrics, cpu_label
from mynah_cluster.router.placement import Candidate
from mynah_cluster.router.quotas import Quotas
from mynah_cluster.router.registry import Peer, Worker, WorkerRegistry
from mynah_cluster.wire.messages import (
    AskMetrics,
    AskStatus,
    Cancel,
    Charge,
    Credit,
    End,
    Exposition,
    Hello,
    Join,
    Learn,
    Load,
    Message,
    Offer,
    Offers,
    Outcome,
    Ping,
    Progress,
    Reason,
    Refused,
    Release,
    Report,
    Retain,
    Retire,
    Speak,
    StatePart,
    Status,
    Stranger,
    WorkerRequest,
)

Send = tuple[Peer, Message]

DEFAULT_FROZEN_SECONDS = 5.0
_RESUME_SECONDS = 120.0  # its client already has a 200, so a refusal would be an abort
# A front door sends a text's next request once its client has taken the last one's audio, which
# credit keeps to less than this. If it has no more text, it cancels the reservation.
_RESERVATION_SECONDS = 8.0
_MAX_COMPARED = 512  # of a longer queue, so that choosing from it takes a bounded time

log = logging.getLogger(__name__)


class Limits(Struct, frozen=True):
    """The router's limits on admission, queueing and silent workers."""

    max_streams: int | None  # None leaves it to what the workers offer
    max_queue: int
    queue_seconds: float
    frozen_seconds: float = DEFAULT_FROZEN_SECONDS  # a worker that is silent for longer is lost


class _QueueKey(NamedTuple):
    """The key of a queue: its streams can all run on the same workers."""

    is_new: bool  # resumes and continuations sort first
    model: str
    requires: str | None


@dataclass(eq=False)
class _Stream:
    """A request that is queued, or running on `worker`."""

    request: WorkerRequest
    frontdoor: Peer | None  # None once its front door is gone
    arrived: float
    worker: Worker | None = None
    offer: Offer | None = None  # of that worker
    is_cancelled: bool = False
    had_slot: bool = False  # until just now, so it need not leave slots to other clients

    @property
    def queue(self) -> _QueueKey:
        request = self.request
        has_begun = isinstance(request, Speak) and bool(request.resume or request.after)
        return _QueueKey(not has_begun, request.model, request.requires)


class _Reservation(NamedTuple):
    """A slot held between two requests of one text, so that a new stream cannot interrupt it."""

    frontdoor: Peer
    worker: Worker
    until: float
    request: WorkerRequest
    offer: Offer  # which stays in use, so that the text's next request needs no load


class RouterCore:
    """The queues, workers and streams. Each public method returns the messages to send."""

    def __init__(self, limits: Limits, lineup: Iterable[str] = ()) -> None:
        self._quotas = Quotas()
        self.metrics = Metrics(self._quotas)
        self._limits = limits
        self._frontdoors: set[Peer] = set()
        self._registry = WorkerRegistry(lineup)
        self._published = self._registry.catalog
        self._streams: dict[str, _Stream] = {}
        self._queues: dict[_QueueKey, dict[str, _Stream]] = {}
        self._reserved: dict[str, _Reservation] = {}  # by the last request, oldest first
        self._holdings = fairness.Holdings()  # of slots, taken or reserved
        self._ended: Counter[Reason] = Counter()
        self._last_tick = 0.0
        self._sends: list[Send] = []
        self._reports: defaultdict[Peer, Report] = defaultdict(Report)

    def receive(self, peer: Peer, message: Message, now: float) -> list[Send]:
        match message:
            case Hello():
                self._drop_peer(peer)
                self._add_worker(Worker(peer, message, now), now)
            case Join():
                self._drop_peer(peer)
                self._frontdoors.add(peer)
                self._sends.append((peer, self._published))
                self.metrics.restarted(message.host, "front door", message.restarts)
            case _ if worker := self._registry.workers.get(peer):
                self._from_worker(worker, message, now)
            case _ if peer in self._frontdoors:
                self._from_frontdoor(peer, message, now)
            case _:
                self._sends.append((peer, Stranger()))
        return self._flush()

    def lose(self, peer: Peer, now: float) -> list[Send]:
        """Drop a peer to which a send has failed."""
        was_a_worker = peer in self._registry.workers
        self._drop_peer(peer)
        if was_a_worker:  # others on its host may be gone too, and must not get its streams
            self._sends += [(other, Ping()) for other in self._registry.workers]
        return self._flush()

    def set_lineup(self, lineup: Iterable[str]) -> list[Send]:
        """Take the router's own list of models after a reload."""
        self._registry.fix_lineup(lineup)
        self._publish()
        return self._flush()

    def tick(self, now: float) -> list[Send]:
        """Do the periodic work: drop silent workers, and ping every peer."""
        self._drop_frozen_workers(now)
        self._refuse_for_absent_models(now)
        self._place_waiting(now)
        self._sends += [(peer, Ping()) for peer in (*self._registry.workers, *self._frontdoors)]
        return self.expire(now)

    def expire(self, now: float) -> list[Send]:
        """End overdue reservations and queued requests. Cheap enough to call very often."""
        while (oldest := next(iter(self._reserved), None)) and self._reserved[oldest].until <= now:
            self._release(oldest)
            self._place_waiting(now)
        for queue, streams in list(self._queues.items()):
            timeout = self._limits.queue_seconds
            timeout = timeout if queue.is_new else max(timeout, _RESUME_SECONDS)
            while streams and (first := next(iter(streams.values()))).arrived + timeout <= now:
                self._end(first, Reason.BUSY, f"no worker was free within {timeout:g} s")
        return self._flush()

    def _from_frontdoor(self, frontdoor: Peer, message: Message, now: float) -> None:
        match message:
            case Speak() | Learn() if message.stream not in self._streams:
                self._admit(_Stream(message, frontdoor, now), now)
            case Credit() | StatePart() | Cancel() if (
                stream := self._streams.get(message.stream)
            ) and stream.frontdoor == frontdoor:
                if isinstance(message, Cancel):
                    self._cancel(stream)
                elif stream.worker:
                    self._sends.append((stream.worker.peer, message))
            case Cancel() if (
                held := self._reserved.get(message.stream)
            ) and held.frontdoor == frontdoor:
                self._release(message.stream)
                self._place_waiting(now)
            case Retain():
                self._sends += [(peer, message) for peer in self._registry.workers]
            case Outcome() if self._registry.serves(message.model):
                self.metrics.answered(message)
            case Charge():
                self._sends.append((frontdoor, self._quotas.charge(frontdoor, message, now)))
            case Release():
                self._quotas.release(message)
            case AskStatus():
                self._sends.append((frontdoor, self._status(message.query)))
            case AskMetrics():
                text = self.metrics.render(self._registry, self._queued(), self._capacity())
                self._sends.append((frontdoor, Exposition(message.query, text)))

    def _from_worker(self, worker: Worker, message: Message, now: float) -> None:
        worker.heard_at = now
        match message:
            case Report():
                self._relay(worker, message, now)
            case Ping():
                worker.memory_bytes = message.memory_bytes
                self._note_loads(worker, message, now)
            case Offers():
                self._registry.change_offers(worker, message)
                self._on_new_offers(worker, now)
            case Retire():
                worker.is_retiring = True

    def _note_loads(self, worker: Worker, ping: Ping, now: float) -> None:
        models = worker.models
        if models.is_on_demand and (ping.loaded, ping.failed) != (models.loaded, models.failed):
            self.metrics.loads_changed(models, ping)
            self._registry.note_loads(worker, ping)
            self._refuse_for_absent_models(now)
            self._place_waiting(now)

    def _admit(self, stream: _Stream, now: float) -> None:
        request = stream.request
        if isinstance(request, Speak):
            was_reserved = bool(request.after and self._release(request.after.place))
            stream.had_slot = was_reserved or bool(request.resume and request.resume.was_lost)
        self._streams[request.stream] = stream
        self._queues.setdefault(stream.queue, {})[request.stream] = stream
        self._place_waiting(now)
        if stream.worker or not stream.queue.is_new:
            return
        queues = [streams for queue, streams in self._queues.items() if queue.is_new]
        if request.model in self._registry.gone:
            self._refuse_as_gone(stream)
        elif sum(map(len, queues)) > self._limits.max_queue:
            latest = (each for q in queues for each in islice(reversed(q.values()), _MAX_COMPARED))
            ordered = sorted(latest, key=lambda each: each.arrived, reverse=True)
            refused = self._streams[fairness.to_refuse([each.request for each in ordered]).stream]
            self._end(refused, Reason.BUSY, "every worker is busy and the queue is full")

    def _refuse_for_absent_models(self, now: float) -> None:
        for model in self._registry.note_absences({queue.model for queue in self._queues}, now):
            log.warning("%s has no worker; its requests are refused until one joins", model)
            for queue in [each for each in self._queues if each.is_new and each.model == model]:
                for stream in list(self._queues[queue].values()):
                    self._refuse_as_gone(stream)
        if self._registry.gone != set(self._published.gone):
            self._publish()

    def _refuse_as_gone(self, stream: _Stream) -> None:
        self._end(stream, Reason.BUSY, f"no worker serves {stream.request.model} at present")

    def _cancel(self, stream: _Stream) -> None:
        if stream.worker is None:
            self._end(stream, Reason.CANCELLED)
        else:  # its slot counts as taken until the worker's End
            stream.is_cancelled = True
            self._sends.append((stream.worker.peer, Cancel(stream.request.stream)))

    def _relay(self, worker: Worker, report: Report, now: float) -> None:
        for chunk in report.chunks:
            if onward := self._report_for(worker, chunk.stream):
                onward.chunks.append(chunk)
        for part in report.parts:
            if onward := self._report_for(worker, part.stream):
                onward.parts.append(part)
        for name in report.needs:
            if onward := self._report_for(worker, name):
                onward.needs.append(name)
        for end in report.ends:
            if end.stream in worker.streams:
                self._on_end(self._streams[end.stream], worker, end, now)
        for step in report.steps:
            self.metrics.stepped(step.model or worker.hello.card.name, step)
        for trial in report.trials:
            worker.on_trial = trial
        if report.ends:
            self._place_waiting(now)

    def _on_end(self, stream: _Stream, worker: Worker, end: End, now: float) -> None:
        request, offer = stream.request, stream.offer
        frontdoor = None if stream.is_cancelled else stream.frontdoor
        load_failed = end.reason is Reason.BUSY and offer and offer.key in worker.models.failed
        if load_failed and frontdoor and self._registry.candidates(request.model, request.requires):
            self._unplace(stream, worker)  # it has made no audio, so another worker can start it
            self._queues.setdefault(stream.queue, {})[request.stream] = stream
            return
        self._end(stream, end.reason, end.detail, end.progress)
        if end.progress and frontdoor and offer:
            until = now + _RESERVATION_SECONDS
            self._reserve(end.stream, _Reservation(frontdoor, worker, until, request, offer))

    def _report_for(self, worker: Worker, name: str) -> Report | None:
        """Return the report being built for the stream's front door, if it still has one."""
        if name not in worker.streams:
            self._sends.append((worker.peer, Cancel(name)))
            return None
        frontdoor = self._streams[name].frontdoor
        return self._reports[frontdoor] if frontdoor else None

    def _end(
        self, stream: _Stream, reason: Reason, detail: str = "", progress: Progress | None = None
    ) -> None:
        name, model = stream.request.stream, stream.request.model
        del self._streams[name]
        if stream.worker:
            self._unplace(stream, stream.worker)
        else:
            self._dequeue(stream)
        self._ended[reason] += 1
        if self._registry.serves(model):
            self.metrics.ended(model, reason)
        if stream.frontdoor:
            self._reports[stream.frontdoor].ends.append(End(name, reason, detail, progress))

    def _reserve(self, name: str, reservation: _Reservation) -> None:
        self._release(name)
        self._reserved[name] = reservation
        reservation.worker.kept += 1
        reservation.worker.models.use(reservation.offer)
        self._holdings.add(reservation.request)

    def _release(self, name: str) -> bool:
        if reservation := self._reserved.pop(name, None):
            reservation.worker.kept -= 1
            reservation.worker.models.use(reservation.offer, -1)
            self._holdings.add(reservation.request, -1)
        return reservation is not None

    def _place_waiting(self, now: float) -> None:
        """Fill free slots, in the order of `_rank`. No model blocks another."""
        while self._queues and (free := self._capacity() - self._taken()) > 0:
            pairs = [
                (stream, chosen)
                for queue, candidates in self._candidates_by_queue()
                if (chosen := self._registry.choose(candidates, now, has_begun=not queue.is_new))
                and (stream := self._next_of(queue, free))
            ]
            if not pairs:
                return
            self._place(*min(pairs, key=lambda pair: self._rank(pair[0])), now)

    def _candidates_by_queue(self) -> Iterable[tuple[_QueueKey, Sequence[Candidate]]]:
        queues = sorted(self._queues, key=lambda q: next(iter(self._queues[q].values())).arrived)
        wants = [(self._registry.candidates(q.model, q.requires), q.is_new) for q in queues]
        return zip(queues, placement.making_room(wants), strict=True)

    def _place(self, stream: _Stream, chosen: Candidate, now: float) -> None:
        worker, offer = chosen
        request = _after_waiting(stream.request, now - stream.arrived)
        if worker.models.is_on_demand:
            others = self._registry.candidates(request.model, request.requires)
            if idler := placement.to_preload(others, chosen):
                self._sends.append((idler.worker.peer, Load(idler.offer.key)))
            request = replace(request, requires=offer.card.fingerprint)  # which names the offer
        self._holdings.add(stream.request)
        self._dequeue(stream)
        stream.worker, stream.offer = chosen
        self._registry.place(request.stream, worker)
        worker.models.use(offer)
        self.metrics.placed(request, now - stream.arrived)
        self._sends.append((worker.peer, request))

    def _unplace(self, stream: _Stream, worker: Worker) -> None:
        worker.streams.remove(stream.request.stream)
        if stream.offer:
            worker.models.use(stream.offer, -1)
        self._holdings.add(stream.request, -1)
        stream.worker = stream.offer = None

    def _next_of(self, queue: _QueueKey, free: int) -> _Stream | None:
        streams, holdings = self._queues[queue].values(), self._holdings
        if (first := next(iter(streams))).had_slot:
            return first
        free = min(free, self._registry.free_slots(queue.model, queue.requires))
        if queue.is_new:
            allowed = (each for each in streams if holdings.may_start(each.request, free))
        else:
            slots = min(self._capacity(), self._registry.capacity_for(queue.model, queue.requires))
            allowed = (s for s in streams if s.had_slot or holdings.may_continue(s.request, slots))
        # With room for all that would be compared, ranking them would only stall a large refill.
        compared = 1 if free > _MAX_COMPARED else _MAX_COMPARED
        return min(islice(allowed, compared), key=self._rank, default=None)

    def _rank(self, stream: _Stream) -> tuple[bool, bool, tuple[int, int], float]:
        """Streams that have begun go first, then the client that holds least, then the oldest."""
        held = self._holdings.of(stream.request)
        return not stream.had_slot, stream.queue.is_new, held, stream.arrived

    def _dequeue(self, stream: _Stream) -> None:
        queue = stream.queue
        del self._queues[queue][stream.request.stream]
        if not self._queues[queue]:
            del self._queues[queue]

    def _add_worker(self, worker: Worker, now: float) -> None:
        hello = worker.hello
        if conflict := self._registry.refusal(worker):
            self._sends.append((worker.peer, Refused(conflict)))
            return
        self._registry.add(worker)
        self.metrics.restarted(hello.host, f"worker on CPU {cpu_label(hello.cpus)}", hello.restarts)
        self._on_new_offers(worker, now)

    def _on_new_offers(self, worker: Worker, now: float) -> None:
        for model in worker.models.names:
            self.metrics.add_model(model)
        self._publish()
        self._place_waiting(now)

    def _drop_frozen_workers(self, now: float) -> None:
        limit = self._limits.frozen_seconds
        router_stalled, self._last_tick = now - self._last_tick > limit / 2, now
        for worker in list(self._registry.workers.values()):
            if router_stalled:
                worker.heard_at = now
            elif now - worker.heard_at > limit:
                where = worker.hello.pid, worker.hello.host
                log.warning("worker %d on %r has been silent for %g s", *where, limit)
                self._drop_peer(worker.peer)

    def _drop_peer(self, peer: Peer) -> None:
        for name, reservation in list(self._reserved.items()):
            if peer in (reservation.frontdoor, reservation.worker.peer):
                self._release(name)
        if peer in self._frontdoors:
            self._frontdoors.remove(peer)
            self._quotas.drop(peer)
            for stream in [each for each in self._streams.values() if each.frontdoor == peer]:
                stream.frontdoor = None
                self._cancel(stream)
        elif worker := self._registry.remove(peer):
            for name in list(worker.streams):
                if name == worker.on_trial:
                    why = "a segment of this text keeps killing workers, even when it runs alone"
                    self._end(self._streams[name], Reason.FAILED, why)
                else:
                    self._end(self._streams[name], Reason.LOST, "the worker was lost")
            self._publish()

    def _publish(self) -> None:
        if (catalog := self._registry.catalog) != self._published:
            self._published = catalog
            self._sends += [(frontdoor, catalog) for frontdoor in self._frontdoors]

    def _queued(self) -> int:
        return sum(map(len, self._queues.values()))

    def _taken(self) -> int:
        return len(self._streams) - self._queued() + len(self._reserved)

    def _capacity(self) -> int:
        offered = self._registry.capacity
        return min(self._limits.max_streams or offered, offered)

    def _status(self, query: int) -> Status:
        workers = [worker.status for worker in self._registry.workers.values()]
        workers.sort(key=lambda worker: (worker.host, worker.cpus))
        return Status(query, workers, self._queued(), dict(self._ended))

    def _flush(self) -> list[Send]:
        sends = [*self._sends, *self._reports.items()]
        self._sends.clear()
        self._reports.clear()
        return sends


def _after_waiting(request: WorkerRequest, seconds: float) -> WorkerRequest:
    """Deduct the time in the queue from the audio that the request's listener has buffered."""
    if isinstance(request, Speak) and request.held:
        return replace(request, held=max(0.0, request.held - seconds))
    return request
