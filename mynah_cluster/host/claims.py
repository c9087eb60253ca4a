"""Tell other mynah processes on this host which CPUs are pinned, so that they can avoid them.

A claim is a socket in Linux's abstract namespace, named for its CPU and its process. It needs no
shared folder, and ends with the process, however that ends. Other systems pin nothing.
"""

import errno
import logging
import os
import re
import secrets
import socket
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from mynah_cluster.host.cpus import Cpus

_PREFIX = "mynah-cpus"
_LOCK_SECONDS = 2.0  # any user can hold the lock, so it may only delay a start

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Claims:
    """The ids of the other processes that have claimed each CPU."""

    holders: dict[int, set[int]]

    def free_first(self, cpus: Cpus) -> Cpus:
        """Reorder CPUs so that those with the fewest claims come first."""
        ordered = sorted(cpus.allowed, key=lambda cpu: len(self.holders.get(cpu, ())))
        return replace(cpus, allowed=tuple(ordered))

    def take(self, cpus: Iterable[int]) -> None:
        """Claim CPUs until this process ends, and warn of those that are shared."""
        shared: dict[int, list[int]] = {}
        for cpu in sorted(cpus):
            # The token is for containers that share a network, where process ids repeat.
            name = f"\0{_PREFIX}/{cpu}/{os.getpid()}/{secrets.token_hex(4)}"
            with suppress(OSError), socket.socket(socket.AF_UNIX) as claim:
                claim.bind(name)
                claim.detach()
            for pid in self.holders.get(cpu, ()):
                shared.setdefault(pid, []).append(cpu)
        for pid, own in shared.items():
            log.warning(
                "sharing CPU %s with %s, so both may stall; run fewer workers, or give each its "
                "own CPUs with taskset or a profile's cpu_sets",
                ", ".join(map(str, own)),
                _described(pid),
            )


@contextmanager
def locked() -> Iterator[Claims]:
    """Yield the current claims. A process that starts meanwhile waits, and so sees ours."""
    with socket.socket(socket.AF_UNIX) as lock:
        deadline = time.monotonic() + _LOCK_SECONDS
        while sys.platform == "linux" and _is_held(lock) and time.monotonic() < deadline:
            time.sleep(0.01)
        yield _read()


def _is_held(lock: socket.socket) -> bool:
    """Try to take the lock, and say whether another process has it."""
    try:
        lock.bind(f"\0{_PREFIX}/lock")
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False


def _read() -> Claims:
    holders: dict[int, set[int]] = {}
    with suppress(OSError):
        table = Path("/proc/net/unix").read_text(errors="replace")
        for cpu, pid in re.findall(rf" @{_PREFIX}/(\d+)/(\d+)/", table):
            holders.setdefault(int(cpu), set()).add(int(pid))
    return Claims(holders)


def _described(pid: int) -> str:
    """Name a process. Its flags are left out, since they may be another user's."""
    with suppress(psutil.Error, OverflowError):
        words = psutil.Process(pid).cmdline()
        for command in ("serve", "workers", "bench"):
            if command in words:
                return f"`mynah {command}` (pid {pid})"
    return f"another mynah process (pid {pid})"
