"""The front door's side of the wire: many streams over one link, on the event loop."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import closing
from itertools import count
from typing import TypeVar

from mynah_cluster.synthesis.stream import StateSource, Stream
from mynah_cluster.wire.keys import Endpoint
from mynah_cluster.wire.messages import (
    AskMetrics,
    AskStatus,
    Catalog,
    End,
    Exposition,
    Join,
    Message,
    Reason,
    Refused,
    Report,
    Status,
    Stranger,
    WorkerRequest,
)
from mynah_cluster.wire.sockets import PING_SECONDS, Link

_ANSWER_SECONDS = 2.0
# A new router hears from its workers within this, and until then it knows fewer models than we do.
_REJOIN_SECONDS = 5.0

Answer = TypeVar("Answer", Status, Exposition)

log = logging.getLogger(__name__)


class RouterClient:
    """Falcon middleware too: the link opens at start-up, after gunicorn has forked."""

    def __init__(self, endpoint: Endpoint, introduction: Join) -> None:
        self.catalog = Catalog()
        self.streams: dict[str, Stream] = {}
        self._endpoint, self._introduction = endpoint, introduction
        self._queries: dict[int, asyncio.Future[Status | Exposition]] = {}
        self._query_numbers = count()
        self._adoption: asyncio.TimerHandle | None = None
        self._refusal = ""

    async def process_startup(self, scope: object, event: object) -> None:
        self._loop = asyncio.get_running_loop()
        self._link = Link(self._endpoint, self._introduction)
        self._loop.add_reader(self._link.fileno(), self._receive)
        self._keep_alive()

    def open(self, order: WorkerRequest, state: StateSource | None = None) -> closing[Stream]:
        return closing(Stream(order, self, state))

    async def status(self) -> Status | None:
        """None if the router does not answer."""
        return await self._ask(AskStatus, Status)

    async def metrics(self) -> Exposition | None:
        return await self._ask(AskMetrics, Exposition)

    def send(self, message: Message) -> bool:
        self._loop.call_soon(self._receive)  # a send can swallow the edge that signals a reply
        return self._link.send(message)

    async def _ask(self, question: Callable[[int], Message], kind: type[Answer]) -> Answer | None:
        query = next(self._query_numbers)
        future = self._queries[query] = self._loop.create_future()
        try:
            if not self.send(question(query)):
                return None
            answer = await asyncio.wait_for(future, _ANSWER_SECONDS)
            return answer if isinstance(answer, kind) else None
        except TimeoutError:
            return None
        finally:
            del self._queries[query]

    def _keep_alive(self) -> None:
        self._loop.call_later(PING_SECONDS, self._keep_alive)
        self._receive()
        self._link.keep_alive()
        self._receive()

    def _receive(self) -> None:
        for message in self._link.receive():
            match message:
                case Report():
                    self._deliver(message)
                case Catalog():
                    self._consider(message)
                case Status() | Exposition() if (
                    future := self._queries.get(message.query)
                ) and not future.done():
                    future.set_result(message)
                case Stranger():
                    for stream in list(self.streams.values()):
                        stream.on_router_lost()
                case Refused():
                    self._refused(message.why)
        if self._link.wait(0):
            self._loop.call_soon(self._receive)

    def _refused(self, why: str) -> None:
        if why != self._refusal:
            self._refusal = why
            log.error("%s", why)
        for name, stream in list(self.streams.items()):
            stream.on_end(End(name, Reason.BUSY, "the router refuses this front door"))

    def _consider(self, catalog: Catalog) -> None:
        if self._adoption:
            self._adoption.cancel()
        if {card.name for card in self.catalog.cards} <= {card.name for card in catalog.cards}:
            self.catalog = catalog
        elif catalog.cards:
            self._adoption = self._loop.call_later(
                _REJOIN_SECONDS, setattr, self, "catalog", catalog
            )

    def _deliver(self, report: Report) -> None:
        for chunk in report.chunks:
            if stream := self.streams.get(chunk.stream):
                stream.on_chunk(chunk)
        for part in report.parts:
            if stream := self.streams.get(part.stream):
                stream.on_part(part)
        for name in report.needs:
            if stream := self.streams.get(name):
                stream.on_need()
        for end in report.ends:
            if stream := self.streams.get(end.stream):
                stream.on_end(end)
