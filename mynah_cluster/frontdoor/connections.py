"""Where uvicorn's handling of a connection does not suit speech."""

import asyncio
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol


class HttpProtocol(HttpToolsProtocol):
    """Closes a connection that has no request under way, and does not complete one in time."""

    patience_seconds: ClassVar[float] = 60.0
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_the_clock()

    def data_received(self, data: bytes) -> None:
        # Any byte stops uvicorn's keep-alive timer, even one of a body that was already refused.
        if self.cycle is None or self.cycle.response_complete:
            self._start_the_clock()
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._stop_the_clock()
        super().on_headers_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_the_clock()
        super().connection_lost(exc)

    def _start_the_clock(self) -> None:
        if self._deadline is None:
            self._deadline = self.loop.call_later(self.patience_seconds, self.transport.abort)

    def _stop_the_clock(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None


class WebSocketProtocol(WebSocketsSansIOProtocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        # What waits in the transport's buffer is past the reach of a cancel.
        self.transport.set_write_buffer_limits(high=0)

    def shutdown(self) -> None:
        """uvicorn would cut every utterance. The app closes the socket once they have ended."""
        if self.close_sent:
            super().shutdown()
