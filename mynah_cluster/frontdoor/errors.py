"""The one mapping from errors to HTTP. Every failure has the shape of OpenAI's."""

import json
import logging
from typing import Any

import falcon
from falcon.asgi import Request, Response

from mynah_cluster.errors import RequestError, internal_error, quoted
from mynah_cluster.frontdoor import asgi
from mynah_cluster.frontdoor.middleware.tracing import LOG_FIELDS

_RETRY_AFTER_SECONDS = 1

log = logging.getLogger(__name__)


def fields(error: RequestError) -> dict[str, str | None]:
    """Return OpenAI's error object."""
    kind = "invalid_request_error" if error.status < 500 else "server_error"
    return {"message": str(error), "type": kind, "param": error.param, "code": error.code}


def render(error: RequestError, scope: asgi.Event | None = None) -> tuple[dict[str, str], bytes]:
    """Return the headers and the body of an error's response. ElevenLabs' clients read `detail`."""
    body = {"error": fields(error)}
    if scope and asgi.is_for_elevenlabs(scope):
        body["detail"] = {"status": error.code, "message": str(error)}
    headers = {"content-type": "application/json"}
    if error.status in (429, 503):
        headers["retry-after"] = str(error.retry_after or _RETRY_AFTER_SECONDS)
    elif error.status == 401:
        headers["www-authenticate"] = "Bearer"
    elif error.status == 408:
        headers["connection"] = "close"
    elif error.status == 409:
        headers["x-should-retry"] = "false"  # or OpenAI's SDK sends the upload twice more
    return headers, json.dumps(body).encode()


async def refuse(scope: asgi.Event, send: asgi.Send, error: RequestError) -> None:
    """Send an error from ASGI middleware, outside Falcon."""
    scope[LOG_FIELDS]["code"] = error.code
    await asgi.answer(send, error.status, *render(error, scope))


async def handle(
    req: Request, resp: Response | None, error: Exception, params: dict[str, Any], ws: Any = None
) -> None:
    """Turn any exception in a Falcon responder into an error response."""
    if resp is None:
        return
    if isinstance(error, falcon.HTTPError):
        resp.set_headers(error.headers or {})
        error = _from_falcon(req, error)
    elif not isinstance(error, RequestError):
        log.exception("a request failed", extra={"facts": req.scope[LOG_FIELDS]})
        error = internal_error()
    req.scope[LOG_FIELDS]["code"] = error.code
    headers, resp.data = render(error, req.scope)
    resp.status = error.status
    resp.set_headers(headers)


def _from_falcon(req: Request, error: falcon.HTTPError) -> RequestError:
    status, path = error.status_code, quoted(req.path)
    if status == 404:
        return RequestError(f"no route {path}; GET / lists them", code="not_found", status=404)
    if status == 405:
        message = f"{path} does not take {req.method}"
        return RequestError(message, code="method_not_allowed", status=405)
    return RequestError(error.description or error.title, status=status)
