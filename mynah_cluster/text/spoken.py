"""Normalise a whole text, with the same result as if it were streamed."""

from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.text.reader import Passage, Reader

__all__ = ["Passage", "normalize"]


def normalize(
    text: str,
    language: str,
    pronunciations: Pronunciations | None = None,
    *,
    shortest_segment: int = 0,
    keeps_events: bool = False,
) -> list[Passage]:
    """Return the passages of a text in a language such as "en" or "de-CH". There may be none.

    `shortest_segment` is that of a model's card: a sentence of fewer words joins the next.
    `keeps_events` is its `has_events`.
    """
    reader = Reader(
        language, pronunciations, shortest_segment=shortest_segment, keeps_events=keeps_events
    )
    return reader.push(text) + reader.close()
