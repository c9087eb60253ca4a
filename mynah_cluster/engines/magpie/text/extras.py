"""The optional packages that Chinese and Japanese need."""

from dataclasses import dataclass
from importlib import metadata


@dataclass(frozen=True)
class Extra:
    """A pip extra, and the distributions that it installs."""

    name: str  # in pyproject.toml, and also the tag of its language
    distributions: tuple[str, ...]

    def versions(self) -> list[str] | None:
        """Return the installed versions, or None if any is missing. They affect the token ids."""
        try:
            return [metadata.version(name) for name in self.distributions]
        except metadata.PackageNotFoundError:
            return None


CHINESE = Extra("zh", ("jieba", "pypinyin", "pypinyin-dict"))
# The original pyopenjtalk has the same import name, but downloads its dictionary on first use.
JAPANESE = Extra("ja", ("pyopenjtalk-plus", "sudachidict-core"))
EXTRAS = (CHINESE, JAPANESE)


def missing() -> tuple[str, ...]:
    return tuple(extra.name for extra in EXTRAS if extra.versions() is None)
