"""Create files whole or not at all, and replace only those that we wrote."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mynah_cluster.api.saving import failures_named
from mynah_cluster.book.store import Store
from mynah_cluster.errors import ConfigError


@dataclass(frozen=True)
class Outputs:
    """The files of an audiobook. The store has the name and the digest of each that it gave."""

    store: Store
    work_file: Path  # the store's
    force: bool = False  # whether any file may be replaced

    def check(self, path: Path) -> None:
        """Refuse a path whose file must be kept."""
        if path.exists() and not path.is_file():
            raise ConfigError(f"cannot write {path}: it exists, and is not a file")
        if path.exists() and not (self.force or self._is_ours(path)):
            raise ConfigError(
                f"{path} exists, and is not as `mynah book` left it; "
                "choose another name, or give --force to replace it"
            )

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """Yield the path of a temporary file, which becomes `path` once it is on the disk."""
        with failures_named(str(path)):
            target = path.resolve()
            # The next run has the same name, and replaces what a kill leaves. A run at the same
            # time has another work file, and so another name.
            owner = os.fsencode(self.work_file.resolve() / target.name)
            name = hashlib.sha256(owner).hexdigest()[:8]
            partial = target.with_name(f".mynah-{name}.partial")
            try:
                partial.unlink(missing_ok=True)
                partial.touch(exist_ok=False)
                yield partial
                with partial.open("rb") as file:
                    os.fsync(file.fileno())
                self.store.add_output(path.name, _digest(partial))
                self.check(path)  # again, as hours may have passed
                if target.exists():
                    shutil.copymode(target, partial)
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)

    def remove_ours(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with failures_named(str(path)):
                if path.is_file() and self._is_ours(path):
                    path.unlink()

    def _is_ours(self, path: Path) -> bool:
        with failures_named(str(path)):
            digests = self.store.output_digests(path.name)
            return bool(digests) and _digest(path) in digests


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
