"""Record which cache entries make up each prepared model, and mark the models that are in use.

A process marks a model with a shared `flock` on its record. The kernel drops that when the process
ends, however it ends, and it is seen across users, containers and read-only mounts.
"""

import fcntl
import hashlib
import json
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from mynah_cluster.engines import cache
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import MynahError, first_line

FORMAT = 1  # a later format may add fields, but an older `mynah prune` must still find these

log = logging.getLogger(__name__)


class Record(Struct, frozen=True, kw_only=True):
    """One model, prepared with one set of options."""

    format: int
    name: str
    path: str | None  # of a user's own model
    options: str
    build: str  # of the code that converted it
    entries: tuple[str, ...]
    languages: tuple[str, ...]
    voices: tuple[str, ...]
    licence: str | None


@dataclass(frozen=True)
class RecordFile:
    """A record as it was found in the cache."""

    file: Path
    record: Record
    prepared_at: float
    in_use: bool


def write(model: PreparedModel, path: Path | None, options: ModelOptions, used: set[str]) -> None:
    """Record a model and the entries `used` to prepare it, unless the cache is read-only."""
    card = model.card
    record = Record(
        format=FORMAT,
        name=card.name,
        path=None if path is None else os.path.normpath(path),
        options=repr((options.precision, options.flow_steps, options.device, sorted(options.perf))),
        build=cache.build_id(),
        entries=tuple(sorted(used)),
        languages=card.languages,
        voices=tuple(voice.name for voice in card.voices),
        licence=card.licence,
    )
    text = json.dumps(msgspec.structs.asdict(record))  # which escapes a path that is not UTF-8
    with suppress(OSError):
        _folder().mkdir(exist_ok=True)
        # In place, as a lock belongs to the file. Every writer of this name writes the same bytes.
        name = _folder() / f"{key_of(model)}-{_hash(text)}.json"
        with os.fdopen(os.open(name, os.O_WRONLY | os.O_CREAT, 0o666), "w") as file:
            file.write(text)
            file.truncate()


def key_of(model: PreparedModel) -> str:
    """Return a key that every process derives alike from the same prepared model."""
    entries = sorted({entry.name for entry in cache.entries_in(model.settings)})
    return _hash(json.dumps([model.card.name, model.card.weights, model.card.fingerprint, entries]))


def hold(model: PreparedModel) -> ExitStack:
    """Mark a model as in use, until the result is closed or this process ends."""
    marks = ExitStack()
    for path in _folder().glob(f"{key_of(model)}-*.json"):
        with suppress(OSError):
            fcntl.flock(marks.enter_context(_opened(path)), fcntl.LOCK_SH)
    return marks


def read_all(strict: bool = False) -> list[RecordFile]:
    """Return the records, the latest first. `strict` fails if a model in use may be missing."""
    found = []
    for path in _folder().glob("*.json"):
        in_use = True  # until the lock says otherwise
        try:
            with _opened(path) as descriptor:
                in_use, time = not _try_lock(descriptor), os.fstat(descriptor).st_mtime
            record = msgspec.convert(json.loads(path.read_bytes()), Record)
            found.append(RecordFile(path, record, time, in_use))
        except (OSError, ValueError) as error:
            if strict and in_use:
                why = f"cannot tell which model {path} marks as in use"
                raise MynahError(f"{why}: {first_line(error)}") from None
    return sorted(found, key=lambda each: -each.prepared_at)


@contextmanager
def preparing() -> Iterator[None]:
    """Keep `deleting` out while a model has files but no record yet."""
    with ExitStack() as stack:
        with suppress(OSError):  # `cache.entry` reports a folder that cannot be made
            cache.root().mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(_opened(cache.root())), fcntl.LOCK_SH)
        yield


@contextmanager
def deleting() -> Iterator[None]:
    """Wait until no model is being prepared, and keep any from starting."""
    cache.root().mkdir(parents=True, exist_ok=True)
    with _opened(cache.root()) as descriptor:
        if not _try_lock(descriptor):
            log.info("waiting for another process to finish downloading or converting a model")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _folder() -> Path:
    return cache.root() / ".models"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    try:
        descriptor = os.open(path, os.O_RDWR)  # NFS gives an exclusive lock only to a writer
    except OSError:
        descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
