"""Keep a set of child processes running. The caller supplies the time, and does the sleeping."""

import logging
import math
import signal
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from mynah_cluster.errors import EX_CONFIG, CacheMissing, ConfigError, MynahError
from mynah_cluster.host.children import LATE_SECONDS, Child

Role = Literal["front door", "router", "worker"]

_STABLE_SECONDS = 5.0  # a child that worked this long is not crash-looping
_LONGEST_DELAY_SECONDS = 30.0
_LONGEST_DELAY_AFTER_READY_SECONDS = 2.0  # for a child that did become ready
_LONGEST_START_SECONDS = 300.0
_LONGEST_STOP_SECONDS = 30.0  # longer than any child's own drain limit
_MOST_FAILED_LOADS = 8  # in a row, of settings that have worked before

log = logging.getLogger(__name__)


class Repair(Protocol):
    """A background job that restores the files for whose lack a child exited with CacheMissing."""

    @property
    def is_running(self) -> bool: ...

    def start(self) -> None:
        """Start the job, unless it is running."""

    def poll(self) -> None:
        """Check on the job without blocking. Raises MynahError, once, if it has failed."""

    def kill(self) -> None: ...


@dataclass(eq=False)
class _Run:
    """One child process, and the times of its heartbeats and deadlines."""

    child: Child
    last_heartbeat: float
    ready_at: float | None = None
    stop_deadline: float | None = None


@dataclass(eq=False)
class ProcessSpec:
    """A process that should always be running: how to start it, and its restart state."""

    name: str
    role: Role
    start: Callable[[int], Child]  # given the number of restarts
    leaves_first: bool = False  # stop before the replacement starts: a GPU cannot hold both
    current: _Run | None = None
    start_at: float = 0.0
    restarts: int = 0
    deaths: int = 0  # in a row, each soon after its start
    repair: Repair | None = None
    gets_spare: bool = False  # start the replacement as soon as heartbeats are late
    spare: _Run | None = None

    @property
    def is_ready(self) -> bool:
        return self.current is not None and self.current.ready_at is not None

    @property
    def is_under_repair(self) -> bool:
        return self.repair is not None and self.repair.is_running


def restart_delay(deaths: int) -> float:
    """Return the exponential back-off in seconds. The first restart is immediate."""
    return 0.0 if deaths <= 1 else min(_LONGEST_DELAY_SECONDS, 0.25 * 2.0 ** min(deaths - 2, 10))


class Supervisor:
    """Start child processes, restart those that die or freeze, and replace or drain them."""

    def __init__(self, specs: Sequence[ProcessSpec], frozen_seconds: float) -> None:
        self._specs = list(specs)
        self._frozen_seconds = frozen_seconds
        self._last_poll = 0.0
        self._was_ready = False
        self._to_replace: deque[ProcessSpec] = deque()
        self._successor: _Run | None = None  # the replacement for the first of those
        self._repaired_for: ProcessSpec | None = None  # whose replacement has had its one repair
        self._repairs = {spec.repair: spec.role for spec in specs if spec.repair}
        self._stopping: list[_Run] = []

    @property
    def is_ready(self) -> bool:
        return all(spec.is_ready for spec in self._specs)

    @property
    def is_changing(self) -> bool:
        return bool(self._to_replace or self._stopping)

    def poll(self, now: float) -> None:
        """Check every child once. Raises a child's error where restarting it cannot help."""
        # If this process was itself paused, the missed heartbeats say nothing of the children.
        was_paused, self._last_poll = now - self._last_poll > self._frozen_seconds / 2, now
        for run in self._runs():
            if run.child.has_beaten():
                run.last_heartbeat, run.ready_at = now, run.ready_at or now
            elif was_paused:
                run.last_heartbeat = now
        self._poll_repairs()
        for spec in self._specs:
            if spec.gets_spare:
                self._manage_spare(spec, now)
            if spec.current and (failure := self._failure(spec.current, now)):
                self._schedule_restart(spec, spec.current, failure, now)
            if spec.current is None and now >= spec.start_at and not spec.is_under_repair:
                spec.current = _Run(spec.start(spec.restarts), now)
        self._was_ready |= self.is_ready
        for run in [each for each in self._stopping if self._failure(each, now)]:
            if run.child.exit_code is None:
                log.warning("process %d did not stop in time; killing it", run.child.pid)
            run.child.kill()
            self._stopping.remove(run)
        self._replace_next(now)

    def replace_workers(self) -> None:
        """Queue a rolling restart. A worker stops once its successor is ready, except on a GPU."""
        waiting = list(self._to_replace)[1:]
        self._to_replace += [s for s in self._specs if s.role == "worker" and s not in waiting]

    def drain(self, role: Role, now: float) -> None:
        """Ask a role's processes to finish their work and exit, and do not restart them."""
        self._stop_replacing()
        for spec in [spec for spec in self._specs if spec.role == role]:
            self._specs.remove(spec)
            if spec.repair:
                spec.repair.kill()
            for run in filter(None, (spec.current, spec.spare)):
                self._ask_to_stop(run, now)

    def kill_all(self) -> None:
        for run in self._runs():
            run.child.kill()
        for repair in self._repairs:
            repair.kill()
        self._specs, self._successor, self._stopping = [], None, []

    def _runs(self) -> list[_Run]:
        current = (run for spec in self._specs for run in (spec.current, spec.spare))
        return [each for each in (*current, self._successor, *self._stopping) if each]

    def _failure(self, run: _Run, now: float) -> str | None:
        """Say why a child must be given up, or return None if it is healthy."""
        if (code := run.child.exit_code) is not None:
            return f"exited with {code}" if code >= 0 else f"died: {signal.strsignal(-code)}"
        if run.stop_deadline is not None:
            return "overstayed" if now > run.stop_deadline else None
        limit = self._frozen_seconds if run.ready_at else _LONGEST_START_SECONDS
        return f"has been frozen for {limit:g} s" if now - run.last_heartbeat > limit else None

    def _is_serving(self, role: Role) -> bool:
        return any(spec.role == role and spec.is_ready for spec in self._specs)

    def _poll_repairs(self) -> None:
        for repair, role in self._repairs.items():
            try:
                repair.poll()
            except MynahError as error:
                if isinstance(error, ConfigError) and not self._is_serving(role):
                    raise
                log.error("%s", error)  # the child fails again, which starts another repair

    def _start_repair(self, spec: ProcessSpec, run: _Run) -> bool:
        """Start the repair if the child has exited for lack of its files, and say if so."""
        if spec.repair is None or run.child.exit_code != CacheMissing.exit_code:
            return False
        log.warning("the converted model of %s has gone; converting it again", spec.name)
        spec.repair.start()
        return True

    def _manage_spare(self, spec: ProcessSpec, now: float) -> None:
        if spec.current is None or spec.current.ready_at is None:
            return
        is_late = now - spec.current.last_heartbeat > LATE_SECONDS
        if spec.spare is None and is_late:
            log.warning("%s has been silent for %g s; starting a spare", spec.name, LATE_SECONDS)
            spec.spare = _Run(spec.start(spec.restarts + 1), now)
        elif spec.spare and not is_late:
            self._ask_to_stop(spec.spare, now)
            spec.spare = None

    def _raise_if_hopeless(self, spec: ProcessSpec, run: _Run, code: int | None, why: str) -> None:
        if not self._was_ready:
            if not (spec.is_under_repair and spec.deaths == 0):
                raise (ConfigError if code == EX_CONFIG else MynahError)(why)
        elif code == EX_CONFIG and not self._is_serving(spec.role):
            if run.ready_at is not None:  # it did load, so it is the router that refuses it
                raise ConfigError(why)
            # These settings have worked, so the host is at fault, and systemd should try again.
            if spec.deaths >= _MOST_FAILED_LOADS:
                raise MynahError(why)

    def _schedule_restart(self, spec: ProcessSpec, run: _Run, failure: str, now: float) -> None:
        code = run.child.exit_code
        message, spec.current, spec.spare = run.child.kill(), spec.spare, None
        death = f"{spec.name} (pid {run.child.pid}) {failure}"
        self._start_repair(spec, run)
        self._raise_if_hopeless(spec, run, code, message or f"{death} while starting")
        was_stable = run.ready_at is not None and now - run.ready_at > _STABLE_SECONDS
        spec.deaths = 1 if was_stable else spec.deaths + 1
        spec.restarts += 1
        delay = restart_delay(spec.deaths)
        if run.ready_at is not None:
            delay = min(delay, _LONGEST_DELAY_AFTER_READY_SECONDS)
        spec.start_at = now + delay
        when = f" in {delay:g} s" if delay else ""
        log.warning("%s%s; restarting it%s", death, message and f": {message}", when)

    def _replace_next(self, now: float) -> None:
        if not self._to_replace or self._stopping:
            return
        if (spec := self._to_replace[0]).is_under_repair and self._successor is None:
            return
        if self._successor is None and spec.leaves_first and spec.start_at < math.inf:
            if spec.current:
                self._ask_to_stop(spec.current, now)
            spec.current, spec.start_at = None, math.inf
        elif self._successor is None:
            self._successor = _Run(spec.start(spec.restarts), now)
        elif failure := self._failure(self._successor, now):
            if self._repaired_for is not spec and self._start_repair(spec, self._successor):
                self._successor.child.kill()
                self._successor, self._repaired_for = None, spec
                return
            why = self._stop_replacing() or f"it {failure}"
            log.error("%s is not replaced, nor those after it: %s", spec.name, why)
        elif self._successor.ready_at:
            if spec.current:
                self._ask_to_stop(spec.current, now)
            spec.current, spec.start_at, self._successor = self._successor, now, None
            self._to_replace.popleft()
            self._repaired_for = None
            log.info("%s is replaced", spec.name)

    def _stop_replacing(self) -> str:
        successor, self._successor, self._repaired_for = self._successor, None, None
        if self._to_replace and self._to_replace[0].start_at == math.inf:
            self._to_replace[0].start_at = 0.0  # the old process has exited, so keep trying
        self._to_replace.clear()
        return successor.child.kill() if successor else ""

    def _ask_to_stop(self, run: _Run, now: float) -> None:
        run.child.ask_to_stop()
        run.stop_deadline = now + _LONGEST_STOP_SECONDS
        self._stopping.append(run)
