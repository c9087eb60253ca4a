"""List the published models and the user's own, each with what it has on disk."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from mynah_cluster.catalog import engine_of
from mynah_cluster.engines import cache, registry
from mynah_cluster.engines.published import PublishedModel
from mynah_cluster.engines.storage import downloads, records
from mynah_cluster.engines.storage.records import RecordFile
from mynah_cluster.errors import ModelError, quoted
from mynah_cluster.paths import expanded


@dataclass(frozen=True)
class Item:
    """A model, with its downloads and its conversions."""

    about: PublishedModel  # of a user's own model, as far as its latest conversion tells
    path: Path | None  # of a user's own model
    downloads: tuple[Path, ...]
    conversions: tuple[RecordFile, ...]

    @property
    def name(self) -> str:
        """What --model takes."""
        return str(self.path or self.about.name)

    @property
    def in_use(self) -> bool:
        return any(each.in_use for each in self.conversions)

    @property
    def downloaded_bytes(self) -> int:
        return downloads.size_of(self.downloads)

    @property
    def converted_bytes(self) -> int:
        entries = {name for each in self.conversions for name in each.record.entries}
        return sum(cache.size_of(cache.root() / name) for name in entries)


def items(everything: bool = False, strict: bool = False) -> list[Item]:
    """List every known model. With `everything`, also ask the hub for Piper's voices."""
    conversions = defaultdict(list)
    for each in records.read_all(strict):
        conversions[each.record.path or each.record.name].append(each)
    found = [
        Item(model, None, model.cached_files(), tuple(conversions.pop(model.name, ())))
        for model in registry.listings(everything)
    ]
    return found + [_unlisted(conversions[name]) for name in sorted(conversions)]


def named(known: Sequence[Item], name: str) -> list[Item]:
    """Return the models that a path, a name or the name of an engine with one model stands for."""
    name, path = unicodedata.normalize("NFC", name), os.path.realpath(expanded(name))
    of_engine = [each for each in known if engine_of(each.name) == name and not each.path]
    found = (
        [each for each in known if each.path and os.path.realpath(each.path) == path]
        or [each for each in known if each.name == name]
        or [each for each in known if each.about.name == name]
        or (of_engine if len(of_engine) == 1 else [])
    )
    if found:
        return found
    names = [each.name for each in known]
    near = [each for each in names if each.endswith(f"/{name}")] or get_close_matches(name, names)
    advice = f"did you mean {near[0]}?" if near else "see `mynah models --downloaded`"
    raise ModelError(f"nothing is stored for {quoted(name, 200)}; {advice}")


def _unlisted(conversions: Sequence[RecordFile]) -> Item:
    """Describe a user's own model, or one whose download has gone."""
    record = conversions[0].record
    path = Path(record.path) if record.path else None
    about = PublishedModel.described(
        record.name,
        record.languages,
        note=f"your own, served as {record.name}" if path else "",
        downloaded=bool(path and os.path.lexists(path)),
        licence=record.licence,
        voices=record.voices,
    )
    return Item(about, path, (), tuple(conversions))
