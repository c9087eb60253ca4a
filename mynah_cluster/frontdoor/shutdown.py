"""Tell the long-lived connections that this process has been asked to stop."""

import asyncio
import signal
from types import FrameType

DRAIN_SECONDS = 20


class ShutdownEvent(asyncio.Event):
    """Falcon middleware. ASGI announces a shutdown only after every connection has gone."""

    async def process_startup(self, scope: object, event: object) -> None:
        loop, servers_own = asyncio.get_running_loop(), signal.getsignal(signal.SIGTERM)

        def handle(number: int, frame: FrameType | None) -> None:
            loop.call_soon_threadsafe(self.set)
            if callable(servers_own):
                servers_own(number, frame)

        signal.signal(signal.SIGTERM, handle)
