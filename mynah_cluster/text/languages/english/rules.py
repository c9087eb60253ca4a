"""The patterns and helpers that the English rules share."""

import re
from collections.abc import Callable

from mynah_cluster.text.languages.english.words import Speller
from mynah_cluster.text.languages.rules import Match, after, before

Reading = Callable[[Match, Speller], str | None]  # None leaves the match as it is

START = r"(?<!\w)(?<!\d[.,])"
END = r"(?![.,]?\d)"
# Commas group by thousands, or by India's lakhs.
NUMBER = (
    r"(?>(?:[1-9]\d{0,2}(?:,\d\d){0,3}(?:,\d{3}){1,8}(?!\d)|\d++)(?:\.\d++)?|(?<![.!?)])\.\d++)"
)
FRACTION = r"(?:\d{1,4}[ -])?\d{1,2}/(?:1000|\d{1,3})(?![\d/])"
WEEKDAY = r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"

_WEEKDAY_OR_TIME_ZONE = re.compile(rf" (?:{WEEKDAY}|Eastern|Central|Mountain|Pacific|[A-Z]{{2,}})")
_SENTENCE_START = re.compile(r"[\"')\]]*+(?:$| [\"'(]?[A-Z])")


def full_stop(match: Match) -> str:
    """Return "." if an abbreviation's full stop also ends the sentence, and else ""."""
    following = after(match)
    ends = _SENTENCE_START.match(following) and not _WEEKDAY_OR_TIME_ZONE.match(following)
    return "." if match[0].endswith(".") and ends else ""


def is_attributive(match: Match) -> bool:
    """Whether an amount describes a noun, and so is singular: "a five dollar bill"."""
    article = re.search(r"\b[Aa]n? $", before(match, 4))
    return bool(article and re.match(r" [a-z]", after(match)))
