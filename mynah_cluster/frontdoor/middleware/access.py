"""Check API keys and origins, and add CORS headers, all before a body is read."""

import hashlib
import hmac
from collections.abc import Collection, Mapping
from functools import partial
from urllib.parse import parse_qs

from mynah_cluster.config.policy import AccessRules, Grant
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.frontdoor import asgi, errors
from mynah_cluster.frontdoor.asgi import App, Event, Receive, Send
from mynah_cluster.frontdoor.leases import Lease, Leases
from mynah_cluster.frontdoor.middleware.tracing import LOG_FIELDS

# In the scope:
TRUSTED = "mynah.trusted"  # the caller has a key, or none is needed
KEY = "mynah.key"  # the caller's valid key, or None
GRANT = "mynah.grant"  # what the caller's key may do
NEW_LEASE = "mynah.new_lease"  # makes a `Lease` for each stream, on that grant or a given one

# OpenAI's browser clients offer two subprotocols, one with the key, and fail if none is selected.
_SUBPROTOCOL, _KEY_PREFIX = "realtime", "openai-insecure-api-key."
_READS = ("GET", "HEAD")
_EXPOSED = (
    "Retry-After, X-Bits-Per-Sample, X-Channels, X-Finish-Reason, X-Ignored-Parameters, X-Model, "
    "X-Request-Id, X-Sample-Rate, X-Seed, X-Timestamps, X-Voice"
)


class Access:
    """ASGI middleware that requires a key on every path that is not public."""

    def __init__(
        self,
        app: App,
        rules: AccessRules,
        public_paths: Collection[str],
        upload_paths: Collection[str] = (),
        leases: Leases | None = None,
    ) -> None:
        self._app = app
        self._keys = {_digest(key.encode()): key for key in rules.keys}
        self._grants = rules.grants
        self._origins = rules.origins
        self._public_paths, self._upload_paths = public_paths, upload_paths
        self._leases = leases

    async def __call__(self, scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        scope[KEY] = key = self._valid_key(_offered_keys(scope, headers))
        scope[TRUSTED] = key is not None or not self._keys
        scope[GRANT] = grant = self._grants.get(key or "", Grant())
        scope[NEW_LEASE] = partial(Lease, self._leases, grant=grant)
        if grant.name:
            scope[LOG_FIELDS]["key_name"] = grant.name
        cors = self._cors(headers.get("origin"))
        added = asgi.header_pairs(cors)

        async def send_with_headers(event: Event) -> None:
            if event["type"] == "http.response.start":
                event["headers"] = [*event["headers"], *added]
            elif event["type"] == "websocket.accept" and _SUBPROTOCOL in _subprotocols(scope):
                event["subprotocol"] = _SUBPROTOCOL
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
        if not (is_read or is_allowed_origin or self._keys) and _is_from_another_site(headers):
            message = f"pages of {quoted(headers['origin'])} may not call; see --cors-origin"
            return RequestError(message, code="origin_not_allowed", status=403)
        path = scope["path"].rstrip("/") or "/"
        if scope.get("method") == "POST" and path in self._upload_paths and not scope[GRANT].clone:
            return cloning_not_allowed()  # before it takes one of the few places for uploads
        if scope[TRUSTED] or (is_read and path in self._public_paths):
            return None
        state = "is not valid" if any(_offered_keys(scope, headers)) else "is missing"
        message = f"the API key {state}; send it as 'Authorization: Bearer KEY'"
        if scope["type"] == "websocket":  # ElevenLabs' examples send it in their first message
            message += " or as ?api_key=KEY, and not in a message"
        return RequestError(message, code="invalid_api_key", status=401)

    def _valid_key(self, keys: Collection[str]) -> str | None:
        """Find the first valid key in constant time: digests have one length, and all are tried."""
        offered = [_digest(key.encode("latin-1")) for key in keys]
        valid = [known for o in offered for known in self._keys if hmac.compare_digest(o, known)]
        return self._keys[valid[0]] if valid else None

    def _cors(self, origin: str | None) -> dict[str, str]:
        headers = {"vary": "Origin"} if self._origins else {}
        if origin and ("*" in self._origins or origin.lower() in self._origins):
            headers["access-control-allow-origin"] = origin
            headers["access-control-expose-headers"] = _EXPOSED
        return headers


def cloning_not_allowed() -> RequestError:
    message = "this API key may not add or delete voices"
    return RequestError(message, code="cloning_not_allowed", status=403)


def _offered_keys(scope: Event, headers: Mapping[str, str]) -> list[str]:
    scheme, _, token = headers.get("authorization", "").strip().partition(" ")
    keys = [token if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")]
    keys.append(headers.get("xi-api-key", ""))
    if scope["type"] == "websocket":  # on which a browser can set no header
        query = parse_qs(scope["query_string"].decode("latin-1"), encoding="latin-1")
        keys += query.get("api_key", [])[:1]
        offered = (each for each in _subprotocols(scope) if each.startswith(_KEY_PREFIX))
        keys.append(next(offered, "").removeprefix(_KEY_PREFIX))
    return [key.strip() for key in keys]


def _subprotocols(scope: Event) -> Collection[str]:
    return scope.get("subprotocols") or ()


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
