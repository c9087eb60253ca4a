"""ASGI types and helpers for the middleware around Falcon."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl

Event = dict[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
App = Callable[..., Awaitable[None]]


def client_address(scope: Event) -> str:
    """The peer's address, or the one that a trusted proxy gave in X-Forwarded-For."""
    return str(scope["client"][0])[:64] if scope.get("client") else ""


def query_of(scope: Event) -> dict[str, str]:
    """The query's parameters that have a value. Of a repeated one, the last counts."""
    return dict(parse_qsl(scope["query_string"].decode(errors="replace")))


def is_for_elevenlabs(scope: Event) -> bool:
    """Whether the client expects ElevenLabs' shapes: by its route, its key's header or its SDK."""
    path, headers = scope.get("path", ""), dict(scope["headers"])
    return (
        path.startswith(("/v1/text-to-speech/", "/v2/voices"))
        or (scope.get("method"), path.rstrip("/")) == ("POST", "/v1/voices/add")
        or b"xi-api-key" in headers
        or headers.get(b"user-agent", b"").startswith(b"elevenlabs/")
    )


def header_pairs(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]


async def answer(send: Send, status: int, headers: Mapping[str, str], body: bytes = b"") -> None:
    pairs = header_pairs({**headers, "content-length": str(len(body))})
    await send({"type": "http.response.start", "status": status, "headers": pairs})
    await send({"type": "http.response.body", "body": body})
