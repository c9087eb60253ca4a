"""Wyoming's TCP server and transport, on a port of its own. It has no authentication."""

import asyncio
import os
import socket
from contextlib import closing, suppress
from typing import cast

from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event

from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.middleware.limits import MAX_BODY_BYTES
from mynah_cluster.frontdoor.network import table
from mynah_cluster.frontdoor.realtime.connection import CloseReason, Connection
from mynah_cluster.frontdoor.realtime.wyoming import Wyoming
from mynah_cluster.frontdoor.shutdown import DRAIN_SECONDS, ShutdownEvent
from mynah_cluster.synthesis.service import SpeechService

MAX_CONNECTIONS = 256  # apart from HTTP's, since these need no key
_LINGER_SECONDS = 2.0


class WyomingServer:
    """Accept on an inherited socket. As Falcon middleware, it starts in each gunicorn worker."""

    def __init__(self, service: SpeechService, shutdown: ShutdownEvent, listener_fd: int) -> None:
        self._service = service
        self._shutdown = shutdown
        self._listener_fd = listener_fd
        self._connections: set[asyncio.Task[None]] = set()
        self._table = table.ConnectionTable(MAX_CONNECTIONS)

    async def process_startup(self, scope: object, event: object) -> None:
        server = await asyncio.get_running_loop().create_server(
            lambda: asyncio.StreamReaderProtocol(_BoundedReader(MAX_BODY_BYTES), self._accept),
            sock=socket.socket(fileno=os.dup(self._listener_fd)),
            backlog=2048,
        )
        self._draining = asyncio.create_task(self._drain_at_shutdown(server))

    async def process_shutdown(self, scope: object, event: object) -> None:
        if self._shutdown.is_set():
            await self._draining

    async def _drain_at_shutdown(self, server: asyncio.Server) -> None:
        """Drain while HTTP does, since `process_shutdown` comes only after that."""
        await self._shutdown.wait()
        server.close()
        if self._connections:
            await asyncio.wait(self._connections, timeout=DRAIN_SECONDS)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(cast(_BoundedReader, reader), writer))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def _serve(self, reader: "_BoundedReader", writer: asyncio.StreamWriter) -> None:
        transport, timeout = _Socket(reader, writer), self._service.policy.client_timeout
        connection = Connection(self._service, self._shutdown, transport, idle_seconds=timeout)
        peer = table.Peer(transport.address, writer.transport.abort)
        with closing(writer), suppress(OSError):  # which includes TimeoutError
            if not self._table.admit(peer):
                await connection.send(Error(table.too_many(MAX_CONNECTIONS), "busy"))
                return
            try:
                await connection.serve(Wyoming(connection).handle)
            except RequestError as error:
                await connection.send(Error(str(error), error.code))
                await transport.linger()
            finally:
                self._table.remove(peer)


class _BoundedReader(asyncio.StreamReader):
    """A reader that refuses a large read. The `wyoming` package reads any declared length."""

    received_bytes = 0

    def feed_data(self, data: bytes) -> None:  # type: ignore[override]
        self.received_bytes += len(data)
        super().feed_data(data)

    async def readexactly(self, n: int) -> bytes:
        if n > MAX_BODY_BYTES:
            message = f"the event is larger than the limit of {MAX_BODY_BYTES >> 20} MiB"
            raise RequestError(message, code="body_too_large")
        return await super().readexactly(n)


class _Socket:
    """A TCP connection, as a transport of Wyoming events."""

    def __init__(self, reader: _BoundedReader, writer: asyncio.StreamWriter) -> None:
        self.address, self.received_bytes = (writer.get_extra_info("peername") or [""])[0], 0
        self._reader, self._writer = reader, writer

    async def receive(self) -> Event:
        try:
            event = await async_read_event(self._reader)
        except asyncio.IncompleteReadError:
            raise ConnectionResetError from None
        except (AttributeError, KeyError, RecursionError, TypeError):
            event = None
        self.received_bytes = self._reader.received_bytes
        if event and isinstance(event.type, str) and isinstance(event.data, dict):
            return event
        if self._reader.at_eof():
            raise ConnectionResetError
        message = "an event must start with a line of JSON that has a type, within 1 MiB"
        raise RequestError(message, code="invalid_json")

    async def send(self, message: Eventable) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        await async_write_event(message.event(), self._writer)

    async def close(self, reason: CloseReason) -> None:
        """Do nothing: Wyoming has no closing event."""

    async def linger(self) -> None:
        """Discard input for a while. Closing on unread data resets, and loses the last event."""
        self._writer.write_eof()
        async with asyncio.timeout(_LINGER_SECONDS):
            while await self._reader.read(MAX_BODY_BYTES):
                pass
