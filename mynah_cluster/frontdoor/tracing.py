"""Give each request an id, and log one line for it when it ends."""

import logging
import re
import secrets
import time

from mynah_cluster.frontdoor.asgi import App, Event, Receive, Send

FACTS = "mynah.facts"  # in the scope: the fields of the request's line, to which any layer may add

_USABLE_ID = re.compile(rb"[\w.:-]{1,80}")  # a proxy's, so that both logs can be searched by it

log = logging.getLogger(__name__)


class Tracing:
    """ASGI middleware. Reads that succeed are not logged, as probes and scrapes never stop."""

    def __init__(self, app: App, quiet: bool = False) -> None:
        self._app = app
        self._quiet = quiet

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        given = dict(scope["headers"]).get(b"x-request-id", b"")
        request_id = given if _USABLE_ID.fullmatch(given) else secrets.token_hex(8).encode()
        facts = scope[FACTS] = {
            "request_id": request_id.decode(),
            "method": scope["method"],
            "path": scope["path"][:200],
            "status": None,
            "outcome": "abandoned",
        }

        async def send_traced(event: Event) -> None:
            if event["type"] == "http.response.start":
                event["headers"] = [*event["headers"], (b"x-request-id", request_id)]
                facts["status"] = event["status"]
            elif not event.get("more_body"):
                facts["outcome"] = "complete"
            await send(event)

        start = time.monotonic()
        try:
            await self._app(scope, receive, send_traced)
        finally:
            is_read = scope["method"] in ("GET", "HEAD", "OPTIONS")
            we_failed = facts["outcome"] == "aborted" or facts["status"] == 500
            if we_failed or (not self._quiet and (not is_read or facts["status"] == 401)):
                facts["seconds"] = round(time.monotonic() - start, 3)
                level = logging.WARNING if we_failed else logging.INFO
                log.log(level, "request", extra={"facts": facts})
