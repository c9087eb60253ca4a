"""The router's decisions, with no socket and no clock: a message and a time in, messages out."""

from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass, field

from msgspec import Struct

from mynah_cluster.catalog import ModelCard
from mynah_cluster.wire.messages import (
    AskStatus,
    Cancel,
    Catalog,
    Credit,
    End,
    Hello,
    Join,
    Learn,
    Message,
    Order,
    Ping,
    Reason,
    Report,
    Retain,
    Speak,
    StatePart,
    Status,
    Stranger,
    WorkerStatus,
)

Peer = bytes
Send = tuple[Peer, Message]


class Limits(Struct, frozen=True):
    max_streams: int | None  # None admits a stream to every slot
    max_queue: int
    queue_seconds: float


@dataclass(eq=False)
class _Worker:
    peer: Peer
    hello: Hello
    streams: set[str] = field(default_factory=set)
    last_placement: int = 0


@dataclass(eq=False)
class _Stream:
    order: Order
    door: Peer | None  # None once its front door is gone
    deadline: float
    worker: _Worker | None = None
    # Until its first audio a stream can move to another worker unnoticed. It does so only once,
    # in case it is what killed the first.
    may_move: bool = True


class RouterCore:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._doors: set[Peer] = set()
        self._workers: dict[Peer, _Worker] = {}
        # Cards outlive their workers, so that requests wait for a restart.
        self._cards: dict[str, ModelCard | None] = {}
        self._streams: dict[str, _Stream] = {}
        self._queues: defaultdict[str, OrderedDict[str, _Stream]] = defaultdict(OrderedDict)
        self._placements = 0
        self._ended: Counter[Reason] = Counter()
        self._sends: list[Send] = []
        self._reports: defaultdict[Peer, Report] = defaultdict(Report)

    def receive(self, peer: Peer, message: Message, now: float) -> list[Send]:
        match message:
            case Hello():
                self._forget(peer, now)
                self._add_worker(peer, message)
            case Join():
                self._forget(peer, now)
                self._doors.add(peer)
                self._sends.append((peer, self._catalog()))
            case _ if peer in self._workers:
                if isinstance(message, Report):
                    self._relay(self._workers[peer], message)
            case _ if peer in self._doors:
                self._from_door(peer, message, now)
            case _:
                self._sends.append((peer, Stranger()))
        return self._flush()

    def lose(self, peer: Peer, now: float) -> list[Send]:
        """A send to this peer failed."""
        self._forget(peer, now)
        return self._flush()

    def tick(self, now: float) -> list[Send]:
        late = [s for queue in self._queues.values() for s in queue.values() if s.deadline <= now]
        for stream in late:
            waited = self._limits.queue_seconds
            self._end(stream, Reason.BUSY, f"no worker was free within {waited:g} s")
        self._sends += [(peer, Ping()) for peer in (*self._workers, *self._doors)]
        return self._flush()

    def _from_door(self, door: Peer, message: Message, now: float) -> None:
        match message:
            case Speak() | Learn() if message.stream not in self._streams:
                self._admit(_Stream(message, door, now + self._limits.queue_seconds))
            case Credit() | StatePart() | Cancel() if (
                stream := self._streams.get(message.stream)
            ) and stream.door == door:
                if isinstance(message, Cancel):
                    self._cancel(stream)
                elif stream.worker:
                    self._sends.append((stream.worker.peer, message))
            case Retain():
                self._sends += [(peer, message) for peer in self._workers]
            case AskStatus():
                self._sends.append((door, self._status(message.query)))

    def _admit(self, stream: _Stream) -> None:
        order = stream.order
        self._streams[order.stream] = stream
        if order.model not in self._cards:
            self._end(stream, Reason.BUSY, "no worker has offered this model")
            return
        self._queues[order.model][order.stream] = stream
        self._place_waiting()
        if stream.worker is None and self._queued() > self._limits.max_queue:
            self._end(stream, Reason.BUSY, "every worker is busy and the queue is full")

    def _cancel(self, stream: _Stream) -> None:
        if stream.worker is None:
            self._end(stream, Reason.CANCELLED)
        else:  # its slot counts as taken until the worker's End
            stream.may_move = False
            self._sends.append((stream.worker.peer, Cancel(stream.order.stream)))

    def _relay(self, worker: _Worker, report: Report) -> None:
        for chunk in report.chunks:
            if onward := self._onward(worker, chunk.stream):
                onward.chunks.append(chunk)
        for part in report.parts:
            if onward := self._onward(worker, part.stream):
                onward.parts.append(part)
        for name in report.needs:
            if onward := self._onward(worker, name, has_begun=False):
                onward.needs.append(name)
        for end in report.ends:
            if end.stream in worker.streams:
                self._end(self._streams[end.stream], end.reason, end.detail)
        if report.ends:
            self._place_waiting()

    def _onward(self, worker: _Worker, name: str, has_begun: bool = True) -> Report | None:
        """The report for the stream's front door, if it still has one."""
        if name not in worker.streams:
            self._sends.append((worker.peer, Cancel(name)))
            return None
        stream = self._streams[name]
        if has_begun:
            stream.may_move = False
        return self._reports[stream.door] if stream.door else None

    def _end(self, stream: _Stream, reason: Reason, detail: str = "") -> None:
        name = stream.order.stream
        del self._streams[name]
        if stream.worker:
            stream.worker.streams.remove(name)
        elif stream.order.model in self._queues:
            del self._queues[stream.order.model][name]
        self._ended[reason] += 1
        if stream.door:
            self._reports[stream.door].ends.append(End(name, reason, detail))

    def _place_waiting(self) -> None:
        """Give free slots to the streams that have waited longest. No model blocks another."""
        most = self._limits.max_streams
        while most is None or len(self._streams) - self._queued() < most:
            pairs = [
                (next(iter(queue.values())), worker)
                for model, queue in self._queues.items()
                if queue and (worker := self._least_loaded(model))
            ]
            if not pairs:
                return
            stream, worker = min(pairs, key=lambda pair: pair[0].deadline)
            del self._queues[stream.order.model][stream.order.stream]
            stream.worker = worker
            worker.streams.add(stream.order.stream)
            worker.last_placement = self._placements = self._placements + 1
            self._sends.append((worker.peer, stream.order))

    def _least_loaded(self, model: str) -> _Worker | None:
        free = (
            worker
            for worker in self._workers.values()
            if worker.hello.card.name == model and len(worker.streams) < worker.hello.slots
        )
        return min(
            free, key=lambda w: (len(w.streams) / w.hello.slots, w.last_placement), default=None
        )

    def _add_worker(self, peer: Peer, hello: Hello) -> None:
        before = self._catalog()
        self._workers[peer] = _Worker(peer, hello)
        for model in hello.lineup:
            self._cards.setdefault(model, None)
        self._cards[hello.card.name] = hello.card
        if (catalog := self._catalog()) != before:
            self._sends += [(door, catalog) for door in self._doors]
        self._place_waiting()

    def _forget(self, peer: Peer, now: float) -> None:
        if peer in self._doors:
            self._doors.remove(peer)
            for stream in [each for each in self._streams.values() if each.door == peer]:
                stream.door = None
                self._cancel(stream)
        elif worker := self._workers.pop(peer, None):
            for stream in [self._streams[name] for name in worker.streams]:
                if stream.may_move:
                    self._requeue(stream, now)
                else:
                    self._end(stream, Reason.LOST, "the worker was lost")
            self._place_waiting()

    def _requeue(self, stream: _Stream, now: float) -> None:
        stream.worker, stream.may_move = None, False
        stream.deadline = now + self._limits.queue_seconds
        queue = self._queues[stream.order.model]
        queue[stream.order.stream] = stream
        queue.move_to_end(stream.order.stream, last=False)

    def _queued(self) -> int:
        return sum(map(len, self._queues.values()))

    def _catalog(self) -> Catalog:
        return Catalog(
            tuple(card for card in self._cards.values() if card),
            starting=tuple(model for model, card in self._cards.items() if not card),
        )

    def _status(self, query: int) -> Status:
        workers = [
            WorkerStatus(h.pid, h.host, h.cpus, h.card.name, h.slots, len(worker.streams))
            for worker in self._workers.values()
            for h in [worker.hello]
        ]
        workers.sort(key=lambda worker: (worker.host, worker.cpus))
        return Status(query, workers, self._queued(), dict(self._ended))

    def _flush(self) -> list[Send]:
        sends = [*self._sends, *self._reports.items()]
        self._sends.clear()
        self._reports.clear()
        return sends
