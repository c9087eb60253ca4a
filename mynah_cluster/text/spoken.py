"""Turn text as people and language models write it into passages that a model can say."""

from dataclasses import dataclass

from mynah_cluster.text.characters import sayable, standardized, without_emoji
from mynah_cluster.text.clean import is_speakable, paragraphs
from mynah_cluster.text.pronunciations import Pronunciations


@dataclass(frozen=True)
class Passage:
    text: str  # one line of words and punctuation; empty for a leading or lone pause
    pause: float = 0.0  # seconds of silence after it


def normalize(
    text: str, language: str, pronunciations: Pronunciations | None = None
) -> list[Passage]:
    lines = paragraphs(standardized(text))
    lines = [pronunciations.apply(line) if pronunciations else line for line in lines]
    return [Passage(sayable(without_emoji(line))) for line in lines if is_speakable(line)]
