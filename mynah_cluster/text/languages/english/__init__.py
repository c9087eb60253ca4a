"""Spell out English numbers, abbreviations and symbols, so that the model guesses none."""

import re

from mynah_cluster.text.languages.arithmetic import with_operators
from mynah_cluster.text.languages.english import (
    abbreviations,
    capitals,
    dates,
    identifiers,
    money,
    numbers,
    roman,
    signs,
    units,
    web,
)
from mynah_cluster.text.languages.english.words import Speller
from mynah_cluster.text.languages.rules import applied
from mynah_cluster.text.numerals import Locale

_DIGIT = re.compile(r"\d")
# Most specific first: each rule replaces digits with words, which later rules do not match.
_NUMBER_RULES = (
    *dates.RULES,
    *identifiers.CUED_RULES,
    *numbers.GROUPING_RULES,
    *identifiers.RULES,
    *money.RULES,
    *numbers.JOINING_RULES,
    *units.RULES,
    *numbers.RULES,
)


def ends_in_abbreviation(text: str) -> bool:
    """Whether some rule may take a full stop after the text as part of its last word."""
    return any(each.ends_in_one(text) for each in (abbreviations, units, money))


def in_words(line: str, locale: Locale) -> str:
    say = Speller(locale)
    line = capitals.in_usual_case(applied(web.RULES, line, say))
    line = applied((*abbreviations.RULES, *roman.RULES, dates.NAMED_RANGE), line, say)
    line = applied(signs.DIGIT_RULES, with_operators(line, minus="minus", over="over"), say)
    if _DIGIT.search(line):
        line = applied(_NUMBER_RULES, line, say)
    return applied(signs.RULES, line, say)
