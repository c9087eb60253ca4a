"""A worker's process: load, warm, then step between messages."""

import os
import socket
import time

from msgspec import Struct

from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.host import children
from mynah_cluster.wire.messages import (
    Cancel,
    Credit,
    Hello,
    Learn,
    Message,
    Retain,
    Speak,
    StatePart,
    Stranger,
)
from mynah_cluster.wire.sockets import PING_SECONDS, Link
from mynah_cluster.worker.alone import warm
from mynah_cluster.worker.replica import Replica


class WorkerSettings(Struct, frozen=True):
    router: str
    model: PreparedModel
    lineup: tuple[str, ...]
    cpus: tuple[int, ...]
    slots: int
    max_batch: int


def run(settings: WorkerSettings) -> None:
    engine = registry.load(settings.model, slots=settings.slots, threads=len(settings.cpus))
    warm(engine)
    replica = Replica(engine, settings.max_batch)
    where = os.getpid(), socket.gethostname(), settings.cpus
    link = Link(settings.router, Hello(engine.card, settings.slots, *where, settings.lineup))

    next_ping = 0.0
    while True:
        if not replica.has_work:
            link.wait(PING_SECONDS)
        for message in link.receive():
            _obey(replica, message)
        report = replica.step()
        if not report.is_empty:
            link.send(report)
        if (now := time.monotonic()) >= next_ping:
            link.keep_alive()
            next_ping = now + PING_SECONDS


def _obey(replica: Replica, message: Message) -> None:
    match message:
        case Speak():
            replica.add(message)
        case Learn():
            replica.learn(message)
        case StatePart():
            replica.supply(message)
        case Retain():
            replica.clones.retain(message.clones)
        case Credit():
            replica.credit(message.stream, message.seconds)
        case Cancel():
            replica.cancel(message.stream)
        case Stranger():
            replica.clear()


if __name__ == "__main__":
    children.run_as_child(run, WorkerSettings)
