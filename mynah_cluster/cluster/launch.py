"""The supervisor's main loop: poll the children, handle signals and notify systemd."""

import os
import resource
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from mynah_cluster.cluster.supervisor import ProcessSpec, Role, Supervisor
from mynah_cluster.host.cleanup import temporary_folder
from mynah_cluster.host.systemd import Notifier

_POLL_SECONDS = 0.05
_LONGEST_SOCKET_FOLDER = 70  # a Unix socket's whole path may have about 100 bytes


def run(
    specs: Sequence[ProcessSpec],
    frozen_seconds: float,
    on_ready: Callable[[], None],
    *,
    drains: Role,
    is_serving: Callable[[], bool] = lambda: True,
    listener: socket.socket | None = None,
) -> None:
    """Supervise the processes until a signal stops them.

    SIGTERM lets the role `drains` finish its work, and SIGHUP replaces the workers.
    Ctrl-C, or a second SIGTERM, stops everything at once.
    """
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))
    _raise_open_file_limit()
    supervisor, systemd, terminals = Supervisor(specs, frozen_seconds), Notifier(), _terminals()
    state = "starting"
    try:
        while state != "draining" or supervisor.is_changing:
            supervisor.poll(now := time.monotonic())
            systemd.beat()
            if state == "starting" and supervisor.is_ready and is_serving():
                state = "serving"
                on_ready()
                systemd.send(READY=1)
            match signals.pop(0) if signals else None:
                case None:
                    time.sleep(_POLL_SECONDS)
                case signal.SIGHUP if _terminals() == terminals:  # else the terminal has closed
                    if state == "serving":
                        supervisor.replace_workers()
                case signal.SIGTERM if state == "serving":
                    state = "draining"
                    systemd.send(STOPPING=1)
                    if listener:
                        listener.close()
                    supervisor.drain(drains, now)
                case _:
                    return
    finally:
        supervisor.kill_all()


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
