"""The front door's process: gunicorn, on a socket that it inherits."""

import logging
import socket
from typing import Any, ClassVar

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from msgspec import Struct
from uvicorn_worker import UvicornWorker

from mynah_cluster import logs
from mynah_cluster.config.policy import Policy
from mynah_cluster.frontdoor.app import create_app
from mynah_cluster.frontdoor.client import RouterClient
from mynah_cluster.frontdoor.middleware.limits import MAX_BODY_BYTES
from mynah_cluster.frontdoor.network.protocols import HttpProtocol, WebSocketProtocol
from mynah_cluster.frontdoor.shutdown import DRAIN_SECONDS
from mynah_cluster.host import children
from mynah_cluster.wire.keys import Endpoint
from mynah_cluster.wire.messages import Join


class FrontDoorSettings(Struct, frozen=True):
    """What the supervisor passes to a front door's process."""

    router: Endpoint
    listener_fd: int
    processes: int
    policy: Policy = Policy()
    wyoming_fd: int | None = None


class _Worker(UvicornWorker):  # type: ignore[misc]
    """A gunicorn worker that runs uvicorn with our connection classes."""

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


class _Arbiter(Arbiter):  # type: ignore[misc]
    """gunicorn's master process, which also sends heartbeats to our supervisor."""

    def murder_workers(self) -> None:  # which its main loop calls about once a second
        self.app.parent.beat()
        super().murder_workers()


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    """gunicorn's configuration, and the app that each of its workers loads."""

    def __init__(self, settings: FrontDoorSettings, parent: children.Parent) -> None:
        self.parent = parent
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
            "when_ready": lambda _: self.parent.beat(),  # its main loop first sleeps for a second
            "post_fork": self._count_restarts,
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        router = RouterClient(self._settings.router, Join(socket.gethostname(), self._restarts))
        return create_app(router, self._settings.policy, self._settings.wyoming_fd)

    def _count_restarts(self, arbiter: Any, worker: Any) -> None:
        self._restarts += max(0, worker.age - self._settings.processes)


def run(settings: FrontDoorSettings, parent: children.Parent) -> None:
    HttpProtocol.header_timeout = settings.policy.client_timeout
    # RequestLimits aborts a response that way on purpose, and the request's log line says why.
    logging.getLogger("uvicorn.error").addFilter(
        lambda record: "without completing response" not in str(record.msg)
    )
    _Arbiter(_Gunicorn(settings, parent)).run()


if __name__ == "__main__":
    children.run_as_child(run, FrontDoorSettings, forks=True)
