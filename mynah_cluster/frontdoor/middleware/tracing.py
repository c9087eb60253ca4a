"""Give each request an id, and log one line for it when it ends."""

import re
import secrets
import time

from mynah_cluster.frontdoor.asgi import App, Event, Receive, Send
from mynah_cluster.synthesis.request_log import log_line

LOG_FIELDS = "mynah.log_fields"  # the key of the request's `LogFields` in the ASGI scope

_USABLE_ID = re.compile(rb"[\w.:-]{1,80}")  # a proxy's, so that both logs can be searched by it
_SWITCHING_PROTOCOLS = 101


class Tracing:
    """ASGI middleware that assigns request ids and logs requests.

    A GET that succeeds is not logged, since probes and scrapes would fill the log. Nor is an
    accepted WebSocket, since each of its contexts has a line.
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
        fields = scope[LOG_FIELDS] = {
            "request_id": request_id.decode(),
            "method": scope.get("method", "WS"),
            "path": scope["path"][:200],
            "status": None,
            "outcome": "abandoned",
        }

        async def send_traced(event: Event) -> None:
            if event["type"] in ("http.response.start", "websocket.accept"):
                event["headers"] = [*event["headers"], (b"x-request-id", request_id)]
                fields["status"] = event.get("status", _SWITCHING_PROTOCOLS)
            elif not event.get("more_body"):
                fields["outcome"] = "complete"
            if scope["type"] == "websocket" and event["type"].startswith("http."):
                event["type"] = f"websocket.{event['type']}"  # a handshake is refused in HTTP
            await send(event)

        start = time.monotonic()
        try:
            await self._app(scope, receive, send_traced)
        finally:
            is_read = fields["method"] in ("GET", "HEAD", "OPTIONS")
            status = fields["status"]
            is_routine = status not in (401, 403) if is_read else status == _SWITCHING_PROTOCOLS
            we_failed = fields["outcome"] == "aborted" or status == 500
            if we_failed or not (self._quiet or is_routine):
                log_line("request", fields, start, we_failed)
