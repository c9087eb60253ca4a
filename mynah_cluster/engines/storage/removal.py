"""Delete models' conversions and downloads, except what a process or another model needs."""

import glob
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mynah_cluster.engines import cache, registry
from mynah_cluster.engines.storage import downloads, inventory, records
from mynah_cluster.engines.storage.inventory import Item
from mynah_cluster.engines.storage.records import RecordFile
from mynah_cluster.errors import MynahError

# MYNAH_CACHE may name a folder that holds other things too.
_ENTRY = re.compile(
    rf"({'|'.join(registry.ENGINES)}|nemo)(-[a-z0-9]+)?-[0-9a-f]{{20}}(\.partial)?", re.ASCII
)


@dataclass(frozen=True)
class Removal:
    """What was deleted, or would be, and what was left."""

    models: list[str]  # those that lost a conversion or a download
    converted_bytes: int
    downloaded_bytes: int
    in_use: list[str]  # the models that were left for that reason
    shared_bytes: int  # of their downloads that were left, since we did not make them


def remove(names: Sequence[str], *, shared: bool = False, dry_run: bool = False) -> Removal:
    """Delete models, or none if one is unknown or in use. `shared` includes others' downloads."""
    with _exclusively():
        known = inventory.items(strict=True)
        chosen = [item for name in names for item in inventory.named(known, name)]
        if busy := dict.fromkeys(item.name for item in chosen if item.in_use):
            raise MynahError(
                f"nothing was deleted, as a running server or program uses {', '.join(busy)}; "
                "stop that, or reload it without the model and wait two minutes"
            )
        conversions = [each for item in chosen for each in item.conversions]
        entries = {name for each in conversions for name in each.record.entries}
        folders = [folder for folder in _entries() if folder.name in entries]
        return _delete(known, conversions, folders, chosen, shared, dry_run)


def prune(*, everything: bool = False, dry_run: bool = False) -> Removal:
    """Delete the conversions that no start would use again, or with `everything` every model."""
    with _exclusively():
        known = inventory.items(strict=True)
        conversions = [
            each
            for item in known
            for each in (item.conversions if everything else _outdated(item))
            if not each.in_use
        ]
        chosen = [item for item in known if everything and not item.in_use]
        return _delete(known, conversions, _entries(), chosen, shared=False, dry_run=dry_run)


def _outdated(item: Item) -> Iterator[RecordFile]:
    """Yield the conversions of another release, of files that have gone, or since replaced."""
    options_seen = set()
    for each in item.conversions:  # the latest first
        record = each.record
        is_usable = record.build == cache.build_id() and item.about.downloaded
        if is_usable and record.options not in options_seen:
            options_seen.add(record.options)
        else:
            yield each


def _delete(
    known: Sequence[Item],
    conversions: Sequence[RecordFile],
    folders: Sequence[Path],
    chosen: Sequence[Item],
    shared: bool,
    dry_run: bool,
) -> Removal:
    """Delete `conversions`, and what nothing else needs of `folders` and `chosen`'s downloads."""
    kept = [each for item in known for each in item.conversions if each not in conversions]
    needed = {name for each in kept for name in each.record.entries} | _mapped_entries()
    folders = [folder for folder in folders if folder.name not in needed]

    unneeded = _unneeded_downloads(chosen, [item for item in known if item not in chosen])
    files = {file for file in unneeded if shared or downloads.is_ours(file)}
    plan = downloads.deletion(files)
    removal = Removal(
        models=[
            item.name
            for item in known
            if any(each in conversions for each in item.conversions)
            or (item in chosen and files.intersection(item.downloads))
        ],
        converted_bytes=sum(map(cache.size_of, folders)),
        downloaded_bytes=plan.expected_freed_size,
        in_use=[item.name for item in known if item.in_use],
        shared_bytes=downloads.size_of(unneeded - files),
    )
    if not dry_run:  # the records go last, so that the same command finishes an interrupted one
        for folder in folders:
            shutil.rmtree(folder)
        downloads.delete(plan)
        for each in conversions:
            each.file.unlink(missing_ok=True)
    return removal


def _unneeded_downloads(chosen: Iterable[Item], others: Sequence[Item]) -> set[Path]:
    """Return the downloads of the chosen models that none of the others reads."""
    listed = {
        file for item in others if item.about.downloaded or item.in_use for file in item.downloads
    }
    # A user's own model may be a path within the hub's cache, or a folder of links to it.
    linked = {os.path.realpath(file) for item in others if item.path for file in _files(item.path)}
    files = {file for item in chosen for file in item.downloads}
    return {file for file in files - listed if os.path.realpath(file) not in linked}


def _files(model: Path) -> Iterable[Path]:
    return model.rglob("*") if model.is_dir() else model.parent.glob(f"{glob.escape(model.stem)}.*")


def _entries() -> list[Path]:
    folders = (path for path in cache.root().iterdir() if path.is_dir() and not path.is_symlink())
    return [folder for folder in folders if _ENTRY.fullmatch(folder.name)]


def _mapped_entries() -> set[str]:
    """Return the entries that processes have mapped, since older releases keep no records."""
    pattern = re.compile(re.escape(bytes(cache.root().resolve())) + rb"/([\w-]+)/[^/\n]*(?<!\))\n")
    names = set[str]()
    for maps in Path("/proc").glob("[0-9]*/maps"):
        with suppress(OSError):
            names.update(name.decode() for name in pattern.findall(maps.read_bytes()))
    return names


@contextmanager
def _exclusively() -> Iterator[None]:
    try:
        with records.deleting(), cache.build_lock():  # older releases take only the second
            yield
    except OSError as error:
        where = error.filename or cache.root()
        raise MynahError(f"cannot delete from {where}: {error.strerror or error}") from None
