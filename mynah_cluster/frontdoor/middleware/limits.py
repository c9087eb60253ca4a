"""Limit request bodies, cancel a request when its client hangs up, and abort failed responses."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor import errors
from mynah_cluster.frontdoor.asgi import App, Event, Receive, Send
from mynah_cluster.frontdoor.middleware.tracing import LOG_FIELDS
from mynah_cluster.voices.samples import MAX_UPLOAD_BYTES

MAX_BODY_BYTES = 1 << 20
CLEANUP = "mynah.cleanup"  # the scope's ExitStack, which closes however the request ends
_FORM_BYTES = 64 << 10  # for the form's other parts
_SLOWEST_BYTES_A_SECOND = 64 << 10  # the deadline moves on at this rate as bytes arrive
_MOST_UPLOADS = 8  # at once, as each is held in memory


class RequestLimits:
    """ASGI middleware that reads the whole body, and then runs the app until a hang-up."""

    def __init__(
        self, app: App, client_timeout: float = 60, upload_paths: Collection[str] = ()
    ) -> None:
        """A client that neither sends its body nor reads its audio is dropped after that long."""
        self._app = app
        self._client_timeout = client_timeout
        self._upload_paths = upload_paths
        self._uploads = 0

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        with ExitStack() as scope[CLEANUP]:
            try:
                limit = scope[CLEANUP].enter_context(self._body_limit(scope))
                body = await self._read_body(scope, receive, limit)
            except RequestError as error:
                await errors.refuse(scope, send, error)
                return
            if body is not None:
                await self._run_until_hang_up(scope, body, receive, send)

    @contextmanager
    def _body_limit(self, scope: Event) -> Iterator[int]:
        """Yield the limit on this request's body in bytes, and count it if it is an upload."""
        if scope.get("method") != "POST" or scope["path"].rstrip("/") not in self._upload_paths:
            yield MAX_BODY_BYTES
            return
        if self._uploads >= _MOST_UPLOADS:
            raise RequestError("too many uploads are under way", code="busy", status=503)
        self._uploads += 1
        try:
            yield MAX_UPLOAD_BYTES + _FORM_BYTES
        finally:
            self._uploads -= 1

    async def _read_body(self, scope: Event, receive: Receive, limit: int) -> bytes | None:
        """Return the body, or None if the client hung up."""
        declared = int(dict(scope["headers"]).get(b"content-length", 0))
        body = bytearray()
        try:
            async with asyncio.timeout(self._client_timeout) as deadline:
                start = deadline.when() or 0.0
                while max(declared, len(body)) <= limit:
                    event = await receive()
                    if event["type"] == "http.disconnect":
                        return None
                    body += event.get("body", b"")
                    deadline.reschedule(start + len(body) / _SLOWEST_BYTES_A_SECOND)
                    if not event.get("more_body") and len(body) <= limit:
                        return bytes(body)
        except TimeoutError:
            message = "the body arrived too slowly"
            raise RequestError(message, code="request_timeout", status=408) from None
        message = f"the body is larger than the limit of {limit >> 20} MiB"
        raise RequestError(message, code="body_too_large", status=413)

    async def _run_until_hang_up(
        self, scope: Event, body: bytes, receive: Receive, send: Send
    ) -> None:
        async def replay() -> Event:
            return {"type": "http.request", "body": body, "more_body": False}

        async def send_in_time(event: Event) -> None:
            async with asyncio.timeout(self._client_timeout):
                await send(event)

        response = asyncio.ensure_future(self._app(scope, replay, send_in_time))
        hang_up = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([response, hang_up], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            scope[LOG_FIELDS].update(outcome="aborted", error="the server stopped")
            raise
        finally:
            hang_up.cancel()
            response.cancel()
        # Returning with the body unfinished makes the server drop the connection, so that a
        # short body never looks complete.
        try:
            with suppress(asyncio.CancelledError):
                await response
        except RequestError as error:
            scope[LOG_FIELDS].update(outcome="aborted", code=error.code, error=str(error))
        except TimeoutError:
            scope[LOG_FIELDS].update(outcome="unread")
