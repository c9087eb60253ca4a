"""What Falcon leaves to the app: a limit on bodies, noticing a hang-up, and a clean abort."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from typing import Any

from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor import errors

MAX_BODY_BYTES = 1 << 20
CLEANUP = "mynah.cleanup"  # the scope's ExitStack, which closes however the request ends

Event = dict[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
App = Callable[..., Awaitable[None]]

log = logging.getLogger(__name__)


class Guard:
    """ASGI middleware, and the only reader of `receive`."""

    def __init__(self, app: App, patience_seconds: float = 60) -> None:
        """A client that neither sends its body nor reads its audio is dropped after that long."""
        self._app = app
        self._patience = patience_seconds

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        try:
            body = await self._read_body(scope, receive)
        except RequestError as error:
            await _refuse(error, send)
            return
        if body is not None:
            with ExitStack() as scope[CLEANUP]:
                await self._run_until_hang_up(scope, body, receive, send)

    async def _read_body(self, scope: Event, receive: Receive) -> bytes | None:
        """None if the client hung up."""
        declared = int(dict(scope["headers"]).get(b"content-length", 0))
        body = bytearray()
        try:
            async with asyncio.timeout(self._patience):
                while max(declared, len(body)) <= MAX_BODY_BYTES:
                    event = await receive()
                    if event["type"] == "http.disconnect":
                        return None
                    body += event.get("body", b"")
                    if not event.get("more_body") and len(body) <= MAX_BODY_BYTES:
                        return bytes(body)
        except TimeoutError:
            message = f"the body did not arrive within {self._patience:g} s"
            raise RequestError(message, code="request_timeout", status=408) from None
        message = f"the body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB"
        raise RequestError(message, code="body_too_large", status=413)

    async def _run_until_hang_up(
        self, scope: Event, body: bytes, receive: Receive, send: Send
    ) -> None:
        async def replay() -> Event:
            return {"type": "http.request", "body": body, "more_body": False}

        async def send_in_time(event: Event) -> None:
            async with asyncio.timeout(self._patience):
                await send(event)

        response = asyncio.ensure_future(self._app(scope, replay, send_in_time))
        hang_up = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([response, hang_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            hang_up.cancel()
            response.cancel()
        # Returning with the body unfinished makes the server drop the connection, so that a
        # short body never looks complete.
        try:
            with suppress(asyncio.CancelledError):
                await response
        except RequestError as error:
            log.warning("aborted a response: %s", error)
        except TimeoutError:
            log.warning("aborted a response: its client read nothing for %g s", self._patience)


async def _refuse(error: RequestError, send: Send) -> None:
    headers, body = errors.render(error)
    headers["content-length"] = str(len(body))
    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": error.status, "headers": pairs})
    await send({"type": "http.response.body", "body": body})
