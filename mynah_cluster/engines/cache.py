"""The disk cache of converted models. Each entry is a folder that is created atomically."""

import functools
import hashlib
import inspect
import json
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType

import numpy as np
from filelock import BaseFileLock, FileLock
from threadpoolctl import threadpool_limits

from mynah_cluster.errors import MynahError
from mynah_cluster.host.memory import release_freed_memory
from mynah_cluster.paths import expanded

_MANIFEST = "manifest.json"  # each file's size and CRC-32
_ENTRY_NAME = re.compile(r".+-[0-9a-f]{20}")
_LARGE_FILE_BYTES = 32 << 20
_SETTLED_SECONDS = 2
_PACKAGE = Path(__file__).parents[1]
# The layers above `engines`, which import-linter keeps every converter from importing.
_NOT_IN_KEYS = frozenset(
    {"api", "cli", "cluster", "frontdoor", "profiles", "qualify", "router", "synthesis", "worker"}
    | {"book"}
)
_used: ContextVar[set[str]] = ContextVar("used")


def root() -> Path:
    if chosen := os.environ.get("MYNAH_CACHE"):
        return expanded(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mynah"


def digest(*parts: object) -> str:
    """Hash an entry's inputs into a key. Paths count by content, and modules by source.

    Every key also covers all of our code that a converter can reach, so no caller lists any.
    """
    total = hashlib.sha256(_code_digest(_PACKAGE))
    for part in parts:
        if isinstance(part, Path):
            part = _content_digest(part)
        elif isinstance(part, ModuleType):
            part = inspect.getsource(part)
        total.update(repr(part).encode() + b"\0")
    return total.hexdigest()[:20]


def build_id() -> str:
    """Identify the code that every key covers. No other build can use this one's entries."""
    return _code_digest(_PACKAGE).hex()[:20]


def entry(name: str, build: Callable[[Path], None]) -> Path:
    """Return the cache folder `name`, calling `build` to fill it unless it is already complete."""
    _used.get(set()).add(name)
    folder = root() / name
    if is_complete(folder):
        return folder
    partial = folder.with_name(f"{name}.partial")
    try:
        root().mkdir(parents=True, exist_ok=True)
        with build_lock():
            if not is_complete(folder):  # another process may have built it meanwhile
                for leftover in [folder, *root().glob("*.partial")]:
                    shutil.rmtree(leftover, ignore_errors=True)
                _build_then_rename(build, partial, folder)
    except OSError as error:
        raise MynahError(
            f"cannot write the converted model to {root()}: {error.strerror or error}; "
            "make room there, or set MYNAH_CACHE to another folder"
        ) from None
    return folder


def build_lock() -> BaseFileLock:
    return FileLock(root() / ".lock")


@contextmanager
def tracking() -> Iterator[set[str]]:
    """Yield a set that collects the name of every entry that is asked for within the block."""
    token = _used.set(set())
    try:
        yield _used.get()
    finally:
        _used.reset(token)


def size_of(folder: Path) -> int:
    """Return an entry's bytes, or 0 if it has gone."""
    with suppress(OSError):
        return sum(path.lstat().st_size for path in folder.iterdir())
    return 0


def entries_in(settings: object) -> Iterator[Path]:
    """Yield the entry of each path in a prepared model's settings that lies in the cache."""
    if isinstance(settings, str) and (path := Path(settings)).is_relative_to(root()):
        names = path.relative_to(root()).parts[:1]
        yield from (root() / name for name in names if _ENTRY_NAME.fullmatch(name))
    elif isinstance(settings, dict | list | tuple):
        for value in settings.values() if isinstance(settings, dict) else settings:
            yield from entries_in(value)


def is_complete(folder: Path) -> bool:
    """Return whether an entry has all its files, at their sizes."""
    try:
        sizes = {name: size for name, (size, _) in _manifest(folder).items()}
        return sizes == {path.name: path.stat().st_size for path in _files(folder)}
    except (OSError, ValueError, TypeError):
        return False


def is_damaged(folder: Path) -> bool:
    """Return whether a complete entry's contents have changed. This reads all of it."""
    return _manifest(folder) != _describe(folder)


def save_array(path: Path, array: np.ndarray) -> None:
    # np.save's error for a full disk does not name the cause.
    with path.open("wb") as file:
        array = np.ascontiguousarray(array)
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)


@functools.cache
def _code_digest(package: Path) -> bytes:
    total = hashlib.sha256()
    for folder, folders, names in os.walk(package):
        within = os.path.relpath(folder, package)
        folders[:] = sorted({*folders} - {"__pycache__", *(_NOT_IN_KEYS if within == "." else ())})
        for name in sorted(name for name in names if not name.startswith(".")):
            content = Path(folder, name).read_bytes()
            total.update(f"{within}/{name} {len(content)}\0".encode() + content)
    return total.digest()


def _content_digest(path: Path) -> str:
    """Hash a file. A large file's hash is stored, so that a start need not read the weights."""
    status = path.stat()
    # No program can change a file and keep its ctime.
    stamp = f"{status.st_dev}-{status.st_ino}-{status.st_size}-{status.st_ctime_ns}"
    record, is_large = root() / ".digests" / stamp, status.st_size >= _LARGE_FILE_BYTES
    with suppress(OSError):
        if is_large and len(stored := record.read_text()) == 64:
            return stored
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    # With a coarse clock, a later write could get the same ctime as a very recent one.
    if is_large and time.time() - status.st_ctime > _SETTLED_SECONDS:
        with suppress(OSError):
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(found)
    return found


def _build_then_rename(build: Callable[[Path], None], partial: Path, folder: Path) -> None:
    partial.mkdir()
    try:
        with threadpool_limits(1, "blas"):  # whose rounding depends on its number of threads
            build(partial)
        (partial / _MANIFEST).write_text(json.dumps(_describe(partial)))
        for path in partial.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        release_freed_memory()


def _manifest(folder: Path) -> dict[str, list[int]]:
    return dict(json.loads((folder / _MANIFEST).read_text()))


def _describe(folder: Path) -> dict[str, list[int]]:
    return {path.name: [path.stat().st_size, _checksum(path)] for path in _files(folder)}


def _checksum(path: Path) -> int:
    with path.open("rb") as file:
        blocks = iter(functools.partial(file.read, 1 << 20), b"")
        return functools.reduce(lambda total, block: zlib.crc32(block, total), blocks, 0)


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name != _MANIFEST]
