"""Normalise a whole text, with the same result as if it were streamed."""

from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.text.reader import Passage, Reader

__all__ = ["Passage", "normalize"]


def normalize(
    text: str, language: str, pronunciations: Pronunciations | None = None
) -> list[Passage]:
    """Return the passages of a text in a language such as "en" or "de-CH". There may be none."""
    reader = Reader(language, pronunciations)
    return reader.push(text) + reader.close()
