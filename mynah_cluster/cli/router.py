"""Run the router, which admits requests from front doors and assigns them to workers."""

import logging
import socket
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mynah_cluster.cli import hosting
from mynah_cluster.cli.reloading import Reloader
from mynah_cluster.cluster import launch, roles
from mynah_cluster.cluster import shape as shapes
from mynah_cluster.config.flags import add_command_flags
from mynah_cluster.config.settings import Config
from mynah_cluster.errors import ConfigError, Problems
from mynah_cluster.host import updates
from mynah_cluster.paths import expanded
from mynah_cluster.wire import keys

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add_command_flags(parser, "router")


def run(arguments: Namespace) -> None:
    problems = Problems()
    config, _ = hosting.configure("router", arguments, problems)
    with problems:
        bind = _bind_address(config)
    problems.raise_all()

    limits, lineup_fd = shapes.limits(hosting.shape_request(config)), updates.create()
    with ExitStack() as locks:
        for address in bind.addresses:
            if address.startswith("ipc://"):
                locks.enter_context(_exclusive(Path(address.removeprefix("ipc://"))))
        launch.run(
            [roles.router(bind, limits, config.model, lineup_fd=lineup_fd)],
            config.heartbeat_timeout,
            on_ready=lambda: log.info("ready: %s", " and ".join(bind.addresses)),
            drains="router",
            reloading=Reloader("router", arguments, config, lineup_fd=lineup_fd),
        )


def _bind_address(config: Config) -> keys.BindAddress:
    config.require_valid("key", "allow")
    if (config.key is None) != (config.allow is None):
        raise ConfigError(f"{config.label('key')} and {config.label('allow')} go together")
    addresses = tuple(dict.fromkeys(config.bind))
    for address in addresses:
        keys.check_address(address, has_keys=config.key is not None)
    if config.key is None or config.allow is None:
        return keys.BindAddress(addresses)
    if not (allowed := expanded(config.allow)).is_dir():
        label = config.label("allow")
        raise ConfigError(f"{label} must be a folder of {keys.PUBLIC} files, and {allowed} is none")
    for path in allowed.glob(f"[!.]*{keys.PUBLIC}"):
        keys.read(path, "public")
    return keys.BindAddress(addresses, keys.read(expanded(config.key), "secret"), str(allowed))


@contextmanager
def _exclusive(path: Path) -> Iterator[None]:
    """Lock a socket's path, since ZeroMQ would silently replace a live socket or any file there."""
    from filelock import FileLock, Timeout

    if path.exists() and not path.is_socket():
        raise ConfigError(f"{path} exists, and is not a socket")
    lock = FileLock(f"{path}.lock", timeout=0)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise ConfigError(f"another router is listening on {path}") from None
    except OSError as error:
        raise ConfigError(f"cannot listen on {path}: {error.strerror}; see --bind") from None
    try:
        with socket.socket(socket.AF_UNIX) as probe:  # a router's lock file may have been deleted
            probe.settimeout(1)
            if probe.connect_ex(str(path)) == 0:
                raise ConfigError(f"another router is listening on {path}")
        yield
    finally:
        lock.release()
