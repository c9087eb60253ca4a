"""gunicorn's master process, with a spare for each worker process whose event loop stops.

gunicorn's own timeout starts a replacement only after the kill, and until then nothing accepts.
"""

import logging
import signal
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psutil
from gunicorn.arbiter import Arbiter

from mynah_cluster.frontdoor.shutdown import DRAIN_SECONDS
from mynah_cluster.host.children import LATE_SECONDS

BEAT_SECONDS = 0.1
_LONGEST_START_SECONDS = 60.0
_LONGEST_STOP_SECONDS = DRAIN_SECONDS + 2
_RETIRE_AFTER_SECONDS = 5.0  # in which no process was late

log = logging.getLogger(__name__)


@dataclass
class _Process:
    """What is known of one worker process."""

    last_beat: float | None = None
    silence: float = 0.0  # since that heartbeat, or since it was started or retired
    is_retired: bool = False


@dataclass
class Orders:
    """What the master must do now."""

    start: int = 0
    kill: dict[int, float] = field(default_factory=dict)  # each with the seconds that it was given
    retire: int | None = None


class Watch:
    """Decide from their heartbeats which worker processes to start, kill and retire."""

    def __init__(self, wanted: int, frozen_seconds: float, is_idle: Callable[[int], bool]) -> None:
        self._wanted, self._frozen_seconds, self._is_idle = wanted, frozen_seconds, is_idle
        self._processes: dict[int, _Process] = {}
        self._last_check = 0.0
        self._retire_at = 0.0

    def check(self, beats: Mapping[int, float | None], now: float) -> Orders:
        """`beats` has the time of each process's last heartbeat, or None while it is starting."""
        # If the master was itself paused or starved, the missed heartbeats prove nothing.
        elapsed, self._last_check = min(now - self._last_check, LATE_SECONDS / 2), now
        self._processes = {pid: self._processes.get(pid, _Process()) for pid in beats}
        orders, serving, late = Orders(), [], 0
        for pid, process in self._processes.items():
            has_beaten = beats[pid] != process.last_beat and not process.is_retired
            process.last_beat = beats[pid]
            process.silence = 0.0 if has_beaten else process.silence + elapsed
            if process.silence > (limit := self._limit(process)):
                orders.kill[pid] = limit
            elif process.is_retired:
                continue
            elif process.last_beat is not None and process.silence >= LATE_SECONDS:
                late += 1
            else:
                serving.append(pid)
        # At most one spare each, or an overloaded host would get ever more processes.
        orders.start = max(0, self._wanted - len(serving) - max(0, late - self._wanted))
        if late:
            self._retire_at = now + _RETIRE_AFTER_SECONDS
        elif len(serving) > self._wanted and now >= self._retire_at:
            self._retire_at = now + _RETIRE_AFTER_SECONDS
            # Only one with no client, since a drain cuts a long response.
            orders.retire = next(filter(self._is_idle, reversed(serving)), None)
            if orders.retire is not None:
                self._processes[orders.retire].is_retired = True
        return orders

    def _limit(self, process: _Process) -> float:
        if process.is_retired:
            return _LONGEST_STOP_SECONDS
        if process.last_beat is None:
            return max(_LONGEST_START_SECONDS, self._frozen_seconds)
        return self._frozen_seconds


class Master(Arbiter):  # type: ignore[misc]
    """gunicorn's master process. It follows a `Watch`, and sends heartbeats to our supervisor."""

    def __init__(
        self, app: Any, beat: Callable[[], None], frozen_seconds: float, ports: Collection[int]
    ) -> None:
        super().__init__(app)
        self._beat, self._ports = beat, ports
        self._watch = Watch(self.num_workers, frozen_seconds, self._is_idle)

    def wait_for_signals(self, timeout: float = 1.0) -> Any:
        return super().wait_for_signals(BEAT_SECONDS)

    def murder_workers(self) -> None:
        """Do nothing: `manage_workers` kills frozen processes too."""

    def manage_workers(self) -> None:
        self._beat()
        beats = {pid: worker.last_beat for pid, worker in self.WORKERS.items()}
        orders = self._watch.check(beats, time.monotonic())
        for pid, seconds in orders.kill.items():
            log.warning("process %d has been frozen for %g s; killing it", pid, seconds)
            self.kill_worker(pid, signal.SIGKILL)
            if worker := self.WORKERS.pop(pid, None):  # or gunicorn would blame a lack of memory
                worker.tmp.close()
        if orders.retire is not None:
            log.info("process %d is no longer needed as a spare; stopping it", orders.retire)
            self.kill_worker(orders.retire, signal.SIGTERM)
        for _ in range(orders.start):
            if len(self.WORKERS) >= self.num_workers:
                log.warning("a process has been silent for %g s; starting a spare", LATE_SECONDS)
            self.spawn_worker()
            self._beat()

    def _is_idle(self, pid: int) -> bool:
        with suppress(psutil.Error):
            connections = psutil.Process(pid).net_connections("tcp")
            return not any(each.raddr and each.laddr.port in self._ports for each in connections)
        return False
