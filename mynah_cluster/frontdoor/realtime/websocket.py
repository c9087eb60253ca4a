"""The WebSocket transport, and the dialect that each WebSocket path speaks."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Protocol, runtime_checkable

import msgspec
from falcon.asgi import Request, Response

from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.frontdoor import asgi, errors
from mynah_cluster.frontdoor.asgi import App, Event, Receive, Send, client_address
from mynah_cluster.frontdoor.leases import Lease
from mynah_cluster.frontdoor.middleware.access import KEY, NEW_LEASE
from mynah_cluster.frontdoor.middleware.tracing import LOG_FIELDS
from mynah_cluster.frontdoor.realtime import cartesia
from mynah_cluster.frontdoor.realtime.connection import CloseReason, Connection
from mynah_cluster.frontdoor.realtime.elevenlabs import dialects as elevenlabs
from mynah_cluster.frontdoor.realtime.openai import dialect as openai
from mynah_cluster.frontdoor.shutdown import ShutdownEvent
from mynah_cluster.synthesis.request_log import LogFields
from mynah_cluster.synthesis.service import SpeechService


class Dialect(Protocol):
    """A protocol's state for one connection. Its docstring is its summary in OpenAPI."""

    async def handle(self, message: bytes) -> None: ...


@runtime_checkable
class ReadsUrl(Protocol):
    """A dialect that has settings in its URL."""

    async def accept(self, parameters: Mapping[str, str]) -> Mapping[str, str]:
        """Take the parameters of the path and the query, and return the handshake's headers.

        A RequestError refuses the handshake.
        """


# A path may have parameters, as a Falcon route does.
DIALECTS: dict[str, Callable[[Connection[bytes, object], LogFields], Dialect]] = {
    elevenlabs.SINGLE_PATH: elevenlabs.StreamInput,
    elevenlabs.MULTI_PATH: elevenlabs.MultiStreamInput,
    cartesia.PATH: cartesia.Cartesia,
    openai.PATH: openai.Realtime,
}

_IDLE_TIMEOUTS = 10  # a connection with no context may be silent for this many client timeouts
_CLOSE_CODES: dict[CloseReason, int] = {"idle": 1000, "done": 1000, "the server is stopping": 1012}
_REFUSED, _FAILED = 1008, 1011
_MAX_REASON_BYTES = 123


class WebSockets:
    """ASGI middleware that serves WebSockets. Falcon's can refuse one only with a bare 403."""

    def __init__(self, app: App, service: SpeechService, shutdown: ShutdownEvent) -> None:
        self._app = app
        self._service = service
        self._shutdown = shutdown

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] != "websocket":
            await self._app(scope, receive, send)
            return
        idle = _IDLE_TIMEOUTS * self._service.policy.client_timeout
        socket = _Socket(receive, send, client_address(scope))
        new_lease = partial(self._new_lease, scope)
        connection = Connection(self._service, self._shutdown, socket, idle, new_lease)
        try:
            path, parameters = _route(scope)
            log_fields = {"request_id": scope[LOG_FIELDS]["request_id"], "path": path}
            dialect = DIALECTS[path](connection, log_fields)
            headers = await dialect.accept(parameters) if isinstance(dialect, ReadsUrl) else {}
        except RequestError as error:
            await errors.refuse(scope, send, error)
            return
        await receive()
        await send({"type": "websocket.accept", "headers": asgi.header_pairs(headers)})
        try:
            await connection.serve(dialect.handle)
        except RequestError as error:
            await socket.fail(error)

    def _new_lease(self, scope: Event) -> Lease:
        """Look the key up for each context, since a connection may outlive a change of keys."""
        if (grant := self._service.policy.access.grant_of(scope[KEY])) is None:
            message = "the API key is no longer valid; connect again with another"
            raise RequestError(message, code="invalid_api_key", status=401)
        lease: Lease = scope[NEW_LEASE](grant=grant)
        return lease


def _route(scope: Event) -> tuple[str, dict[str, str]]:
    """Find a WebSocket's path in DIALECTS. Return that, and the URL's parameters."""
    for path in DIALECTS:
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", path)
        if found := re.fullmatch(pattern, scope["path"].rstrip("/")):
            return path, asgi.query_of(scope) | found.groupdict()
    message = (
        f"no WebSocket at {quoted(scope['path'])}; there is one at {' and at '.join(DIALECTS)}"
    )
    raise RequestError(message, code="not_found", status=404)


class UpgradeRequired:
    """A WebSocket's path in plain HTTP, as it arrives through a proxy that drops the upgrade."""

    async def on_get(self, req: Request, resp: Response, **parameters: str) -> None:
        resp.set_header("Upgrade", "websocket")
        message = f"{req.path} is a WebSocket; a proxy must pass the Upgrade header on"
        raise RequestError(message, code="upgrade_required", status=426)


class _Socket:
    """An accepted ASGI WebSocket, as a transport that receives bytes and sends JSON."""

    def __init__(self, receive: Receive, send: Send, address: str) -> None:
        self.address, self.received_bytes = address, 0
        self._receive, self._send = receive, send

    async def receive(self) -> bytes:
        event = await self._receive()
        if event["type"] == "websocket.disconnect":
            raise ConnectionResetError
        message: bytes = event.get("bytes") or event.get("text", "").encode()
        self.received_bytes += len(message)
        return message

    async def send(self, message: object) -> None:
        await self._emit({"type": "websocket.send", "text": msgspec.json.encode(message).decode()})

    async def close(self, reason: CloseReason) -> None:
        await self._emit(
            {"type": "websocket.close", "code": _CLOSE_CODES[reason], "reason": reason}
        )

    async def fail(self, error: RequestError) -> None:
        """Close the connection because of an error, with as much of its message as fits."""
        code = _REFUSED if error.status < 500 else _FAILED
        reason = str(error).encode()[:_MAX_REASON_BYTES].decode(errors="ignore")
        with suppress(OSError):
            await self._emit({"type": "websocket.close", "code": code, "reason": reason})

    async def _emit(self, event: Event) -> None:
        try:
            await self._send(event)
        except (OSError, RuntimeError) as error:  # ASGI's errors for a closed socket
            raise ConnectionResetError from error
