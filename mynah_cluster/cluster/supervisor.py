"""Keep a set of child processes running."""

import logging
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mynah_cluster.errors import EX_CONFIG, ConfigError, MynahError
from mynah_cluster.host.children import Child

_STEADY_SECONDS = 30.0  # a child that lived this long is not crash-looping
_LONGEST_DELAY_SECONDS = 30.0

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Post:
    """A place in the cluster that one child after another fills."""

    name: str
    start: Callable[[], Child]
    child: Child | None = None
    start_at: float = 0.0
    deaths: int = 0  # in a row, each soon after its start


def restart_delay(deaths: int) -> float:
    return 0.0 if deaths <= 1 else min(_LONGEST_DELAY_SECONDS, 0.25 * 2.0 ** min(deaths - 2, 10))


class Supervisor:
    def __init__(self, posts: Sequence[Post]) -> None:
        self._posts = posts

    def tend(self, *, restart: bool) -> None:
        """Start what is due. Without `restart`, a death is raised, with the child's message."""
        now = time.monotonic()
        for post in self._posts:
            if post.child and (code := post.child.exit_code) is not None:
                message, pid, post.child = post.child.kill(), post.child.pid, None
                death = f"{post.name} (pid {pid}) {_fate(code)}"
                if not restart:
                    kind = ConfigError if code == EX_CONFIG else MynahError
                    raise kind(message or f"{death} while starting")
                post.deaths = 1 if now - post.start_at > _STEADY_SECONDS else post.deaths + 1
                delay = restart_delay(post.deaths)
                post.start_at = now + delay
                when = f" in {delay:g} s" if delay else ""
                log.warning("%s%s; restarting it%s", death, message and f": {message}", when)
            if post.child is None and now >= post.start_at:
                post.child, post.start_at = post.start(), now

    def kill_all(self) -> None:
        for post in self._posts:
            if post.child:
                post.child.kill()
                post.child = None


def _fate(code: int) -> str:
    return f"exited with {code}" if code >= 0 else f"died: {signal.strsignal(-code)}"
