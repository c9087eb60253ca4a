"""Run a cluster that only this process can use."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from mynah_cluster.book.speaking.client import Client
from mynah_cluster.config.declaration import flag_name
from mynah_cluster.errors import EX_CONFIG, MynahError
from mynah_cluster.host.cleanup import temporary_folder
from mynah_cluster.qualify.server import StartError, served


@contextmanager
def cluster(settings: Mapping[str, object]) -> Iterator[Client]:
    """Start `mynah serve` with these settings, of which None means its default."""
    flags = [_flag(name, value) for name, value in settings.items() if value is not None]
    key = secrets.token_hex(16)  # a loopback port is open to the host's other users
    with temporary_folder() as folder:
        (key_file := folder / "key").write_text(key)
        try:
            with served(*flags, f"--api-key-file={key_file}") as (url, _):
                yield Client(url, key)
        except StartError as error:
            if error.server_exit_code in (MynahError.exit_code, EX_CONFIG):
                raise SystemExit(error.server_exit_code) from None  # it has printed the reason
            raise


def _flag(name: str, value: object) -> str:
    if isinstance(value, bool):
        return flag_name(name if value else f"no_{name}")
    return f"{flag_name(name)}={value}"
