"""Keep a set of child processes running. It is told the time, and never sleeps."""

import logging
import math
import signal
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from mynah_cluster.errors import EX_CONFIG, ConfigError, MynahError
from mynah_cluster.host.children import Child

Role = Literal["front door", "router", "worker"]

_STEADY_SECONDS = 5.0  # a child that worked this long is not crash-looping
_LONGEST_DELAY_SECONDS = 30.0
_LONGEST_DELAY_OF_A_STARTER_SECONDS = 2.0  # one that did start is worth more than it costs
_LONGEST_START_SECONDS = 300.0
_LONGEST_RETIREMENT_SECONDS = 30.0  # a child keeps to a shorter limit of its own

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Run:
    child: Child
    heard_at: float
    ready_at: float | None = None
    leaves_by: float | None = None


@dataclass(eq=False)
class ProcessSpec:
    """A place in the cluster that one child after another fills."""

    name: str
    role: Role
    start: Callable[[int], Child]  # given the number of restarts
    leaves_first: bool = False  # a GPU has no room for a child and its successor
    holder: _Run | None = None
    start_at: float = 0.0
    restarts: int = 0
    deaths: int = 0  # in a row, each soon after its start

    @property
    def is_ready(self) -> bool:
        return self.holder is not None and self.holder.ready_at is not None


def restart_delay(deaths: int) -> float:
    return 0.0 if deaths <= 1 else min(_LONGEST_DELAY_SECONDS, 0.25 * 2.0 ** min(deaths - 2, 10))


class Supervisor:
    def __init__(self, posts: Sequence[ProcessSpec], frozen_seconds: float) -> None:
        self._posts = list(posts)
        self._frozen_seconds = frozen_seconds
        self._last_round = 0.0
        self._was_ready = False
        self._to_replace: deque[ProcessSpec] = deque()
        self._successor: _Run | None = None  # of the first of those
        self._leaving: list[_Run] = []

    @property
    def is_ready(self) -> bool:
        return all(post.is_ready for post in self._posts)

    @property
    def is_changing(self) -> bool:
        return bool(self._to_replace or self._leaving)

    def poll(self, now: float) -> None:
        """Raises a child's error where starting it again cannot help."""
        were_we_frozen, self._last_round = now - self._last_round > self._frozen_seconds / 2, now
        for tenure in self._tenures():
            if tenure.child.has_beaten():
                tenure.heard_at, tenure.ready_at = now, tenure.ready_at or now
            elif were_we_frozen:
                tenure.heard_at = now
        for post in self._posts:
            if post.holder and (fate := self._fate(post.holder, now)):
                self._bury(post, post.holder, fate, now)
            if post.holder is None and now >= post.start_at:
                post.holder = _Run(post.start(post.restarts), now)
        self._was_ready |= self.is_ready
        for tenure in [each for each in self._leaving if self._fate(each, now)]:
            tenure.child.kill()
            self._leaving.remove(tenure)
        self._replace_next(now)

    def replace_workers(self) -> None:
        """One at a time, each only once its successor is ready, if there is room for both."""
        waiting = list(self._to_replace)[1:]
        self._to_replace += [p for p in self._posts if p.role == "worker" and p not in waiting]

    def drain(self, role: Role, now: float) -> None:
        """Have these finish their work and go, for good."""
        self._stop_replacing()
        for post in [post for post in self._posts if post.role == role]:
            self._posts.remove(post)
            if post.holder:
                self._retire(post.holder, now)

    def kill_all(self) -> None:
        for tenure in self._tenures():
            tenure.child.kill()
        self._posts, self._successor, self._leaving = [], None, []

    def _tenures(self) -> list[_Run]:
        held = (post.holder for post in self._posts)
        return [each for each in (*held, self._successor, *self._leaving) if each]

    def _fate(self, tenure: _Run, now: float) -> str | None:
        """What has become of a child, if it is of no more use."""
        if (code := tenure.child.exit_code) is not None:
            return f"exited with {code}" if code >= 0 else f"died: {signal.strsignal(-code)}"
        if tenure.leaves_by is not None:
            return "overstayed" if now > tenure.leaves_by else None
        limit = self._frozen_seconds if tenure.ready_at else _LONGEST_START_SECONDS
        return f"has been frozen for {limit:g} s" if now - tenure.heard_at > limit else None

    def _bury(self, post: ProcessSpec, tenure: _Run, fate: str, now: float) -> None:
        is_misconfigured = tenure.child.exit_code == EX_CONFIG
        message, post.holder = tenure.child.kill(), None
        death = f"{post.name} (pid {tenure.child.pid}) {fate}"
        # While others of its kind still serve, they are not brought down with it.
        is_last = not any(other.role == post.role and other.is_ready for other in self._posts)
        if not self._was_ready or (is_misconfigured and is_last):
            kind = ConfigError if is_misconfigured else MynahError
            raise kind(message or f"{death} while starting")
        was_steady = tenure.ready_at is not None and now - tenure.ready_at > _STEADY_SECONDS
        post.deaths = 1 if was_steady else post.deaths + 1
        post.restarts += 1
        delay = restart_delay(post.deaths)
        if tenure.ready_at is not None:
            delay = min(delay, _LONGEST_DELAY_OF_A_STARTER_SECONDS)
        post.start_at = now + delay
        when = f" in {delay:g} s" if delay else ""
        log.warning("%s%s; restarting it%s", death, message and f": {message}", when)

    def _replace_next(self, now: float) -> None:
        if not self._to_replace or self._leaving:
            return
        post = self._to_replace[0]
        if self._successor is None and post.leaves_first and post.start_at < math.inf:
            if post.holder:
                self._retire(post.holder, now)
            post.holder, post.start_at = None, math.inf
        elif self._successor is None:
            self._successor = _Run(post.start(post.restarts), now)
        elif fate := self._fate(self._successor, now):
            why = self._stop_replacing() or f"it {fate}"
            log.error("%s is not replaced, nor those after it: %s", post.name, why)
        elif self._successor.ready_at:
            if post.holder:
                self._retire(post.holder, now)
            post.holder, post.start_at, self._successor = self._successor, now, None
            self._to_replace.popleft()
            log.info("%s is replaced", post.name)

    def _stop_replacing(self) -> str:
        successor, self._successor = self._successor, None
        if self._to_replace and self._to_replace[0].start_at == math.inf:
            self._to_replace[0].start_at = 0.0  # its holder has left, so keep trying
        self._to_replace.clear()
        return successor.child.kill() if successor else ""

    def _retire(self, tenure: _Run, now: float) -> None:
        tenure.child.ask_to_stop()
        tenure.leaves_by = now + _LONGEST_RETIREMENT_SECONDS
        self._leaving.append(tenure)
