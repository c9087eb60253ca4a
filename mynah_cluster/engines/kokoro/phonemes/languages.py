"""Kokoro's languages, and the packages that they need."""

from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

# By the first letter of a voice's name.
LANGUAGES = {
    "a": "en-US",
    "b": "en-GB",
    "e": "es",
    "f": "fr-FR",
    "h": "hi",
    "i": "it",
    "j": "ja",
    "p": "pt-BR",
    "z": "zh",
}
# Each extra in pyproject.toml is named for its language.
EXTRAS = {"ja": ("pyopenjtalk-plus", "sudachidict-core"), "zh": ("jieba", "pypinyin")}


def version(distribution: str) -> str | None:
    """Return the installed version of a package, or None."""
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def misaki_file(name: str) -> Path | None:
    """Return a data file of `misaki`, or None. Its code, which needs spaCy, is never run."""
    spec = find_spec("misaki")
    if spec is None or spec.origin is None:
        return None
    path = Path(spec.origin).with_name("data") / name
    return path if path.is_file() else None


def missing_extras() -> tuple[str, ...]:
    """Return those of "ja" and "zh" whose packages are not installed."""
    return tuple(extra for extra, names in EXTRAS.items() if not all(map(version, names)))
