"""Share the slots and the queue between clients.

A client is an address, and within it a connection that can carry several streams at once. No
stream is ever stopped for another: these rules only decide who waits.
"""

from collections import Counter
from collections.abc import Sequence

from mynah_cluster.wire.messages import Speak, WorkerRequest

_HELD_FOR_EACH_FREE = 3  # so a connection on its own may take three quarters of a model's slots


class Holdings:
    """A count of requests, by client."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, ...]] = Counter()

    def add(self, request: WorkerRequest, count: int = 1) -> None:
        for key in _keys(request):
            self._counts[key] += count
            if not self._counts[key]:
                del self._counts[key]

    def of(self, request: WorkerRequest) -> tuple[int, int]:
        """Return the counts of the request's address and of its connection."""
        address, *connection = _keys(request)
        return self._counts[address], self._counts[connection[0]] if connection else 0

    def may_start(self, request: WorkerRequest, free: int) -> bool:
        """Whether the request's connection would leave enough of the free slots to others."""
        return self.of(request)[1] <= _HELD_FOR_EACH_FREE * (free - 1)

    def may_continue(self, request: WorkerRequest, capacity: int) -> bool:
        """Whether it would stay within its share of an idle server. Others must not stall it."""
        return self.may_start(request, capacity - self.of(request)[1])


def to_refuse(queued: Sequence[WorkerRequest]) -> WorkerRequest:
    """Choose from a queue that is too long, newest first: the newest of the client with most."""
    holdings = Holdings()
    for request in queued:
        holdings.add(request)
    return max(queued, key=holdings.of)


def _keys(request: WorkerRequest) -> list[tuple[str, ...]]:
    if not isinstance(request, Speak):
        return [("",)]
    address = (request.address,)
    return (
        [address, (*address, request.connection, request.model)]
        if request.connection
        else [address]
    )
