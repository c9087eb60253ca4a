"""English as it is said: no digit, abbreviation or symbol is left for the model to guess at."""

import re

from mynah_cluster.text.arithmetic import with_operators
from mynah_cluster.text.english import (
    abbreviations,
    dates,
    identifiers,
    money,
    numbers,
    signs,
    units,
    web,
)
from mynah_cluster.text.english.words import Speller
from mynah_cluster.text.numerals import Locale

_DIGIT = re.compile(r"\d")
# From the most particular shape to the least: each rule leaves words, which later rules pass over.
_NUMBER_RULES = (
    *dates.RULES,
    *numbers.GROUPING_RULES,
    *identifiers.RULES,
    *money.RULES,
    *numbers.JOINING_RULES,
    *units.RULES,
    *numbers.RULES,
)
_LAST_LETTERS = re.compile(r"(?<![A-Za-z])[A-Za-z]++$")
_SHORT_FORMS = abbreviations.SHORT_FORMS | {*units.ABBREVIATED.lower().split(), "sq"}


def may_be_abbreviation(word: str) -> bool:
    """Whether some rule may take a full stop after this word as part of it."""
    letters = _LAST_LETTERS.search(word)
    if letters is None:
        return False
    return letters[0].lower() in _SHORT_FORMS or word[: letters.start()].endswith(("/", "."))


def in_words(line: str, locale: Locale) -> str:
    say = Speller(locale)
    for rule in (*web.RULES, *abbreviations.RULES):
        line = rule.apply(line, say)
    line = with_operators(line, minus="minus", over="over")
    for rule in signs.DIGIT_RULES:
        line = rule.apply(line, say)
    if _DIGIT.search(line):
        for rule in _NUMBER_RULES:
            line = rule.apply(line, say)
    for rule in signs.RULES:
        line = rule.apply(line, say)
    return line
