"""uvicorn's connection classes, with limits on what a client sends and changes for streaming."""

import asyncio
import sys
import time
from collections.abc import Sized
from contextlib import suppress
from typing import Any, ClassVar, cast

import httptools
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode, Frame

from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor import errors
from mynah_cluster.frontdoor.network import table
from mynah_cluster.frontdoor.network.pacing import PacedTransport
from mynah_cluster.frontdoor.network.token_bucket import TokenBucket

MAX_HEADER_BYTES = 64 << 10  # with the URL
MAX_HEADERS = 128
_PIPELINED_REQUEST_SECONDS = 0.001  # about what a small request costs
# Pings, pongs and tiny fragments cost as much as a message each, and carry next to nothing.
_SMALL_FRAMES_A_SECOND, _SMALL_FRAME_BURST, _SMALL_FRAME_BYTES = 100, 1000, 64


class _PipelineFlow(FlowControl):
    """Flow control that reads nothing while requests are queued behind the current one."""

    def __init__(self, transport: asyncio.Transport, pipeline: Sized) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if not self._pipeline:
            super().resume_reading()


class HttpProtocol(HttpToolsProtocol):
    """An HTTP connection whose headers must be small and arrive in time."""

    header_timeout: ClassVar[float] = 60.0
    _deadline: asyncio.TimerHandle | None = None
    _refusal: RequestError | None = None
    _running: Any = None  # the cycle that is being answered; `cycle` is the last one parsed
    _header_bytes = 0
    _unparsed_bytes = 0  # the parser buffers a header until it ends

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._paced = PacedTransport(transport, self)
        super().connection_made(cast(asyncio.Transport, self._paced))
        self.flow = _PipelineFlow(self.transport, self.pipeline)
        self._table: table.ConnectionTable = self.app_state[table.STATE_KEY]
        self._peer = table.Peer(self.client[0] if self.client else "", transport.abort)
        if self._table.admit(self._peer):
            self._table.set_idle(self._peer, True)
            self._start_timer()
        else:
            self._refuse(RequestError(table.too_many(self._table.limit), code="busy", status=503))
            transport.close()  # at once, since a lingering connection would not be counted

    def data_received(self, data: bytes) -> None:
        # Any byte stops uvicorn's keep-alive timer, even one of a body that was already refused.
        if self.cycle is None or self.cycle.response_complete:
            self._start_timer()
        self._unparsed_bytes += len(data)
        self._slice = data
        super().data_received(data)
        if self._unparsed_bytes > MAX_HEADER_BYTES and not self._refusal:
            self._refuse(_headers_too_large())

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._header_bytes += len(name) + len(value)
        if (
            len(self.url) + self._header_bytes > MAX_HEADER_BYTES
            or len(self.headers) >= MAX_HEADERS
        ):
            self._refusal = _headers_too_large()
            raise self._refusal  # which stops the parser, and leads to `send_400_response`
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        self._unparsed_bytes = 0
        if self._offers_other_protocol():
            return
        self._stop_timer()
        super().on_headers_complete()
        self._paced.expects_input = True
        self._table.set_idle(self._peer, False)
        if self.pipeline:
            self._paced.charge(_PIPELINED_REQUEST_SECONDS)

    def on_body(self, body: bytes) -> None:
        self._unparsed_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._paced.expects_input = False
        if not self._offers_other_protocol():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self.flow.resume_reading()  # the pipeline may be empty now
        self._table.set_idle(self._peer, self._is_idle())

    def handle_websocket_upgrade(self) -> None:
        if self._is_idle():
            self._table.set_idle(self._peer, False)
            self.app_state = {**self.app_state, "peer": self._peer}
            super().handle_websocket_upgrade()
        else:  # its frames would be mixed into an earlier response
            self.transport.abort()

    def send_400_response(self, msg: str) -> None:
        self._refuse(self._refusal or RequestError("this is not valid HTTP", code="invalid_http"))

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        self._table.remove(self._peer)
        self._abandon_request()
        super().connection_lost(exc)

    def _start_asgi_task(self, cycle: Any, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def _offers_other_protocol(self) -> bool:
        """Detect an upgrade that we decline, such as to h2c, which Java's client always offers."""
        has_header = any(name == b"upgrade" for name, _ in self.headers)
        return has_header and self.parser.should_upgrade() and not self._should_upgrade()

    def _unsupported_upgrade_warning(self) -> None:
        """Parse the request again without its offer, after which the parser would skip the body."""
        if self._offers_other_protocol():
            (end_of_headers,) = cast(Exception, sys.exception()).args
            version = self.parser.get_http_version().encode()
            lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
            lines += [b": ".join(header) for header in self.headers if header[0] != b"upgrade"]
            self.parser = httptools.HttpRequestParser(self)
            self.data_received(b"\r\n".join([*lines, b"", self._slice[end_of_headers:]]))

    def _is_idle(self) -> bool:
        return self._running is None or self._running.response_complete

    def _abandon_request(self) -> None:
        if not self._is_idle():
            self._running.disconnected = True
            self._running.message_event.set()

    def _refuse(self, error: RequestError) -> None:
        """Answer with an error, and end the connection."""
        self._refusal = error
        if self.pipeline or (not self._is_idle() and self._running.response_started):
            self.transport.abort()  # the error would be taken for part of an earlier response
            return
        self._abandon_request()
        headers, body = errors.render(error)
        headers |= {"content-length": str(len(body)), "connection": "close"}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.transport.write(STATUS_LINE[error.status] + lines.encode() + b"\r\n" + body)
        self._paced.close_after_reply()

    def _start_timer(self) -> None:
        if self._deadline is None:
            self._deadline = self.loop.call_later(self.header_timeout, self.transport.abort)

    def _stop_timer(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None


class WebSocketProtocol(WebSocketsSansIOProtocol):
    """A WebSocket connection that buffers no output, and stays open during a drain."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # A cancel cannot take back audio that is in the transport's buffer.
        self.transport.set_write_buffer_limits(high=0)
        self._small_frames = TokenBucket(_SMALL_FRAMES_A_SECOND, _SMALL_FRAME_BURST)

    def connection_lost(self, exc: Exception | None) -> None:
        self.app_state[table.STATE_KEY].remove(self.app_state["peer"])
        super().connection_lost(exc)

    def handle_events(self) -> None:
        with suppress(ConnectionAbortedError):
            super().handle_events()

    def handle_cont(self, event: Frame) -> None:
        if not event.fin and len(event.data) < _SMALL_FRAME_BYTES:
            self._count_small_frame()
        super().handle_cont(event)

    def handle_ping(self) -> None:
        self._count_small_frame()
        super().handle_ping()

    def handle_pong(self, event: Frame) -> None:
        self._count_small_frame()
        super().handle_pong(event)

    def shutdown(self) -> None:
        """Leave the closing to the app, which first lets every utterance end."""
        if self.close_sent:
            super().shutdown()

    def _count_small_frame(self) -> None:
        if self._small_frames.take(1, time.monotonic()) and not self.transport.is_closing():
            self.conn.fail(CloseCode.POLICY_VIOLATION, "too many pings, pongs or tiny fragments")
            self.transport.write(b"".join(self.conn.data_to_send()))
            self.close_sent = True
            cast(PacedTransport, self.transport).close_after_reply()
            self.queue.put_nowait({"type": "websocket.disconnect", "code": 1008, "reason": None})
            raise ConnectionAbortedError


def _headers_too_large() -> RequestError:
    message = (
        f"a request may have {MAX_HEADERS} headers, and {MAX_HEADER_BYTES >> 10} KiB with its URL"
    )
    return RequestError(message, code="headers_too_large", status=431)
