"""Tell long-lived connections that this process is shutting down."""

import asyncio
import signal
from types import FrameType

DRAIN_SECONDS = 20


class ShutdownEvent(asyncio.Event):
    """An event that SIGTERM sets. ASGI's own comes only after every connection has closed."""

    async def process_startup(self, scope: object, event: object) -> None:
        loop, previous = asyncio.get_running_loop(), signal.getsignal(signal.SIGTERM)

        def handle(number: int, frame: FrameType | None) -> None:
            loop.call_soon_threadsafe(self.set)
            if callable(previous):
                previous(number, frame)

        signal.signal(signal.SIGTERM, handle)
