"""Dictionaries in SQLite files, which a worker queries rather than holds in memory."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

_CACHED_KEYS = 8192


def write(path: Path, entries: Mapping[str, str | int]) -> None:
    """Save a mapping as an SQLite file."""
    # Built in memory, so that a full disk is an OSError, which the cache explains.
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value) WITHOUT ROWID")
        database.executemany("INSERT INTO entries VALUES (?, ?)", sorted(entries.items()))
        database.commit()
        path.write_bytes(database.serialize())


class Table:
    """A read-only mapping over a file that `write` created."""

    def __init__(self, path: Path) -> None:
        uri = f"{path.absolute().as_uri()}?immutable=1"
        database = self._database = sqlite3.connect(uri, uri=True, check_same_thread=False)

        @lru_cache(_CACHED_KEYS)
        def get(key: str) -> Any:
            row = database.execute("SELECT value FROM entries WHERE key = ?", [key]).fetchone()
            return row[0] if row else None

        self.get = get
        get("")  # a damaged file should fail the load, not a request

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def __getitem__(self, key: str) -> Any:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def __del__(self) -> None:
        if database := getattr(self, "_database", None):
            database.close()
