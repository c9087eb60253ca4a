"""Check API keys and origins, and add CORS headers, all before a body is read."""

import hashlib
import hmac
from collections.abc import Collection, Mapping
from urllib.parse import parse_qs

from mynah_cluster.config.policy import AccessRules
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.frontdoor import asgi, errors
from mynah_cluster.frontdoor.asgi import App, Event, Receive, Send

TRUSTED = "mynah.trusted"  # in the scope: the caller has a key, or none is needed

_READS = ("GET", "HEAD")
_EXPOSED = (
    "Retry-After, X-Bits-Per-Sample, X-Channels, X-Finish-Reason, X-Ignored-Parameters, X-Model, "
    "X-Request-Id, X-Sample-Rate, X-Seed, X-Voice"
)


class Access:
    """ASGI middleware that requires a key on every path that is not public."""

    def __init__(self, app: App, rules: AccessRules, public_paths: Collection[str]) -> None:
        self._app = app
        self._digests = [_digest(key.encode()) for key in rules.keys]
        self._origins = rules.origins
        self._public_paths = public_paths

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        scope[TRUSTED] = not self._digests or self._has_key(_offered_keys(scope, headers))
        cors = self._cors(headers.get("origin"))
        added = asgi.header_pairs(cors)

        async def send_with_headers(event: Event) -> None:
            if event["type"] == "http.response.start":
                event["headers"] = [*event["headers"], *added]
            await send(event)

        is_allowed_origin = "access-control-allow-origin" in cors
        if is_allowed_origin and scope.get("method") == "OPTIONS":
            await asgi.answer(send_with_headers, 200, _preflight(headers))
        elif refusal := self._refusal(scope, headers, is_allowed_origin):
            await errors.refuse(scope, send_with_headers, refusal)
        else:
            await self._app(scope, receive, send_with_headers)

    def _refusal(
        self, scope: Event, headers: Mapping[str, str], is_allowed_origin: bool
    ) -> RequestError | None:
        is_read = scope.get("method") in _READS  # a WebSocket has no method, and is no read
        # With keys the origin needs no check, since another site's page has no key.
        if not (is_read or is_allowed_origin or self._digests) and _is_from_another_site(headers):
            message = f"pages of {quoted(headers['origin'])} may not call; see --cors-origin"
            return RequestError(message, code="origin_not_allowed", status=403)
        if scope[TRUSTED] or (is_read and (scope["path"].rstrip("/") or "/") in self._public_paths):
            return None
        state = "is not valid" if any(_offered_keys(scope, headers)) else "is missing"
        message = f"the API key {state}; send it as 'Authorization: Bearer KEY'"
        return RequestError(message, code="invalid_api_key", status=401)

    def _has_key(self, keys: Collection[str]) -> bool:
        """Compare in constant time: digests have one length, and all of them are compared."""
        offered = [_digest(key.encode("latin-1")) for key in keys]
        return sum(hmac.compare_digest(o, known) for o in offered for known in self._digests) > 0

    def _cors(self, origin: str | None) -> dict[str, str]:
        headers = {"vary": "Origin"} if self._origins else {}
        if origin and ("*" in self._origins or origin.lower() in self._origins):
            headers["access-control-allow-origin"] = origin
            headers["access-control-expose-headers"] = _EXPOSED
        return headers


def _offered_keys(scope: Event, headers: Mapping[str, str]) -> list[str]:
    scheme, _, token = headers.get("authorization", "").strip().partition(" ")
    keys = [token if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")]
    if scope["type"] == "websocket":  # on which a browser can set no header
        query = parse_qs(scope["query_string"].decode("latin-1"), encoding="latin-1")
        keys += query.get("api_key", [])[:1]
    return [key.strip() for key in keys]


def _is_from_another_site(headers: Mapping[str, str]) -> bool:
    """Detect a cross-site request. Any web page can post a form, even to localhost."""
    origin = headers.get("origin", "")
    if not (origin == "null" or origin.startswith(("http://", "https://"))):
        return False  # a program, an app or a browser's extension
    if site := headers.get("sec-fetch-site"):  # unlike Host, no proxy rewrites this
        return site in ("same-site", "cross-site")
    return origin.partition("://")[2] not in (headers.get("host"), headers.get("x-forwarded-host"))


def _preflight(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        "access-control-allow-methods": "GET, POST, DELETE",
        "access-control-allow-headers": headers.get("access-control-request-headers", ""),
        "access-control-max-age": "600",
    }


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
