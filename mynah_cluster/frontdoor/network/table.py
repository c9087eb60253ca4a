"""Limit the connections of one process, so that no address can keep the others out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

STATE_KEY = "mynah.connections"  # of the table in the ASGI lifespan's state


@dataclass(frozen=True, eq=False)
class Peer:
    """One open connection."""

    address: str
    drop: Callable[[], None]


class ConnectionTable:
    """The open connections. As Falcon middleware, it passes itself to uvicorn's protocols."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._count = 0
        self._by_address: dict[str, dict[Peer, None]] = {}  # oldest first
        self._idle: dict[Peer, None] = {}  # longest idle first

    async def process_startup(self, scope: Mapping[str, Any], event: object) -> None:
        scope["state"][STATE_KEY] = self

    def admit(self, peer: Peer) -> bool:
        """Add a connection. A full table drops another for it, or returns False.

        It takes none from an address that has fewer than the newcomer's.
        """
        if self._count >= self.limit:
            if (other := self._to_drop_for(peer.address)) is None:
                return False
            self.remove(other)
            other.drop()
        self._by_address.setdefault(peer.address, {})[peer] = None
        self._count += 1
        return True

    def set_idle(self, peer: Peer, is_idle: bool) -> None:
        """Note whether a connection is waiting for its client's request."""
        self._idle.pop(peer, None)
        if is_idle and peer in self._by_address.get(peer.address, ()):
            self._idle[peer] = None

    def remove(self, peer: Peer) -> None:
        if peer in (peers := self._by_address.get(peer.address, {})):
            del peers[peer]
            self._idle.pop(peer, None)
            self._count -= 1
            if not peers:
                del self._by_address[peer.address]

    def _to_drop_for(self, address: str) -> Peer | None:
        """Choose the longest idle, or else the newest of the address that has most."""
        own = len(self._by_address.get(address, ()))
        for peer in self._idle:
            if len(self._by_address[peer.address]) >= own:
                return peer
        most = max(self._by_address.values(), key=len)
        return next(reversed(most)) if len(most) > own + 1 else None


def too_many(limit: int) -> str:
    return f"the limit of {limit:,} connections is reached"
