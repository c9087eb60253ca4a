"""Spell out English numbers, abbreviations and symbols, so that the model guesses none."""

import re

from mynah_cluster.text.languages.arithmetic import with_operators
from mynah_cluster.text.languages.english import (
    abbreviations,
    dates,
    identifiers,
    money,
    numbers,
    signs,
    units,
    web,
)
from mynah_cluster.text.languages.english.words import Speller
from mynah_cluster.text.numerals import Locale

_DIGIT = re.compile(r"\d")
# Most specific first: each rule replaces digits with words, which later rules do not match.
_NUMBER_RULES = (
    *dates.RULES,
    *numbers.GROUPING_RULES,
    *identifiers.RULES,
    *money.RULES,
    *numbers.JOINING_RULES,
    *units.RULES,
    *numbers.RULES,
)


def ends_in_abbreviation(text: str) -> bool:
    """Whether some rule may take a full stop after the text as part of its last word."""
    return abbreviations.ends_in_one(text) or units.ends_in_one(text)


def in_words(line: str, locale: Locale) -> str:
    say = Speller(locale)
    for rule in (*web.RULES, *abbreviations.RULES, dates.NAMED_RANGE):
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
