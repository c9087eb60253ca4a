"""Turn the times of words into ElevenLabs' alignments, which time each character."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from mynah_cluster.wire.messages import Word

# A block of thinking, or one tag.
_MARKUP = re.compile(r"(?is)<(think(?:ing)?)>(?:(?!</?think).)*+</\1>|</?[a-z][^<>]*+>")


class Character(NamedTuple):
    """A character, and its times in milliseconds from the start of all the audio."""

    text: str
    start: int
    end: int


class WordAligner:
    """Time the characters of a text that came in pieces: its words, each with a space after it."""

    def __init__(self, is_relative: bool) -> None:
        """With `is_relative`, an alignment counts from the end of the one before it."""
        self._is_relative = is_relative
        self._time = 0

    def alignment(self, words: Sequence[Word]) -> dict[str, Any]:
        """Return the next words in the WebSockets' form."""
        zero = self._time if self._is_relative else 0
        characters: list[Character] = []
        for word in words:
            start, self._time = _span(word, not_before=self._time)
            characters += _spread(word.text, start, self._time)
            characters.append(Character(" ", self._time, self._time))
        return {
            "chars": [each.text for each in characters],
            "charStartTimesMs": [each.start - zero for each in characters],
            "charDurationsMs": [each.end - each.start for each in characters],
        }


class TextAligner:
    """Time every character of a whole text, once and in order, so that a client can index by them.

    Timed words have lost their markup, so each is found by its letters, outside the text's tags.
    What lies between two words that were found shares the time between them.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._bare = bare = _blanked(text)
        spellings = {each: _letters(each) for each in set(bare)}
        self._letters = "".join(map(spellings.__getitem__, bare))
        self._places = [place for place, each in enumerate(bare) for _ in spellings[each]]
        self._next_letter = self._next_place = self._time = 0

    def characters(self, words: Sequence[Word]) -> list[Character]:
        """Return the characters up to the end of these words, but never the text's last."""
        characters: list[Character] = []
        spellings = pairwise([*(_letters(_blanked(word.text)) for word in words), ""])
        for word, (spelling, following) in zip(words, spellings, strict=True):
            if places := self._find(spelling, following):
                for place, time in zip(places, _span(word, self._time), strict=True):
                    characters += self._advance(min(place, len(self._text) - 1), time)
        return characters

    def rest(self, seconds: float) -> list[Character]:
        """Return the other characters. They last until the audio ends, which Pipecat counts on."""
        return self._advance(len(self._text), max(self._time, round(seconds * 1000)))

    def _find(self, spelling: str, following: str) -> tuple[int, int] | None:
        """Return where the next word starts and ends in the text, with its punctuation."""
        first = self._next_letter
        if not self._letters.startswith(spelling, first):
            # With the next word, lest one that is not in the text be matched far ahead.
            first = self._letters.find(spelling + following, first)
        if first < 0 or not spelling:
            return None
        self._next_letter = first + len(spelling)
        start, end = self._places[first], self._places[self._next_letter - 1] + 1
        while start > self._next_place and _is_sign(self._bare[start - 1]):
            start -= 1
        while end < len(self._text) and _is_sign(self._bare[end]):
            end += 1
        return start, end

    def _advance(self, place: int, time: int) -> list[Character]:
        place = max(place, self._next_place)  # one character, such as "½", may hold several words
        characters = _spread(self._text[self._next_place : place], self._time, time)
        self._next_place, self._time = place, time
        return characters


def in_seconds(characters: Sequence[Character]) -> dict[str, Any]:
    """Return both alignments of an HTTP reply. Each has the text as it was written."""
    alignment = {
        "characters": [each.text for each in characters],
        "character_start_times_seconds": [each.start / 1000 for each in characters],
        "character_end_times_seconds": [each.end / 1000 for each in characters],
    }
    return dict.fromkeys(("alignment", "normalized_alignment"), alignment if characters else None)


def _span(word: Word, not_before: int) -> tuple[int, int]:
    start = max(not_before, round(word.start * 1000))
    return start, max(start, round(word.end * 1000))


def _spread(text: str, start: int, end: int) -> list[Character]:
    """Divide a span evenly among the characters of a text."""
    edges = [start + (end - start) * index // len(text) for index in range(len(text))]
    return [
        Character(each, *span) for each, span in zip(text, pairwise([*edges, end]), strict=True)
    ]


def _blanked(text: str) -> str:
    """Replace each character of the markup with a space."""
    return _MARKUP.sub(lambda markup: " " * len(markup[0]), text)


def _letters(text: str) -> str:
    """Keep the letters and digits, in a form that is the same however they were typed."""
    forms = (unicodedata.normalize("NFKD", each) for each in text)
    return "".join(filter(str.isalnum, "".join(forms)))


def _is_sign(character: str) -> bool:
    return not (character.isalnum() or character.isspace())
