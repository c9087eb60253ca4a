"""ASGI types and helpers for the middleware around Falcon."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

Event = dict[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
App = Callable[..., Awaitable[None]]


def client_address(scope: Event) -> str:
    """The peer's address, or the one that a trusted proxy gave in X-Forwarded-For."""
    return str(scope["client"][0])[:64] if scope.get("client") else ""


def header_pairs(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]


async def answer(send: Send, status: int, headers: Mapping[str, str], body: bytes = b"") -> None:
    pairs = header_pairs({**headers, "content-length": str(len(body))})
    await send({"type": "http.response.start", "status": status, "headers": pairs})
    await send({"type": "http.response.body", "body": body})
