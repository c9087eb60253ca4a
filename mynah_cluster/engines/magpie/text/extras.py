"""The optional packages that Chinese and Japanese need."""

from dataclasses import dataclass
from importlib import metadata


@dataclass(frozen=True)
class Extra:
    name: str  # in pyproject.toml, and also the tag of its language
    distributions: tuple[str, ...]

    def versions(self) -> list[str] | None:
        """None unless all are installed. They decide the ids, so they belong in a fingerprint."""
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
