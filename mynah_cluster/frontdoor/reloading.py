"""Take a new policy while the front door runs. No connection is closed for it."""

import asyncio
from collections.abc import Callable

from mynah_cluster.config.policy import Policy
from mynah_cluster.frontdoor.asgi import App, Event, Receive, Send
from mynah_cluster.host.updates import Reader
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.text.pronunciations import Pronunciations

_WATCH_SECONDS = 0.1


class Reloading:
    """ASGI middleware that follows the policies which the supervisor publishes."""

    def __init__(
        self,
        policies: Reader[Policy],
        service: SpeechService,
        apply: Callable[[Policy], App],
    ) -> None:
        """`apply` gives a policy to the resources, and returns the app behind its access rules."""
        self._policies, self._service, self._apply = policies, service, apply
        self._app = apply(service.policy)

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            self._watcher = asyncio.create_task(self._watch())
        await self._app(scope, receive, send)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            if self._policies.has_new and (new := await asyncio.to_thread(self._read)):
                self._service.policy, self._service.pronunciations = new
                self._app = self._apply(self._service.policy)

    def _read(self) -> tuple[Policy, Pronunciations] | None:
        policy = self._policies.latest()
        return (policy, Pronunciations(policy.pronunciations)) if policy else None
