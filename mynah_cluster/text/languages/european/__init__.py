"""One set of rules for Dutch, French, German, Italian, Portuguese and Spanish.

The rules' patterns are the same in every language, and they look words up in its `Vocabulary`.
Most rules leave amounts as digits before a noun, such as "1 Stunde", and `agreement` spells those.
"""

import re

from mynah_cluster.text.languages import notation
from mynah_cluster.text.languages.arithmetic import with_operators
from mynah_cluster.text.languages.european import (
    abbreviations,
    dates,
    identifiers,
    money,
    numbers,
    ordinals,
    roman,
    signs,
    times,
    units,
)
from mynah_cluster.text.languages.european.agreement import with_agreement
from mynah_cluster.text.languages.european.speller import speller_for
from mynah_cluster.text.languages.roman import NUMERAL
from mynah_cluster.text.languages.rules import LETTERS, applied
from mynah_cluster.text.numerals import Locale

_DIGIT = re.compile(r"\d")
_MAY_BE_AN_ADDRESS = re.compile(r"\.\w|://")
_WORD_RULES = (*roman.RULES, *notation.RULES)
# Most specific first.
_NUMBER_RULES = (
    *dates.RULES,
    *times.RULES,
    *identifiers.RULES,
    *money.RULES,
    *numbers.JOINING_RULES,
    *ordinals.RULES,
    *units.RULES,
)


def in_words(line: str, locale: Locale) -> str:
    say = speller_for(locale)
    if _MAY_BE_AN_ADDRESS.search(line):
        line = applied(identifiers.WEB_RULES, line, say)
    line = dates.with_weekday_ranges(line, say)
    line = applied(_WORD_RULES, abbreviations.expanded(line, say), say)
    line = with_operators(line, say.signs["-"], say.signs["/"])
    line = applied(signs.DIGIT_RULES, line, say)
    if _DIGIT.search(line):
        line = with_agreement(applied(_NUMBER_RULES, line, say), say.locale, say.vocabulary)
        line = applied(numbers.RULES, line, say)
    return applied(signs.RULES, line, say)


def is_abbreviation(word: str, locale: Locale) -> bool:
    """Whether some rule may take a full stop after this word as part of it."""
    vocabulary = speller_for(locale).vocabulary
    stem = re.split(r"[\d'/–-]", word)[-1].lower()
    return stem in vocabulary.dotted_stems or stem.endswith(tuple(vocabulary.abbreviations.endings))


def may_be_ordinal(word: str, locale: Locale) -> bool:
    """Whether a full stop after this word may make it an ordinal, or part of a date."""
    if re.fullmatch(rf"\d{{1,3}}(?:{ordinals.DOTTED_SUFFIX})", word):
        return True
    is_dotted = speller_for(locale).grammar.dotted_ordinals
    return is_dotted and bool(re.search(rf"(?<!\d)\d{{1,3}}$|^{NUMERAL}$", word))


def follows_dotted_ordinal(text: str, locale: Locale) -> bool:
    """Whether a number and a full stop before this text are an ordinal, as before "Mai"."""
    say, word = speller_for(locale), re.match(LETTERS, text)
    if not (say.grammar.dotted_ordinals and word):
        return False
    return bool(say.month(word[0])) or word[0] in say.cues.ranked
