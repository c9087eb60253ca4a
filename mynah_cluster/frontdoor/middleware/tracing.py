"""Give each request an id, and log one line for it when it ends."""

import logging
import re
import secrets
import time
from typing import Any

from mynah_cluster.frontdoor.asgi import App, Event, Receive, Send

LOG_FIELDS = (
    "mynah.facts"  # in the scope: the fields of the request's line, to which any layer may add
)

_USABLE_ID = re.compile(rb"[\w.:-]{1,80}")  # a proxy's, so that both logs can be searched by it
_SWITCHING_PROTOCOLS = 101

log = logging.getLogger(__name__)


class Tracing:
    """ASGI middleware. Reads that succeed are not logged, as probes and scrapes never stop.

    Nor is a WebSocket that is accepted, as each of its contexts has a line.
    """

    def __init__(self, app: App, quiet: bool = False) -> None:
        self._app = app
        self._quiet = quiet

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        given = dict(scope["headers"]).get(b"x-request-id", b"")
        request_id = given if _USABLE_ID.fullmatch(given) else secrets.token_hex(8).encode()
        facts = scope[LOG_FIELDS] = {
            "request_id": request_id.decode(),
            "method": scope.get("method", "WS"),
            "path": scope["path"][:200],
            "status": None,
            "outcome": "abandoned",
        }

        async def send_traced(event: Event) -> None:
            if event["type"] in ("http.response.start", "websocket.accept"):
                event["headers"] = [*event["headers"], (b"x-request-id", request_id)]
                facts["status"] = event.get("status", _SWITCHING_PROTOCOLS)
            elif not event.get("more_body"):
                facts["outcome"] = "complete"
            if scope["type"] == "websocket" and event["type"].startswith("http."):
                event["type"] = f"websocket.{event['type']}"  # a handshake is refused in HTTP
            await send(event)

        start = time.monotonic()
        try:
            await self._app(scope, receive, send_traced)
        finally:
            is_read = facts["method"] in ("GET", "HEAD", "OPTIONS")
            is_routine = (
                facts["status"] != 401 if is_read else facts["status"] == _SWITCHING_PROTOCOLS
            )
            we_failed = facts["outcome"] == "aborted" or facts["status"] == 500
            if we_failed or not (self._quiet or is_routine):
                log_line("request", facts, start, we_failed)


def log_line(kind: str, facts: dict[str, Any], start: float, we_failed: bool) -> None:
    facts["seconds"] = round(time.monotonic() - start, 3)
    log.log(logging.WARNING if we_failed else logging.INFO, kind, extra={"facts": facts})
