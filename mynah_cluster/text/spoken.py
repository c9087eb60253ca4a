"""Turn text as people and language models write it into passages that a model can say.

Tags go first and the layout next. From then on, each rule sees one block and nothing else.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mynah_cluster.text import english, international
from mynah_cluster.text.characters import sayable, standardized, without_emoji
from mynah_cluster.text.clean import is_speakable
from mynah_cluster.text.layout import blocks
from mynah_cluster.text.markdown import plain
from mynah_cluster.text.numerals import Locale
from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.text.tags import without_tags

LONGEST_PAUSE = 10.0
MOST_PAUSE_IN_A_TEXT = 600.0
_PLAIN_PAUSE = 0.5
_PAUSE_MARK = re.compile(
    r"\[ ?pause(?: ?[:=]? ?(?P<length>-?(?:\d++(?:[.,]\d*+)?|\.\d++)) ?"
    r"(?:(?P<milli>ms|milliseconds?)|s|secs?|seconds?)?)? ?\]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Passage:
    text: str  # one line of words and punctuation; empty for a leading or lone pause
    pause: float = 0.0  # seconds of silence after it


class _Pause(NamedTuple):
    seconds: float
    explicit: bool


def normalize(
    text: str, language: str, pronunciations: Pronunciations | None = None
) -> list[Passage]:
    """The passages of a text in a language such as "en" or "de-CH"; none if it says nothing."""
    return list(passages(text, language, pronunciations))


def passages(
    text: str, language: str, pronunciations: Pronunciations | None = None
) -> Iterator[Passage]:
    """The same passages, with each block put into words only when it is reached.

    It works one passage ahead, since a pause is known only once the next words are.
    """
    locale = Locale.parse(language)
    pieces = (
        _words(piece, locale, pronunciations) if isinstance(piece, str) else piece
        for piece in _pieces(text, locale)
    )
    yield from _with_pauses(pieces)


def _pieces(text: str, locale: Locale) -> Iterator[str | _Pause]:
    for block in blocks(without_tags(standardized(text)), locale):
        line, start = plain(block.text), 0
        for mark in _PAUSE_MARK.finditer(line):
            yield line[start : mark.start()]
            length = float(mark["length"].replace(",", ".")) if mark["length"] else _PLAIN_PAUSE
            yield _Pause(max(0.0, length / 1000 if mark["milli"] else length), explicit=True)
            start = mark.end()
        yield line[start:]
        yield _Pause(block.pause, explicit=False)


def _words(line: str, locale: Locale, pronunciations: Pronunciations | None) -> str:
    line = without_emoji(pronunciations.apply(line) if pronunciations else line)
    if not is_speakable(line):
        return ""
    if locale.language == "en":
        return sayable(english.in_words(line, locale))
    return sayable(international.in_words(line, locale), keep=international.unread_symbols(locale))


def _with_pauses(pieces: Iterable[str | _Pause]) -> Iterator[Passage]:
    """Pauses that were asked for add up, and take the place of those that the layout implies."""
    allowance = MOST_PAUSE_IN_A_TEXT
    text, implied = "", 0.0
    asked: float | None = None
    for piece in pieces:
        if not isinstance(piece, _Pause):
            if is_speakable(piece):
                if text or asked:
                    yield Passage(text, implied if asked is None else asked)
                text, implied, asked = piece, 0.0, None
        elif not piece.explicit:
            implied = max(implied, piece.seconds)
        elif allowance > 0:
            granted = min(piece.seconds, LONGEST_PAUSE - (asked or 0.0), allowance)
            asked, allowance = (asked or 0.0) + granted, allowance - granted
    if text or asked:
        yield Passage(text, asked or 0.0)
