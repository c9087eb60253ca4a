"""The front door's process: gunicorn, on a socket that it inherits."""

import logging
from typing import Any, ClassVar

from gunicorn.app.base import BaseApplication
from msgspec import Struct
from uvicorn_worker import UvicornWorker

from mynah_cluster.frontdoor.app import create_app
from mynah_cluster.frontdoor.policy import Policy
from mynah_cluster.host import children

DRAIN_SECONDS = 20


class FrontDoorSettings(Struct, frozen=True):
    router: str
    listener_fd: int
    processes: int
    policy: Policy = Policy()


class _Worker(UvicornWorker):  # type: ignore[misc]
    CONFIG_KWARGS: ClassVar[dict[str, Any]] = {
        "loop": "uvloop",
        "http": "httptools",
        "ws": "none",
        "lifespan": "on",
        "access_log": False,
        "server_header": False,
        "timeout_graceful_shutdown": DRAIN_SECONDS,
    }


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: FrontDoorSettings) -> None:
        self._settings = settings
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
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return create_app(self._settings.router, self._settings.policy)


def run(settings: FrontDoorSettings) -> None:
    # That is how the guard aborts a response, and it has logged why.
    logging.getLogger("uvicorn.error").addFilter(
        lambda record: "without completing response" not in str(record.msg)
    )
    _Gunicorn(settings).run()


if __name__ == "__main__":
    children.run_as_child(run, FrontDoorSettings)
