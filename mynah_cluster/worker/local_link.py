"""Run code that expects a router on one engine in this process."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from mynah_cluster.engines.seam import AnyEngine
from mynah_cluster.synthesis.stream import RouterLink, deliver
from mynah_cluster.wire.messages import Catalog, Message
from mynah_cluster.worker.replica import Replica

_Result = TypeVar("_Result")


class LocalLink(RouterLink):
    """A link to a replica that steps on the event loop. It is for one request at a time."""

    def __init__(self, engine: AnyEngine) -> None:
        self.catalog, self.streams = Catalog((engine.card,)), {}
        self._replica = Replica(engine, max_batch=1, logs_failures=False)
        self._changed = asyncio.Event()

    def send(self, message: Message) -> bool:
        self._replica.handle(message)
        self._changed.set()
        return True

    async def run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """Step the replica until `work`, which uses this link, has its result."""
        task = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._changed.set())
        try:
            while not task.done():
                if self._replica.has_work:
                    deliver(self._replica.step(), self.streams)
                    await asyncio.sleep(0)
                else:
                    self._changed.clear()
                    await self._changed.wait()
        finally:
            task.cancel()
            await asyncio.wait([task])
        return task.result()
