"""The worker process: load and warm a model, then alternate between messages and steps."""

import gc
import os
import signal
import socket
import time

import psutil
from msgspec import Struct

from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.host import children
from mynah_cluster.wire.keys import Endpoint
from mynah_cluster.wire.messages import Hello, Ping, Report, Retire
from mynah_cluster.wire.sockets import PING_SECONDS, Link
from mynah_cluster.worker.offline import warm
from mynah_cluster.worker.replica import Replica
from mynah_cluster.worker.turns import Turns

DRAIN_SECONDS = 20  # after SIGTERM; streams that are still open then resume on another worker
# From then on streams leave between segments, since a GPU cannot repeat half a segment exactly.
_HAND_OVER_AFTER_SECONDS = 12
_FLUSH_SECONDS = 0.05  # ZeroMQ sends from a thread of its own, which a crash would take with it


class WorkerSettings(Struct, frozen=True):
    """What the supervisor passes to a worker process."""

    router: Endpoint
    model: PreparedModel
    lineup: tuple[str, ...]
    cpus: tuple[int, ...]
    slots: int
    max_batch: int
    share: float | None
    park_after: float


def run(settings: WorkerSettings, parent: children.Parent) -> None:
    engine = registry.load(settings.model, slots=settings.slots, threads=len(settings.cpus))
    warm(engine)
    gc.freeze()  # or every full collection would walk all that was imported, in mid-step
    replica = Replica(engine, settings.max_batch, park_after=settings.park_after)
    where = os.getpid(), socket.gethostname(), settings.cpus
    hello = Hello(
        engine.card, settings.slots, *where, settings.lineup, settings.share, parent.restarts
    )
    link, process = Link(settings.router, hello), psutil.Process()
    sigterm_times: list[float] = []
    signal.signal(signal.SIGTERM, lambda *_: sigterm_times.append(time.monotonic()))

    turns, next_ping, was_idle = Turns(replica, link), 0.0, False
    while True:
        if not replica.has_work:
            link.wait(PING_SECONDS)
        report = turns.take()
        was_idle &= report.is_empty
        if report.trials:
            time.sleep(_FLUSH_SECONDS)
        if (now := time.monotonic()) < next_ping:
            continue
        # Heartbeats come from this loop, not a thread, so they stop if a step hangs.
        next_ping = now + PING_SECONDS
        link.keep_alive(Ping(_private_bytes(process)))
        parent.beat()
        if sigterm_times:
            # Idle for a whole ping interval: the last report has left, and no request is coming.
            if (was_idle and replica.is_empty) or now > sigterm_times[0] + DRAIN_SECONDS:
                return
            link.send(Retire())
            if now > sigterm_times[0] + _HAND_OVER_AFTER_SECONDS:
                replica.hand_over()
            was_idle = replica.is_empty


def take_turn(replica: Replica, link: Link) -> Report:
    """Handle the waiting messages, run one step, and send its report, with nothing overlapped."""
    turns = Turns(replica, link)
    report = turns.take()
    turns.flush()
    return report


def _private_bytes(process: psutil.Process) -> int:
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))


if __name__ == "__main__":
    children.run_as_child(run, WorkerSettings)
