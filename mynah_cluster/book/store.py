"""The work store: a SQLite file with each unit's audio, and a record of the files written from it.

Each unit is one transaction, so after a kill or a full disk it is either whole or absent.
"""

import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec import DecodeError, msgpack

from mynah_cluster.errors import MynahError

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"mynb")
_SCHEMA = f"""
BEGIN;
-- `words` and `frames` are MessagePack: an array of [text, start, end], and one of byte strings.
CREATE TABLE units (key TEXT PRIMARY KEY, length INT, is_capped INT, words BLOB, frames BLOB);
CREATE TABLE outputs (name BLOB, digest TEXT, PRIMARY KEY (name, digest));
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""

TimedWord = tuple[str, float, float]


class Recording(NamedTuple):
    """A spoken unit."""

    frames: list[bytes]
    words: list[TimedWord]  # in seconds from its first sample
    is_capped: bool  # whether the model's length cap cut a segment short


class Summary(NamedTuple):
    """What a recording's place in the book depends on."""

    length: int  # in frames
    is_capped: bool


class Store:
    """Recordings by their keys. Only the thread that opened it may use it."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def put(self, key: str, recording: Recording) -> None:
        frames, words, is_capped = recording
        row = key, len(frames), is_capped, msgpack.encode(words), msgpack.encode(frames)
        self._database.execute("INSERT OR REPLACE INTO units VALUES (?, ?, ?, ?, ?)", row)

    def has_recordings(self) -> bool:
        return bool(self._database.execute("SELECT 1 FROM units").fetchone())

    def summaries(self) -> dict[str, Summary]:
        rows = self._database.execute("SELECT key, length, is_capped FROM units")
        return {key: Summary(length, bool(is_capped)) for key, length, is_capped in rows}

    def frames(self, key: str) -> list[bytes]:
        (data,) = self._database.execute("SELECT frames FROM units WHERE key = ?", [key]).fetchone()
        return msgpack.decode(data, type=list[bytes])

    def words(self, key: str) -> list[TimedWord]:
        (data,) = self._database.execute("SELECT words FROM units WHERE key = ?", [key]).fetchone()
        return msgpack.decode(data, type=list[TimedWord])

    def retain(self, keys: Collection[str]) -> None:
        """Delete every other recording. Later ones take up their space."""
        for key in self.summaries().keys() - keys:
            self._database.execute("DELETE FROM units WHERE key = ?", [key])

    def add_output(self, name: str, digest: str) -> None:
        self._database.execute(
            "INSERT OR IGNORE INTO outputs VALUES (?, ?)", [os.fsencode(name), digest]
        )

    def output_digests(self, name: str) -> set[str]:
        """Return the digests of all the files that have been written under a name."""
        rows = self._database.execute(
            "SELECT digest FROM outputs WHERE name = ?", [os.fsencode(name)]
        )
        return {digest for (digest,) in rows}


@contextmanager
def opened(path: Path) -> Iterator[Store]:
    """Open or create a store, and lock it. One that is left empty is removed."""
    is_empty = False
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as database:
            _prepare(database, path)
            try:
                yield (store := Store(database))
            finally:
                is_empty = not store.has_recordings()
    except (sqlite3.DatabaseError, DecodeError) as error:
        raise MynahError(_explained(error, path)) from None
    finally:
        if is_empty:
            path.unlink(missing_ok=True)


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
    application, version, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not tables:
        database.executescript(_SCHEMA)
    elif application != _APPLICATION_ID:
        raise MynahError(_not_a_store(path))
    elif version > VERSION:
        raise MynahError(
            f"{path} has format {version}, and this release reads up to {VERSION}; "
            "upgrade mynah, or name another file with --work"
        )
    # A commit then waits for no disk. A power cut may lose the last units, but damages nothing.
    database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")


def _explained(error: Exception, path: Path) -> str:
    match getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF:
        case sqlite3.SQLITE_BUSY:
            return f"another process is using {path}"
        case sqlite3.SQLITE_NOTADB:
            return _not_a_store(path)
        case sqlite3.SQLITE_CORRUPT:
            return f"{path} is damaged; delete it to start again"
        case sqlite3.SQLITE_FULL:
            return f"cannot write {path}: the disk is full"
    return f"cannot write {path}: {error}"


def _not_a_store(path: Path) -> str:
    return f"{path} is not a work file of `mynah book`; name another with --work"
