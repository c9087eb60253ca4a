"""The worker process: load and warm its first model, then alternate between messages and steps."""

import gc
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
from msgspec import Struct

from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import AnyEngine, PreparedModel
from mynah_cluster.host import children, updates
from mynah_cluster.wire.keys import Endpoint
from mynah_cluster.wire.messages import Hello, Ping, Report, Retire
from mynah_cluster.wire.sockets import PING_SECONDS, Link
from mynah_cluster.worker import loading
from mynah_cluster.worker.assignment import HostModels
from mynah_cluster.worker.offline import warm
from mynah_cluster.worker.pool import Pool
from mynah_cluster.worker.replica import Replica
from mynah_cluster.worker.residency import Loader, Residency
from mynah_cluster.worker.turns import Turns

DRAIN_SECONDS = 20  # after SIGTERM; streams that are still open then resume on another worker
# From then on streams leave between segments, since a GPU cannot repeat half a segment exactly.
_HAND_OVER_AFTER_SECONDS = 12
_FLUSH_SECONDS = 0.05  # ZeroMQ sends from a thread of its own, which a crash would take with it
_LOAD_POLL_SECONDS = 0.003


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
    number: int = 0  # among its host's workers
    models_fd: int | None = None  # of `HostModels`, which replace `model` and `lineup` once there
    missing_fd: int | None = None  # for the keys of the models whose converted files have gone


class _Worker:
    """A replica of one model. With several models, or after a reload changes them, a pool."""

    def __init__(self, settings: WorkerSettings, restarts: int) -> None:
        self._settings, self._restarts = settings, restarts
        self._updates = updates.Reader(settings.models_fd, HostModels)
        self._process = psutil.Process()
        self._link: Link | None = None
        self.runner: Replica | Pool
        if models := self._updates.latest():
            self.runner = pool = self._pool(models)
            pool.step()
            while pool.is_loading:
                time.sleep(_LOAD_POLL_SECONDS)
                pool.step()
        else:
            engine = registry.load(settings.model, slots=settings.slots, threads=len(settings.cpus))
            warm(engine)
            self.runner = self._replica(engine)
        gc.freeze()  # or every full collection would walk all that was imported, in mid-step
        self._link = self.link = Link(settings.router, self._hello())
        self.turns = Turns(self.runner, self.link)

    @property
    def idle_seconds(self) -> float:
        """How long to wait for a message when there is nothing to step."""
        is_loading = isinstance(self.runner, Pool) and self.runner.is_loading
        return _LOAD_POLL_SECONDS if is_loading else PING_SECONDS

    def ping(self) -> Ping:
        memory = self._process.memory_info()
        private = int(memory.rss - getattr(memory, "shared", 0))
        if isinstance(self.runner, Replica):
            return Ping(private)
        residency = self.runner.residency
        return Ping(private, frozenset(residency.replicas), frozenset(residency.failed))

    def follow_reload(self) -> None:
        """Take the host's new models, if there are any. Open streams keep their replicas."""
        if (models := self._updates.latest()) is None:
            return
        assignment = models.assignment(self._settings.number)
        if isinstance(self.runner, Pool):
            self.runner.residency.assign(assignment)
        else:
            self.turns.flush()
            pool = self._pool(models)
            pool.residency.adopt(self._settings.model.card, self.runner)
            self.runner, self.turns = pool, Turns(pool, self.link)
        self.link.register_as(self._hello())
        self.link.send(assignment.offers)

    def _replica(self, engine: AnyEngine) -> Replica:
        return Replica(engine, self._settings.max_batch, park_after=self._settings.park_after)

    def _pool(self, models: HostModels) -> Pool:
        settings = self._settings
        load = partial(loading.load, slots=settings.slots, threads=len(settings.cpus))
        loader = Loader(load, self._replica, ThreadPoolExecutor(1, "loader"), self._report_missing)
        return Pool(Residency(models.assignment(settings.number), loader), self._report_loads)

    def _report_loads(self) -> None:
        if self._link:
            self._link.send(self.ping())

    def _report_missing(self, key: str) -> None:
        if self._settings.missing_fd is not None:
            updates.publish(self._settings.missing_fd, key)

    def _hello(self) -> Hello:
        settings, card, lineup = self._settings, self._settings.model.card, self._settings.lineup
        offers = None
        if isinstance(self.runner, Pool):
            offers = self.runner.residency.assignment.offers
            card, lineup = offers.models[0].card, offers.lineup
        where = os.getpid(), socket.gethostname(), settings.cpus
        return Hello(card, settings.slots, *where, lineup, settings.share, self._restarts, offers)


def run(settings: WorkerSettings, parent: children.Parent) -> None:
    worker = _Worker(settings, parent.restarts)
    sigterm_times: list[float] = []
    signal.signal(signal.SIGTERM, lambda *_: sigterm_times.append(time.monotonic()))

    link, next_ping, was_idle = worker.link, 0.0, False
    while True:
        if not worker.runner.has_work:
            link.wait(worker.idle_seconds)
        report = worker.turns.take()
        was_idle &= report.is_empty
        if report.trials:
            time.sleep(_FLUSH_SECONDS)
        if (now := time.monotonic()) < next_ping:
            continue
        # Heartbeats come from this loop, not a thread, so they stop if a step hangs.
        next_ping = now + PING_SECONDS
        worker.follow_reload()
        link.keep_alive(worker.ping())
        parent.beat()
        if sigterm_times:
            # Idle for a whole ping interval: the last report has left, and no request is coming.
            if (was_idle and worker.runner.is_empty) or now > sigterm_times[0] + DRAIN_SECONDS:
                return
            link.send(Retire())
            if now > sigterm_times[0] + _HAND_OVER_AFTER_SECONDS:
                worker.runner.hand_over()
            was_idle = worker.runner.is_empty


def take_turn(replica: Replica, link: Link) -> Report:
    """Handle the waiting messages, run one step, and send its report, with nothing overlapped."""
    turns = Turns(replica, link)
    report = turns.take()
    turns.flush()
    return report


if __name__ == "__main__":
    children.run_as_child(run, WorkerSettings)
