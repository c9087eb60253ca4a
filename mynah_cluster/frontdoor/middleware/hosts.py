"""Refuse a request that was sent to a host name which is not the server's.

In DNS rebinding, a site points its own name at this server, and the browser then lets its pages
call as the same origin. Such a request still bears the site's name.
"""

import ipaddress
import re
from collections.abc import Collection

from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.frontdoor import errors
from mynah_cluster.frontdoor.asgi import App, Event, Receive, Send

# A page can set the second itself, so it may only refuse a request, and never admit one.
_HEADERS = (b"host", b"x-forwarded-host")
_MOST_NAMES = 16  # one for each proxy
_AUTHORITY = re.compile(r"(?:\[(?P<address>[^\]]+)\]|(?P<name>[\w.-]+))(?::\d*)?", re.ASCII)


class AllowedHosts:
    """ASGI middleware that checks every host name in a request's headers."""

    def __init__(self, app: App, allowed: Collection[str]) -> None:
        self._app = app
        self._allowed = allowed

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        values = (value for name, value in scope.get("headers", ()) if name in _HEADERS)
        hosts = b",".join(values).decode("latin-1").split(",", _MOST_NAMES)
        for host in filter(None, map(str.strip, hosts)):  # a proxy's health check may name none
            if not is_allowed(host, self._allowed):
                message = f"this server does not answer to {quoted(host)}; see --allowed-hosts"
                error = RequestError(message, code="host_not_allowed", status=403)
                await errors.refuse(scope, send, error)
                return
        await self._app(scope, receive, send)


def is_allowed(host: str, allowed: Collection[str]) -> bool:
    """Match a header's host, on any port. No site can rebind an address, or `localhost`."""
    if not (parts := _AUTHORITY.fullmatch(host)):
        return False
    name = (parts["name"] or "").lower().removesuffix(".")
    if name == "localhost" or name in allowed:
        return True
    if any(each.startswith("*.") and name.endswith(each[1:]) for each in allowed):
        return True
    try:
        ipaddress.ip_address(parts["address"] or name)
    except ValueError:
        return False
    return True
