"""Read a text that is whole, exactly as it would be read a word at a time."""

from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.text.reader import Passage, Reader

__all__ = ["Passage", "normalize"]


def normalize(
    text: str, language: str, pronunciations: Pronunciations | None = None
) -> list[Passage]:
    """The passages of a text in a language such as "en" or "de-CH"; none if it says nothing."""
    reader = Reader(language, pronunciations)
    return reader.push(text) + reader.close()
