"""The front door's process: gunicorn, on a socket that it inherits."""

import asyncio
import logging
import os
import socket
from typing import Any, ClassVar

from gunicorn.app.base import BaseApplication
from msgspec import Struct
from uvicorn_worker import UvicornWorker

from mynah_cluster import logs
from mynah_cluster.config.policy import Policy
from mynah_cluster.config.settings import TimeoutConfig
from mynah_cluster.frontdoor.app import create_app
from mynah_cluster.frontdoor.arbiter import BEAT_SECONDS, Master
from mynah_cluster.frontdoor.client import RouterClient
from mynah_cluster.frontdoor.middleware.limits import MAX_BODY_BYTES
from mynah_cluster.frontdoor.network.protocols import HttpProtocol, WebSocketProtocol
from mynah_cluster.frontdoor.shutdown import DRAIN_SECONDS
from mynah_cluster.host import children, updates
from mynah_cluster.wire.keys import Endpoint
from mynah_cluster.wire.messages import Join

_MEMORY_FOLDER = "/dev/shm"


class FrontDoorSettings(Struct, frozen=True):
    """What the supervisor passes to a front door's process."""

    router: Endpoint
    listener_fd: int
    processes: int
    policy: Policy = Policy()
    wyoming_fd: int | None = None
    frozen_seconds: float = TimeoutConfig.heartbeat_timeout
    policy_fd: int | None = None  # where a reload publishes another policy


class _Worker(UvicornWorker):  # type: ignore[misc]
    """A gunicorn worker that runs uvicorn with our connection classes, and sends heartbeats."""

    CONFIG_KWARGS: ClassVar[dict[str, Any]] = {
        "loop": "uvloop",
        "http": HttpProtocol,
        "ws": WebSocketProtocol,
        "ws_max_size": MAX_BODY_BYTES,
        "ws_per_message_deflate": False,
        # A ping may wait behind minutes of unread audio. TCP itself finds a peer that has gone.
        "ws_ping_timeout": None,
        "lifespan": "on",
        "access_log": False,
        "server_header": False,
        "timeout_graceful_shutdown": DRAIN_SECONDS,
    }

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._before_first_beat = self.tmp.last_update()
        self._is_beating = False

    @property
    def last_beat(self) -> float | None:
        """In the master: when the event loop last ran, or None if it does not serve yet."""
        found: float = self.tmp.last_update()
        return None if found == self._before_first_beat else found

    def init_process(self) -> None:
        children.die_with_parent()
        if os.getppid() != self.ppid:  # the master was already gone
            raise SystemExit
        super().init_process()

    async def callback_notify(self) -> None:
        """Start the heartbeats. uvicorn calls this once it serves, but then too rarely."""
        if not self._is_beating:
            self._is_beating = True
            self._beat()

    def _beat(self) -> None:
        asyncio.get_running_loop().call_later(BEAT_SECONDS, self._beat)
        self.notify()


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    """gunicorn's configuration, and the app that each of its workers loads."""

    def __init__(self, settings: FrontDoorSettings, parent: children.Parent) -> None:
        self._settings = settings
        self._restarts = parent.restarts
        super().__init__()

    def load_config(self) -> None:
        options = {
            "bind": f"fd://{self._settings.listener_fd}",
            "workers": self._settings.processes,
            "worker_class": _Worker,
            "keepalive": 130,  # longer than clients keep idle connections, so they close first
            "graceful_timeout": DRAIN_SECONDS + 2,
            "control_socket_disable": True,  # every instance of a user would share its path
            "loglevel": "warning",
            "on_starting": lambda _: logs.adopt("gunicorn.error"),
            # Heartbeats touch a file, which must wait for no disk, and need no folder in /tmp.
            "worker_tmp_dir": _MEMORY_FOLDER if os.access(_MEMORY_FOLDER, os.W_OK) else None,
            "post_fork": self._count_restarts,
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        router = RouterClient(self._settings.router, Join(socket.gethostname(), self._restarts))
        policies = updates.Reader(self._settings.policy_fd, Policy)
        policy = policies.latest() or self._settings.policy
        return create_app(router, policy, self._settings.wyoming_fd, policies)

    def _count_restarts(self, arbiter: Any, worker: Any) -> None:
        self._restarts += max(0, worker.age - self._settings.processes)


def run(settings: FrontDoorSettings, parent: children.Parent) -> None:
    HttpProtocol.header_timeout = settings.policy.client_timeout
    logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)
    ports = [_port(fd) for fd in (settings.listener_fd, settings.wyoming_fd) if fd is not None]
    Master(_Gunicorn(settings, parent), parent.beat, settings.frozen_seconds, ports).run()


def _port(fd: int) -> int:
    with socket.socket(fileno=os.dup(fd)) as listener:
        return int(listener.getsockname()[1])


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drop uvicorn's errors for a request that was aborted on purpose, or cut by a drain's end.

    The request's own log line says why.
    """
    was_cut = record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError)
    if "graceful shutdown exceeded" in str(record.msg):
        record.msg = f"cutting %s connection(s) that are still open after {DRAIN_SECONDS} s"
        record.levelno, record.levelname = logging.WARNING, "WARNING"
    return not was_cut and "without completing response" not in str(record.msg)


if __name__ == "__main__":
    children.run_as_child(run, FrontDoorSettings)
