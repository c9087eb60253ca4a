"""Create and read CURVE keys in ZeroMQ's certificate files, and check addresses."""

import ipaddress
import logging
import os
import re
import struct
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from mynah_cluster.errors import ConfigError, MynahError, quoted
from mynah_cluster.text import files

PUBLIC, SECRET = ".key", ".key_secret"
_LONGEST_IPC_PATH = 103
_TCP = re.compile(r"tcp://(\[[0-9a-fA-F:.]+\]|[\w.*-]+):(\d{1,5})")
_Z85_KEY = r"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}"

log = logging.getLogger(__name__)


class Endpoint(Struct, frozen=True):
    """Where a worker or a front door finds the router, and with which keys."""

    address: str
    secret_key: str | None = None
    router_key: str | None = None


class BindAddress(Struct, frozen=True):
    """Where the router listens. The keys apply to its TCP addresses."""

    addresses: tuple[str, ...]
    secret_key: str | None = None
    allowed: str | None = None  # a folder of public keys


def check_address(address: str, *, has_keys: bool) -> None:
    """Raise ConfigError for a malformed address, or one beyond this host that has no keys."""
    if address.startswith("ipc://"):
        if not 0 < len(os.fsencode(address.removeprefix("ipc://"))) <= _LONGEST_IPC_PATH:
            raise ConfigError(f"{address}: a socket's path has 1 to {_LONGEST_IPC_PATH} bytes")
    elif not (match := _TCP.fullmatch(address)) or not 0 < int(match[2]) <= 65535:
        raise ConfigError(f"{quoted(address)} is neither tcp://HOST:PORT nor ipc://PATH")
    elif not has_keys and not _is_loopback(match[1]):
        raise ConfigError(
            f"{address} reaches beyond this host, and would be unencrypted; "
            "make keys with `mynah keys`, and give them with --key"
        )


def create(folder: Path, name: str) -> tuple[Path, Path]:
    """Write a new key pair, and return its public and secret files. Neither may exist yet."""
    import zmq

    public, secret = (key.decode() for key in zmq.curve_keypair())
    lines = {PUBLIC: f'curve\n    public-key = "{public}"\n'}
    lines[SECRET] = f'{lines[PUBLIC]}    secret-key = "{secret}"\n'
    paths = folder / f"{name}{PUBLIC}", folder / f"{name}{SECRET}"
    if existing := next(filter(os.path.lexists, paths), None):
        raise ConfigError(f"{existing} exists, and is left as it is")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, mode in zip(paths, (0o644, 0o600), strict=True):
            path.touch(mode, exist_ok=False)
            path.write_text(lines[path.suffix])
    except OSError as error:
        raise MynahError(f"cannot write to {folder}: {error.strerror}") from None
    return paths


def read(path: Path, kind: str) -> str:
    """Return the "public" or the "secret" key in a file."""
    from zmq.utils import z85

    text = files.read_settings(path, advice="copy it again")
    if not (match := re.search(rf'^\s*{kind}-key\s*=\s*"({_Z85_KEY})"', text, re.MULTILINE)):
        wanted = SECRET if kind == "secret" else PUBLIC
        raise ConfigError(f"{path} holds no {kind} key; name a {wanted} file from `mynah keys`")
    try:
        z85.decode(match[1])
    except struct.error:
        raise ConfigError(f"the {kind} key in {path} is damaged; copy it again") from None
    return match[1]


class AllowList:
    """A folder of allowed public keys. It is read at each handshake, so hosts can be added live."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._last_refused = b""

    def callback(self, domain: str, key: bytes) -> bool:
        for path in self._folder.glob(f"*{PUBLIC}"):
            with suppress(ConfigError):
                if read(path, "public").encode() == key:
                    return True
        if key != self._last_refused:
            self._last_refused = key
            log.warning("refused the key %s, which is not in %s", key.decode(), self._folder)
        return False


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"
