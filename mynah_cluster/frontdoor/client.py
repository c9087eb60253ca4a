"""The front door's link to the router, which carries all of a process's streams."""

import asyncio
import logging
from collections.abc import Callable
from itertools import count
from typing import TypeVar

from msgspec.structs import replace

from mynah_cluster.frontdoor.leases import Leases
from mynah_cluster.synthesis.stream import RouterLink, Stream, deliver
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
    Verdict,
)
from mynah_cluster.wire.sockets import PING_SECONDS, Link

_ANSWER_SECONDS = 2.0
# A restarted router lacks some models until its workers rejoin, so a smaller catalog waits.
_REJOIN_SECONDS = 5.0
_WITHDRAWN_SECONDS = 2.0  # for which aliases may still lead to a model that a reload took out

Answer = TypeVar("Answer", Status, Exposition)

log = logging.getLogger(__name__)


class RouterClient(RouterLink):
    """A ZeroMQ link on the event loop. As Falcon middleware, it opens after gunicorn has forked."""

    def __init__(self, endpoint: Endpoint, join: Join) -> None:
        self.catalog = Catalog()
        self.streams: dict[str, Stream] = {}
        self.leases = Leases(self.send)
        self._endpoint, self._join = endpoint, join
        self._queries: dict[int, asyncio.Future[Status | Exposition]] = {}
        self._query_numbers = count()
        self._pending_catalog: asyncio.TimerHandle | None = None
        self._refusal = ""

    async def process_startup(self, scope: object, event: object) -> None:
        self._loop = asyncio.get_running_loop()
        self._link = Link(self._endpoint, self._join)
        self._loop.add_reader(self._link.fileno(), self._receive)
        self._keep_alive()

    async def status(self) -> Status | None:
        """Ask for the workers' status. Returns None if the router does not answer."""
        return await self._ask(AskStatus, Status)

    async def metrics(self) -> Exposition | None:
        return await self._ask(AskMetrics, Exposition)

    def send(self, message: Message) -> bool:
        self._loop.call_soon(self._receive)  # a send can consume the socket's read event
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
                    deliver(message, self.streams)
                case Catalog():
                    self._update_catalog(message)
                    self.leases.renew()  # a catalog is also the answer to joining again
                case Verdict():
                    self.leases.on_verdict(message)
                case Status() | Exposition() if (
                    future := self._queries.get(message.query)
                ) and not future.done():
                    future.set_result(message)
                case Stranger():
                    for stream in list(self.streams.values()):
                        stream.on_router_lost()
                case Refused():
                    self._on_refused(message.why)
        if self._link.wait(0):
            self._loop.call_soon(self._receive)

    def _on_refused(self, why: str) -> None:
        if why != self._refusal:
            self._refusal = why
            log.error("%s", why)
        for name, stream in list(self.streams.items()):
            stream.on_end(End(name, Reason.BUSY, "the router refuses this front door"))

    def _update_catalog(self, catalog: Catalog) -> None:
        if self._pending_catalog:
            self._pending_catalog.cancel()
        names = {card.name for card in catalog.cards}
        if not (missing := [card for card in self.catalog.cards if card.name not in names]):
            self.catalog = catalog
            return
        if all(card.name in catalog.withdrawn for card in missing):
            delay, meanwhile = (
                _WITHDRAWN_SECONDS,
                replace(catalog, cards=(*catalog.cards, *missing)),
            )
        else:
            delay, meanwhile = _REJOIN_SECONDS, replace(self.catalog, gone=catalog.gone)
        self.catalog = meanwhile
        if catalog.cards:
            self._pending_catalog = self._loop.call_later(delay, setattr, self, "catalog", catalog)
