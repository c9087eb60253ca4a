"""The router's decisions, with no socket and no clock: a message and a time in, messages out."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mynah_cluster.router.metrics import Metrics, cpu_label
from mynah_cluster.router.registry import Peer, Worker, WorkerRegistry
from mynah_cluster.wire.messages import (
    AskMetrics,
    AskStatus,
    Cancel,
    Credit,
    End,
    Exposition,
    Hello,
    Join,
    Learn,
    Message,
    Outcome,
    Ping,
    Progress,
    Reason,
    Refused,
    Report,
    Retain,
    Retire,
    Speak,
    StatePart,
    Status,
    Stranger,
    WorkerRequest,
    WorkerStatus,
)

Send = tuple[Peer, Message]

DEFAULT_FROZEN_SECONDS = 5.0
_RESUME_SECONDS = 120.0  # its client already has a 200, so a refusal would be an abort
# A front door asks for more once its client has taken the last order's audio, which credit keeps
# to less than this. If it has no more to ask for, it gives the place up.
_KEEP_PLACE_SECONDS = 8.0

log = logging.getLogger(__name__)


class Limits(Struct, frozen=True):
    max_streams: int | None  # None leaves it to what the workers offer
    max_queue: int
    queue_seconds: float
    frozen_seconds: float = DEFAULT_FROZEN_SECONDS  # a worker that is silent for longer is lost


class _Line(NamedTuple):
    """Streams that any of the same workers would do for."""

    is_new: bool  # resumes and continuations sort first
    model: str
    requires: str | None


@dataclass(eq=False)
class _Stream:
    order: WorkerRequest
    door: Peer | None  # None once its front door is gone
    arrived: float
    worker: Worker | None = None
    is_cancelled: bool = False

    @property
    def line(self) -> _Line:
        order = self.order
        has_begun = isinstance(order, Speak) and bool(order.resume or order.after)
        return _Line(not has_begun, order.model, order.requires)


class _Place(NamedTuple):
    """Kept between two orders of one text, or a newcomer would take it in mid-utterance."""

    door: Peer
    worker: Worker
    until: float


class RouterCore:
    def __init__(self, limits: Limits, lineup: Iterable[str] = ()) -> None:
        self.metrics = Metrics()
        self._limits = limits
        self._doors: set[Peer] = set()
        self._roster = WorkerRegistry(lineup)
        self._published = self._roster.catalog
        self._streams: dict[str, _Stream] = {}
        self._lines: dict[_Line, dict[str, _Stream]] = {}
        self._kept: dict[str, _Place] = {}  # by the order that ended, the oldest first
        self._ended: Counter[Reason] = Counter()
        self._last_tick = 0.0
        self._sends: list[Send] = []
        self._reports: defaultdict[Peer, Report] = defaultdict(Report)

    def receive(self, peer: Peer, message: Message, now: float) -> list[Send]:
        match message:
            case Hello():
                self._forget(peer)
                self._add_worker(Worker(peer, message, now), now)
            case Join():
                self._forget(peer)
                self._doors.add(peer)
                self._sends.append((peer, self._published))
                self.metrics.restarted(message.host, "front door", message.restarts)
            case _ if worker := self._roster.workers.get(peer):
                self._from_worker(worker, message, now)
            case _ if peer in self._doors:
                self._from_door(peer, message, now)
            case _:
                self._sends.append((peer, Stranger()))
        return self._flush()

    def lose(self, peer: Peer, now: float) -> list[Send]:
        """A send to this peer failed."""
        was_a_worker = peer in self._roster.workers
        self._forget(peer)
        if was_a_worker:  # its host's others may be gone too, and must not be given its streams
            self._sends += [(other, Ping()) for other in self._roster.workers]
        return self._flush()

    def tick(self, now: float) -> list[Send]:
        self._drop_frozen_workers(now)
        self._place_waiting(now)
        self._sends += [(peer, Ping()) for peer in (*self._roster.workers, *self._doors)]
        return self.expire(now)

    def expire(self, now: float) -> list[Send]:
        """Cheap enough to call far more often than `tick`, so that a deadline is kept closely."""
        while (oldest := next(iter(self._kept), None)) and self._kept[oldest].until <= now:
            self._release(oldest)
            self._place_waiting(now)
        for line, streams in list(self._lines.items()):
            patience = self._limits.queue_seconds
            patience = patience if line.is_new else max(patience, _RESUME_SECONDS)
            while streams and (first := next(iter(streams.values()))).arrived + patience <= now:
                self._end(first, Reason.BUSY, f"no worker was free within {patience:g} s")
        return self._flush()

    def _from_door(self, door: Peer, message: Message, now: float) -> None:
        match message:
            case Speak() | Learn() if message.stream not in self._streams:
                self._admit(_Stream(message, door, now), now)
            case Credit() | StatePart() | Cancel() if (
                stream := self._streams.get(message.stream)
            ) and stream.door == door:
                if isinstance(message, Cancel):
                    self._cancel(stream)
                elif stream.worker:
                    self._sends.append((stream.worker.peer, message))
            case Cancel() if (place := self._kept.get(message.stream)) and place.door == door:
                self._release(message.stream)
                self._place_waiting(now)
            case Retain():
                self._sends += [(peer, message) for peer in self._roster.workers]
            case Outcome() if self._roster.serves(message.model):
                self.metrics.answered(message)
            case AskStatus():
                self._sends.append((door, self._status(message.query)))
            case AskMetrics():
                text = self.metrics.render(self._roster, self._queued(), self._capacity())
                self._sends.append((door, Exposition(message.query, text)))

    def _from_worker(self, worker: Worker, message: Message, now: float) -> None:
        worker.heard_at = now
        match message:
            case Report():
                self._relay(worker, message, now)
            case Ping():
                worker.memory_bytes = message.memory_bytes
            case Retire():
                worker.is_retiring = True

    def _admit(self, stream: _Stream, now: float) -> None:
        if isinstance(stream.order, Speak) and stream.order.after:
            self._release(stream.order.after.place)
        self._streams[stream.order.stream] = stream
        self._lines.setdefault(stream.line, {})[stream.order.stream] = stream
        self._place_waiting(now)
        if stream.worker is None and stream.line.is_new:
            newcomers = sum(len(streams) for line, streams in self._lines.items() if line.is_new)
            if newcomers > self._limits.max_queue:
                self._end(stream, Reason.BUSY, "every worker is busy and the queue is full")

    def _cancel(self, stream: _Stream) -> None:
        if stream.worker is None:
            self._end(stream, Reason.CANCELLED)
        else:  # its slot counts as taken until the worker's End
            stream.is_cancelled = True
            self._sends.append((stream.worker.peer, Cancel(stream.order.stream)))

    def _relay(self, worker: Worker, report: Report, now: float) -> None:
        for chunk in report.chunks:
            if onward := self._onward(worker, chunk.stream):
                onward.chunks.append(chunk)
        for part in report.parts:
            if onward := self._onward(worker, part.stream):
                onward.parts.append(part)
        for name in report.needs:
            if onward := self._onward(worker, name):
                onward.needs.append(name)
        for end in report.ends:
            if end.stream in worker.streams:
                stream = self._streams[end.stream]
                self._end(stream, end.reason, end.detail, end.progress)
                if end.progress and stream.door and not stream.is_cancelled:
                    self._keep(end.stream, _Place(stream.door, worker, now + _KEEP_PLACE_SECONDS))
        for step in report.steps:
            self.metrics.stepped(worker.hello.card.name, step)
        for trial in report.trials:
            worker.on_trial = trial
        if report.ends:
            self._place_waiting(now)

    def _onward(self, worker: Worker, name: str) -> Report | None:
        """The report for the stream's front door, if it still has one."""
        if name not in worker.streams:
            self._sends.append((worker.peer, Cancel(name)))
            return None
        door = self._streams[name].door
        return self._reports[door] if door else None

    def _end(
        self, stream: _Stream, reason: Reason, detail: str = "", progress: Progress | None = None
    ) -> None:
        name, model = stream.order.stream, stream.order.model
        del self._streams[name]
        if stream.worker:
            stream.worker.streams.remove(name)
        else:
            self._leave_line(stream)
        self._ended[reason] += 1
        if self._roster.serves(model):
            self.metrics.ended(model, reason)
        if stream.door:
            self._reports[stream.door].ends.append(End(name, reason, detail, progress))

    def _keep(self, name: str, place: _Place) -> None:
        self._release(name)
        self._kept[name] = place
        place.worker.kept += 1

    def _release(self, name: str) -> None:
        if place := self._kept.pop(name, None):
            place.worker.kept -= 1

    def _place_waiting(self, now: float) -> None:
        """Give free slots to those that have begun, then by arrival. No model blocks another."""
        while self._lines and self._taken() < self._capacity():
            pairs = [
                (next(iter(streams.values())), worker)
                for line, streams in self._lines.items()
                if (worker := self._roster.least_loaded(line.model, line.requires, now))
            ]
            if not pairs:
                return
            stream, worker = min(pairs, key=lambda pair: (pair[0].line.is_new, pair[0].arrived))
            self._leave_line(stream)
            stream.worker = worker
            self._roster.place(stream.order.stream, worker)
            self.metrics.placed(stream.order, now - stream.arrived)
            self._sends.append((worker.peer, _after_waiting(stream.order, now - stream.arrived)))

    def _leave_line(self, stream: _Stream) -> None:
        line = stream.line
        del self._lines[line][stream.order.stream]
        if not self._lines[line]:
            del self._lines[line]

    def _add_worker(self, worker: Worker, now: float) -> None:
        hello = worker.hello
        if conflict := self._roster.conflict(hello.card):
            self._sends.append((worker.peer, Refused(conflict)))
            return
        self._roster.add(worker)
        self.metrics.introduce(hello.card.name)
        self.metrics.restarted(hello.host, f"worker on CPU {cpu_label(hello.cpus)}", hello.restarts)
        self._publish()
        self._place_waiting(now)

    def _drop_frozen_workers(self, now: float) -> None:
        limit = self._limits.frozen_seconds
        were_we_frozen, self._last_tick = now - self._last_tick > limit / 2, now
        for worker in list(self._roster.workers.values()):
            if were_we_frozen:
                worker.heard_at = now
            elif now - worker.heard_at > limit:
                where = worker.hello.pid, worker.hello.host
                log.warning("worker %d on %r has been silent for %g s", *where, limit)
                self._forget(worker.peer)

    def _forget(self, peer: Peer) -> None:
        for name, place in list(self._kept.items()):
            if peer in (place.door, place.worker.peer):
                self._release(name)
        if peer in self._doors:
            self._doors.remove(peer)
            for stream in [each for each in self._streams.values() if each.door == peer]:
                stream.door = None
                self._cancel(stream)
        elif worker := self._roster.remove(peer):
            for name in list(worker.streams):
                if name == worker.on_trial:
                    why = "a segment of this text keeps killing workers, even when it runs alone"
                    self._end(self._streams[name], Reason.FAILED, why)
                else:
                    self._end(self._streams[name], Reason.LOST, "the worker was lost")
            self._publish()

    def _publish(self) -> None:
        if (catalog := self._roster.catalog) != self._published:
            self._published = catalog
            self._sends += [(door, catalog) for door in self._doors]

    def _queued(self) -> int:
        return sum(map(len, self._lines.values()))

    def _taken(self) -> int:
        return len(self._streams) - self._queued() + len(self._kept)

    def _capacity(self) -> int:
        offered = self._roster.capacity
        return min(self._limits.max_streams or offered, offered)

    def _status(self, query: int) -> Status:
        workers = [
            WorkerStatus(
                *(h.pid, h.host, h.cpus, h.card.name, h.slots, len(worker.streams)),
                *(h.card.device, h.card.precision, h.card.perf_options),
            )
            for worker in self._roster.workers.values()
            for h in [worker.hello]
        ]
        workers.sort(key=lambda worker: (worker.host, worker.cpus))
        return Status(query, workers, self._queued(), dict(self._ended))

    def _flush(self) -> list[Send]:
        sends = [*self._sends, *self._reports.items()]
        self._sends.clear()
        self._reports.clear()
        return sends


def _after_waiting(order: WorkerRequest, seconds: float) -> WorkerRequest:
    """A listener goes on listening while its next order is queued."""
    if isinstance(order, Speak) and order.held:
        return replace(order, held=max(0.0, order.held - seconds))
    return order
