"""Run a cell's router, which workers and front doors connect to."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mynah_cluster.cli import hosting
from mynah_cluster.cluster import launch, roles
from mynah_cluster.cluster import shape as shapes
from mynah_cluster.errors import ConfigError, Problems
from mynah_cluster.paths import expanded
from mynah_cluster.wire import keys

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    text = f"ipc://PATH or tcp://HOST:PORT; repeat it for several ({hosting.DEFAULT_ROUTER})"
    add("--bind", action="append", metavar="ADDRESS", help=text)
    add("--key", metavar="FILE", help="for TCP: the router's .key_secret, from `mynah keys`")
    add("--allow", metavar="FOLDER", help="for TCP: the .key files of the hosts that may join")
    text = "a served name, to fix the default and the order; repeat it (as workers arrive)"
    add("--model", action="append", default=[], metavar="NAME", help=text)
    add("--max-streams", type=int, metavar="N", help="admitted at once (what the hosts offer)")
    hosting.add_queue_arguments(parser)
    hosting.add_process_arguments(parser)


def run(arguments: Namespace) -> None:
    problems = Problems()
    with problems:
        limits = shapes.limits(hosting.wishes(arguments))
    with problems:
        doorway = _doorway(arguments)
    problems.raise_all()

    with ExitStack() as held:
        for address in doorway.addresses:
            if address.startswith("ipc://"):
                held.enter_context(_exclusive(Path(address.removeprefix("ipc://"))))
        launch.run(
            [roles.router(doorway, limits, arguments.model)],
            limits.frozen_seconds,
            on_ready=lambda: log.info("ready: %s", " and ".join(doorway.addresses)),
            drains="router",
        )


def _doorway(arguments: Namespace) -> keys.BindAddress:
    if (arguments.key is None) != (arguments.allow is None):
        raise ConfigError("--key and --allow go together")
    addresses = tuple(dict.fromkeys(arguments.bind or [hosting.DEFAULT_ROUTER]))
    for address in addresses:
        keys.check_address(address, has_keys=arguments.key is not None)
    if arguments.key is None:
        return keys.BindAddress(addresses)
    if not (allowed := expanded(arguments.allow)).is_dir():
        raise ConfigError(f"--allow must be a folder of {keys.PUBLIC} files, and {allowed} is none")
    for path in allowed.glob(f"[!.]*{keys.PUBLIC}"):
        keys.read(path, "public")
    return keys.BindAddress(addresses, keys.read(expanded(arguments.key), "secret"), str(allowed))


@contextmanager
def _exclusive(path: Path) -> Iterator[None]:
    """ZeroMQ would take the path from a live router, or from any file, without a word."""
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
        yield
    finally:
        lock.release()
