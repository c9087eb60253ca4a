"""The SQLite files that hold a tokenizer's dictionaries."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mynah_cluster.engines import tables
from mynah_cluster.engines.tables import Table as Table


@dataclass(frozen=True)
class TableStore:
    """Writes and opens the tables of one tokenizer, by name."""

    folder: Path
    number: int

    def put(self, name: str, entries: Mapping[str, str | int]) -> None:
        tables.write(self._path(name), entries)

    def table(self, name: str) -> Table:
        return Table(self._path(name))

    def _path(self, name: str) -> Path:
        return self.folder / f"{self.number}-{name}.sqlite"
