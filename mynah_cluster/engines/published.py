"""Describe a model that can be named, without downloading it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from mynah_cluster.engines.seam import Listing

if TYPE_CHECKING:  # workers must not load the hub's client
    from mynah_cluster.engines.hub import HubFile

_MOST_LANGUAGES_SHOWN = 2


@dataclass(frozen=True, kw_only=True)
class PublishedModel(Listing):
    """A model's languages, licence and voices, and its files on the hub."""

    languages: tuple[str, ...]
    licence: str | None = None
    licence_file: "HubFile | None" = None  # where `licence` is read from, if it is not built in
    size: int | None = None  # of its weights, in bytes
    voices: tuple[str, ...] = ()
    files: "tuple[HubFile, ...]" = ()  # all that it may download

    @classmethod
    def described(cls, name: str, languages: Sequence[str], **more: Any) -> Self:
        few = len(languages) <= _MOST_LANGUAGES_SHOWN
        summary = ", ".join(languages) if few else "multilingual"
        return cls(name, summary, languages=tuple(languages), **more)

    def cached_files(self) -> tuple[Path, ...]:
        return tuple(path for file in self.files for path in file.copies())
