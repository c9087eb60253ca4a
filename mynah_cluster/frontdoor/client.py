"""The front door's side of the wire: many streams over one link, on the event loop."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from itertools import count

from mynah_cluster.errors import RequestError
from mynah_cluster.wire.messages import (
    AskStatus,
    Cancel,
    Catalog,
    Credit,
    End,
    Join,
    Message,
    Order,
    Reason,
    Report,
    Status,
    Stranger,
    state_parts,
)
from mynah_cluster.wire.sockets import PING_SECONDS, Link

_STATUS_SECONDS = 2.0
_CREDIT_GRAIN_SECONDS = 1.0  # credit goes back in lumps, to keep messages few
_STATUSES = {Reason.FAILED: 500, Reason.REFUSED: 400}  # the others are worth a retry

StateSource = Callable[[], Awaitable[bytes]]


class Stream:
    def __init__(self, name: str, router: "RouterClient", state: StateSource | None = None) -> None:
        """`state` gives the state of the stream's cloned voice, should its worker ask."""
        self.name = name
        self.frames = 0  # of the voice that a Learn is delivering
        self.end: End | None = None
        self._router = router
        self._chunks: deque[bytes] = deque()
        self._changed = asyncio.Event()
        self._owed = 0.0
        self._state = state
        self._state_is_needed = False

    async def read(self) -> bytes:
        """All the bytes that have arrived, or b"" at a normal end. Any other end raises."""
        while not self._chunks and self.end is None:
            if self._state_is_needed and self._state:
                self._state_is_needed = False
                for part in state_parts(self.name, await self._state()):
                    self._router.send(part)
            else:
                self._changed.clear()
                await self._changed.wait()
        if not self._chunks and self.end and not self.end.reason.is_complete:
            status = _STATUSES.get(self.end.reason, 503)
            raise RequestError(self.end.detail, code=self.end.reason.value, status=status)
        pcm = b"".join(self._chunks)
        self._chunks.clear()
        return pcm

    def taken(self, seconds: float) -> None:
        """This much audio has left our hands, so the worker may make as much again."""
        self._owed += seconds
        if self._owed >= _CREDIT_GRAIN_SECONDS and self.end is None:
            self._router.send(Credit(self.name, self._owed))
            self._owed = 0.0

    def need_state(self) -> None:
        self._state_is_needed = True
        self._changed.set()

    def deliver(self, item: bytes | End) -> None:
        if isinstance(item, End):
            self.end = self.end or item
        elif self.end is None:
            self._chunks.append(item)
        self._changed.set()


class RouterClient:
    """Falcon middleware too: the link opens at start-up, after gunicorn has forked."""

    def __init__(self, address: str) -> None:
        self.catalog = Catalog()
        self._address = address
        self._streams: dict[str, Stream] = {}
        self._queries: dict[int, asyncio.Future[Status]] = {}
        self._query_numbers = count()

    async def process_startup(self, scope: object, event: object) -> None:
        self._loop = asyncio.get_running_loop()
        self._link = Link(self._address, Join())
        self._loop.add_reader(self._link.fileno(), self._receive)
        self._keep_alive()

    @contextmanager
    def open(self, order: Order, state: StateSource | None = None) -> Iterator[Stream]:
        stream = self._streams[order.stream] = Stream(order.stream, self, state)
        try:
            if not self.send(order):
                stream.deliver(End(stream.name, Reason.LOST, "the router cannot be reached"))
            yield stream
        finally:
            del self._streams[stream.name]
            if stream.end is None:
                self.send(Cancel(stream.name))

    async def status(self) -> Status | None:
        """None if the router does not answer."""
        query = next(self._query_numbers)
        answer = self._queries[query] = asyncio.Future[Status]()
        try:
            if not self.send(AskStatus(query)):
                return None
            return await asyncio.wait_for(answer, _STATUS_SECONDS)
        except TimeoutError:
            return None
        finally:
            del self._queries[query]

    def send(self, message: Message) -> bool:
        self._loop.call_soon(self._receive)  # a send can swallow the edge that signals a reply
        return self._link.send(message)

    def _keep_alive(self) -> None:
        self._receive()
        self._link.keep_alive()
        self._receive()
        self._loop.call_later(PING_SECONDS, self._keep_alive)

    def _receive(self) -> None:
        for message in self._link.receive():
            match message:
                case Report():
                    self._deliver(message)
                case Catalog():
                    self.catalog = message
                case Status() if (answer := self._queries.get(message.query)) and not answer.done():
                    answer.set_result(message)
                case Stranger():
                    for stream in self._streams.values():
                        stream.deliver(End(stream.name, Reason.LOST, "the router was lost"))
        if self._link.wait(0):
            self._loop.call_soon(self._receive)

    def _deliver(self, report: Report) -> None:
        for chunk in report.chunks:
            if stream := self._streams.get(chunk.stream):
                stream.deliver(chunk.pcm)
        for part in report.parts:
            if stream := self._streams.get(part.stream):
                stream.frames = part.frames
                stream.deliver(part.data)
        for name in report.needs:
            if stream := self._streams.get(name):
                stream.need_state()
        for end in report.ends:
            if stream := self._streams.get(end.stream):
                stream.deliver(end)
