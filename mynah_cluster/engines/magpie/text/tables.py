"""Dictionaries on disk, which cost nothing to open and are shared by a host's workers."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

_REMEMBERED = 4096  # words


class Table:
    def __init__(self, path: Path) -> None:
        uri = f"{path.absolute().as_uri()}?immutable=1"
        self._database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        self._find = lru_cache(_REMEMBERED)(self._select)
        self._find("")  # a damaged file should fail the load, not a request

    def get(self, key: str) -> Any:
        return self._find(key)

    def __contains__(self, key: str) -> bool:
        return self._find(key) is not None

    def __getitem__(self, key: str) -> Any:
        if (value := self._find(key)) is None:
            raise KeyError(key)
        return value

    def __del__(self) -> None:
        if database := getattr(self, "_database", None):
            database.close()

    def _select(self, key: str) -> Any:
        row = self._database.execute("SELECT value FROM entries WHERE key = ?", [key]).fetchone()
        return row[0] if row else None


@dataclass(frozen=True)
class Shelf:
    """Where one tokenizer keeps its tables."""

    folder: Path
    number: int

    def put(self, name: str, entries: Mapping[str, str | int]) -> None:
        # Built in memory, so that a full disk is an OSError, which the cache explains.
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value) WITHOUT ROWID")
            database.executemany("INSERT INTO entries VALUES (?, ?)", sorted(entries.items()))
            database.commit()
            self._path(name).write_bytes(database.serialize())

    def table(self, name: str) -> Table:
        return Table(self._path(name))

    def _path(self, name: str) -> Path:
        return self.folder / f"{self.number}-{name}.sqlite"
