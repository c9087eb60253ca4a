"""Kokoro's languages, and the optional packages that two of them need."""

from importlib import metadata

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
    """The installed version of a package, or None."""
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def missing_extras() -> tuple[str, ...]:
    """Those of "ja" and "zh" whose packages are not installed."""
    return tuple(extra for extra, names in EXTRAS.items() if not all(map(version, names)))
