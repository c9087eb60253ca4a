"""Run the three roles on this host until a signal says to stop."""

import errno
import http.client
import json
import os
import resource
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial

from mynah_cluster.cluster.shape import Shape
from mynah_cluster.cluster.supervisor import Post, Supervisor
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.errors import ConfigError, first_line
from mynah_cluster.frontdoor import process as frontdoor
from mynah_cluster.frontdoor.policy import Policy
from mynah_cluster.host.children import Child
from mynah_cluster.router import process as router
from mynah_cluster.worker import process as worker

_POLL_SECONDS = 0.05
_LONGEST_SOCKET_FOLDER = 70  # a Unix socket's whole path may have about 100 bytes


def listen(host: str, port: int) -> socket.socket:
    """Take the port before any download, so that a clash is reported at once."""
    if not 0 <= port <= 65535:
        raise ConfigError(f"--port must be from 0 to 65535, not {port}")
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConfigError(
                f"port {port} on {host} is already in use; choose another with --port"
            ) from None
        raise ConfigError(f"cannot listen on {host} port {port}: {first_line(error)}") from None
    # Connections inherit these. Without the first, the kernel queues minutes of audio, and a
    # steady reader looks stalled. Without the second, closing on a stalled one never completes.
    for name, value in {"TCP_NOTSENT_LOWAT": 64 << 10, "TCP_USER_TIMEOUT": 70_000}.items():
        if hasattr(socket, name):
            listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return listener


def own_address(listener: socket.socket) -> tuple[str, int]:
    """Where a client on this host reaches the listener."""
    host, port = listener.getsockname()[:2]
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port


def run(
    listener: socket.socket,
    models: Sequence[PreparedModel],
    shape: Shape,
    on_ready: Callable[[], None],
    policy: Policy,
) -> None:
    """SIGTERM lets open responses finish. Ctrl-C, or a second signal, stops everything at once."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: signals.append(number))
    _raise_open_file_limit()

    short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_FOLDER
    with tempfile.TemporaryDirectory(prefix="mynah-", dir=None if short else "/tmp") as private:
        door, *others = _posts(f"ipc://{private}/router", listener, models, shape, policy)
        supervisor = Supervisor([*others, door])
        try:
            ready = False
            while not signals:
                supervisor.tend(restart=ready)
                if not ready and (ready := _workers_up(listener, policy) == len(shape.cpu_sets)):
                    on_ready()
                time.sleep(_POLL_SECONDS)
            if signals == [signal.SIGTERM] and ready and door.child:
                listener.close()
                _drain(door.child, interrupted=lambda: len(signals) > 1)
        finally:
            supervisor.kill_all()


def _posts(
    address: str,
    listener: socket.socket,
    models: Sequence[PreparedModel],
    shape: Shape,
    policy: Policy,
) -> list[Post]:
    def post(name: str, module: str, settings: object, **how: Sequence[int]) -> Post:
        return Post(name, partial(Child, name, module, settings, **how))

    fd = listener.fileno()
    door = frontdoor.FrontDoorSettings(address, fd, shape.front_doors, policy)
    routing = router.RouterSettings(address, shape.limits)
    posts = [
        post("front door", frontdoor.__name__, door, cpus=shape.reserved_cpus, fds=[fd]),
        post("router", router.__name__, routing, cpus=shape.reserved_cpus),
    ]
    lineup = tuple(model.card.name for model in models)
    for number, cpus in enumerate(shape.cpu_sets):
        model = models[number % len(models)]
        settings = worker.WorkerSettings(address, model, lineup, cpus, shape.slots, shape.max_batch)
        posts.append(post(f"worker {number}", worker.__name__, settings, cpus=cpus))
    return posts


def _workers_up(listener: socket.socket, policy: Policy) -> int:
    """Ask as a client would, so that "ready" means that the whole path works."""
    try:
        with closing(http.client.HTTPConnection(*own_address(listener), timeout=0.5)) as client:
            key = next(iter(policy.access.keys), "")
            client.request("GET", "/health", headers={"X-API-Key": key})
            response = client.getresponse()
            return len(json.load(response)["workers"]) if response.status == 200 else 0
    except (OSError, http.client.HTTPException):
        return 0


def _drain(door: Child, interrupted: Callable[[], bool]) -> None:
    door.ask_to_stop()
    deadline = time.monotonic() + frontdoor.DRAIN_SECONDS + 5
    while door.exit_code is None and not interrupted() and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _raise_open_file_limit() -> None:
    """Every stream is a connection, and the usual soft limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
