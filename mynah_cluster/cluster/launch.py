"""The supervisor's main loop: poll the children, handle signals and notify systemd."""

import os
import resource
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple, Protocol

from mynah_cluster.cluster.supervisor import ProcessSpec, Role, Supervisor
from mynah_cluster.host.cleanup import temporary_folder
from mynah_cluster.host.systemd import Notifier

_POLL_SECONDS = 0.05
_LONGEST_SOCKET_FOLDER = 70  # a Unix socket's whole path may have about 100 bytes


class Reloaded(NamedTuple):
    """The end of a reload."""

    status: str
    is_unchanged: bool = False  # the settings were good, and had nothing to apply


class Reloading(Protocol):
    """Reads a command's settings again, and applies them. No method blocks for long."""

    def begin(self) -> bool:
        """Start a reload, in place of any other. Returns False if it must be asked again later."""

    def poll(self) -> Reloaded | None:
        """Do what is due. Returns a reload's result, once."""

    def close(self) -> None: ...


class _NoReloading:
    """The `Reloading` of a command that has no settings to read."""

    _has_begun = False

    def begin(self) -> bool:
        self._has_begun = True
        return True

    def poll(self) -> Reloaded | None:
        has_begun, self._has_begun = self._has_begun, False
        return Reloaded("", is_unchanged=True) if has_begun else None

    def close(self) -> None:
        pass


def run(
    specs: Sequence[ProcessSpec],
    frozen_seconds: float,
    on_ready: Callable[[], None],
    *,
    drains: Role,
    is_serving: Callable[[], bool] = lambda: True,
    listener: socket.socket | None = None,
    reloading: Reloading | None = None,
) -> None:
    """Supervise the processes until a signal stops them.

    SIGTERM lets the role `drains` finish its work. SIGHUP reloads the settings, and if that
    changes nothing, replaces the workers. Ctrl-C, or a second SIGTERM, stops everything at once.
    """
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    _raise_open_file_limit()
    supervisor, systemd, terminals = Supervisor(specs, frozen_seconds), Notifier(), _terminals()
    state, reloading, wants_reload = "starting", reloading or _NoReloading(), False
    try:
        while state != "draining" or supervisor.is_changing:
            supervisor.poll(now := time.monotonic())
            systemd.beat()
            if state == "starting" and supervisor.is_ready and is_serving():
                state = "serving"
                on_ready()
                systemd.send(READY=1)
            if state == "serving":
                if wants_reload and reloading.begin():
                    wants_reload = False
                    systemd.reloading()
                if reloaded := reloading.poll():
                    systemd.send(READY=1, STATUS=" ".join(reloaded.status.split()))
                    if reloaded.is_unchanged:
                        supervisor.replace_workers()
            match signals.pop(0) if signals else None:
                case None:
                    time.sleep(_POLL_SECONDS)
                case signal.SIGHUP if _terminals() == terminals:  # else the terminal has closed
                    wants_reload = True
                case signal.SIGTERM if state == "serving":
                    state = "draining"
                    systemd.send(STOPPING=1)
                    reloading.close()
                    if listener:
                        listener.close()
                    supervisor.drain(drains, now)
                case _:
                    return
    finally:
        supervisor.kill_all()
        reloading.close()


@contextmanager
def private_address() -> Iterator[str]:
    """Make a socket address in a temporary folder that only this user can enter."""
    short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_FOLDER
    with temporary_folder(None if short else "/tmp") as private:
        yield f"ipc://{private}/router"


def _terminals() -> list[bool]:
    return [os.isatty(descriptor) for descriptor in range(3)]


def _raise_open_file_limit() -> None:
    """Raise the soft limit, usually 1,024, to the hard one: every stream is a connection."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
