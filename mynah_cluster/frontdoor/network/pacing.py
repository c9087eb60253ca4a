"""Keep one connection's input from taking the event loop."""

import asyncio
import time
from typing import Any

from mynah_cluster.frontdoor.network.token_bucket import TokenBucket

SLICE_BYTES = 4096
_MAX_UNREAD_BYTES = 64 << 10  # up to here the socket is still read, so that a hang-up is seen
_TURN_SECONDS = 0.002
_CPU_SHARE, _CPU_BURST_SECONDS = 0.05, 0.25
_LINGER_SECONDS = 2.0


class PacedTransport(asyncio.Protocol):
    """Stands between a transport and its protocol, and is to each what the other was.

    The protocol gets its input in slices, and none while it has paused reading. Parsing may take
    one short turn of the loop at a time, and a small share of the CPU in the long run.
    """

    def __init__(self, transport: asyncio.Transport, protocol: asyncio.Protocol) -> None:
        self.write = transport.write
        self.expects_input = False  # so closing must linger
        self._transport, self._protocol = transport, protocol
        self._loop = asyncio.get_running_loop()
        self._cpu = TokenBucket(_CPU_SHARE, _CPU_BURST_SECONDS)
        self._unread = bytearray()
        self._is_paused = self._is_lingering = False
        self._next_turn: asyncio.Handle | None = None
        transport.set_protocol(self)

    def charge(self, seconds: float) -> None:
        """Count work that the input has caused outside the parser."""
        self._cpu.take(seconds, time.monotonic())

    def close_after_reply(self) -> None:
        """Discard input for a while. Closing on unread data resets, and loses the last write."""
        if self.is_closing():
            return
        self._is_lingering = True
        self.resume_reading()
        self._transport.write_eof()
        self._loop.call_later(_LINGER_SECONDS, self._transport.abort)

    # As a transport.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def close(self) -> None:
        if self.expects_input:
            self.close_after_reply()
        else:
            self._transport.close()

    def is_closing(self) -> bool:
        return self._is_lingering or self._transport.is_closing()

    def set_protocol(self, protocol: asyncio.Protocol) -> None:
        self._protocol, self._is_paused = protocol, False

    def pause_reading(self) -> None:
        self._is_paused = not self._is_lingering

    def resume_reading(self) -> None:
        self._is_paused = False
        if self._unread and not self._next_turn:
            self._next_turn = self._loop.call_soon(self._take_turn)

    # As a protocol.

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > _MAX_UNREAD_BYTES:
            self._transport.pause_reading()
        if not self._next_turn:
            self._take_turn()

    def pause_writing(self) -> None:
        self._protocol.pause_writing()

    def resume_writing(self) -> None:
        self._protocol.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._unread.clear()
        self._protocol.connection_lost(exc)
        self._protocol = asyncio.Protocol()  # so that the buffers need no cycle collection

    def _take_turn(self) -> None:
        self._next_turn, start = None, time.thread_time()
        try:
            while self._can_feed() and time.thread_time() - start < _TURN_SECONDS:
                data = bytes(self._unread[:SLICE_BYTES])
                del self._unread[:SLICE_BYTES]
                if not self._is_lingering:
                    self._protocol.data_received(data)
        except Exception:
            self._transport.abort()
            raise
        delay = self._cpu.take(time.thread_time() - start, time.monotonic())
        if not self._next_turn and (delay or self._can_feed()):
            self._next_turn = self._loop.call_later(delay, self._take_turn)
        if len(self._unread) <= _MAX_UNREAD_BYTES and not self._transport.is_closing():
            self._transport.resume_reading()

    def _can_feed(self) -> bool:
        return bool(self._unread) and not (self._is_paused or self._transport.is_closing())
