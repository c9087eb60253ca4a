"""The router process: a socket loop around RouterCore."""

import socket
import time
from collections import deque

from msgspec import Struct
from prometheus_client import disable_created_metrics

from mynah_cluster.host import children, updates
from mynah_cluster.router.core import Limits, RouterCore, Send
from mynah_cluster.wire.keys import BindAddress
from mynah_cluster.wire.sockets import PING_SECONDS, RouterSocket

_WAKE_SECONDS = 0.02


class RouterSettings(Struct, frozen=True):
    """What the supervisor passes to the router process."""

    doorway: BindAddress
    limits: Limits
    lineup: tuple[str, ...] = ()
    lineup_fd: int | None = None  # where a reload publishes another


def run(settings: RouterSettings, parent: children.Parent) -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    lineups = updates.Reader(settings.lineup_fd, tuple[str, ...])
    reloaded = lineups.latest()
    core = RouterCore(settings.limits, settings.lineup if reloaded is None else reloaded)
    core.metrics.restarted(socket.gethostname(), "router", parent.restarts)
    router_socket = RouterSocket(settings.doorway)

    def deliver(sends: list[Send]) -> None:
        pending, lost = deque(sends), set()
        while pending:
            peer, message = pending.popleft()
            if peer not in lost and not router_socket.send(peer, message):
                lost.add(peer)
                pending.extend(core.lose(peer, time.monotonic()))

    next_tick = time.monotonic()
    while True:
        router_socket.wait(_WAKE_SECONDS)
        for peer, message in router_socket.receive():
            deliver(core.receive(peer, message, time.monotonic()))
        if (now := time.monotonic()) >= next_tick:
            if (reloaded := lineups.latest()) is not None:
                deliver(core.set_lineup(reloaded))
            deliver(core.tick(now))
            router_socket.restore_files()
            parent.beat()
            next_tick = now + PING_SECONDS
        else:
            deliver(core.expire(now))


if __name__ == "__main__":
    children.run_as_child(run, RouterSettings)
