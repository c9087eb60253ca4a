"""Expand abbreviations, whose full stops would otherwise end a sentence."""

import re
from functools import cache, partial

from mynah_cluster.text.languages.capitals import recased
from mynah_cluster.text.languages.european.speller import Speller
from mynah_cluster.text.languages.european.vocabularies import Table
from mynah_cluster.text.languages.roman import NUMERAL
from mynah_cluster.text.languages.rules import LETTERS, Match, Rule, after, before, rule

_PARTICLE = r"(?i:d[aeiou]l?s?|della|l[ae]s?|los|v[ao]n|der|(?:dr|ir|med|rer)\.) |[dl]'"
_CAPITAL_PARTICLES = ("Da", "De", "Del", "Della", "Di", "Du", "Van", "Von")
_NAME = re.compile(rf" ?(?:{_PARTICLE}){{0,2}}({LETTERS})")
_NUMBER = re.compile(rf" ?(?:\d|{NUMERAL}(?:e|er)?\b)|:? [+(]?\d")
_ORDINAL = re.compile(rf"\b(?:(?=[IVX]){NUMERAL}°?|(?:{NUMERAL}|\d\d?)(?:e|er|ème)) $")
_NAME_OR_INITIAL = re.compile(r"(?:[^\s.!?\"] [A-ZÀ-Þ]\w+ |\b[A-Z]\.[ -]?)$")


def expanded(line: str, say: Speller) -> str:
    grammar = say.grammar
    line = recased(line, grammar.function_words, partial(_usual, say), grammar.capital_nouns)
    line = _rule_for(say.vocabulary.abbreviations.keys).apply(line, say)
    return _compound.apply(line, say) if say.vocabulary.abbreviations.endings else line


def _usual(say: Speller, word: str) -> str | None:
    """Return the usual spelling of a word in capitals, if it is a unit or an abbreviation."""
    spellings = (word.lower(), word.title())
    tables = (*say.vocabulary.abbreviations.tables, say.vocabulary.units, say.vocabulary.scales)
    if len(word) == 1 or word in say.grammar.function_words or re.fullmatch(NUMERAL, word):
        return None
    if any(word in table for table in tables):
        return None
    listed = (
        each for each in spellings for table in tables if each in table or f"{each}." in table
    )
    if word in say.cues.kings or word in say.cues.queens or say.month(word):
        return word.title()
    return next(listed, None)


@cache
def _rule_for(keys: tuple[str, ...]) -> Rule[Speller]:
    """Make the rule for a language's abbreviations. The space in "z. B." may be left out."""

    def pattern(key: str) -> str:
        is_initial = len(key) == 2 and key.endswith(".")
        first = key[0] if is_initial else f"[{key[0]}{key[0].upper()}]"
        return first + re.escape(key[1:]).replace(r"\.\ ", r"\. ?") + r"(?!\w)" * key[-1].isalnum()

    listed = "|".join(map(pattern, sorted(keys, key=len, reverse=True)))
    # Two tests that rule out most words, and are far quicker than trying each abbreviation.
    likely = r"(?=\w{1,8}+(?:[./°º]| [A-ZÀ-Þ\d])|\w{2,5}\b)"
    return Rule(re.compile(rf"(?<![\w/°º])(?<!\w\.(?=\w\.)){likely}(?:{listed})"), _abbreviation)


def _abbreviation(match: Match, say: Speller) -> str | None:
    short = say.vocabulary.abbreviations
    if (words := _look_up(short.ranked, match)) and _ORDINAL.search(before(match)):
        return words + say.full_stop(match)
    if (words := _look_up(short.labels, match)) and _NUMBER.match(after(match)):
        return words
    if (words := _look_up(short.titles, match)) and _is_title(match, say):
        return words
    if words := _look_up(short.leading, match):
        return words
    words = _look_up(short.trailing, match)
    is_last = match[0].endswith(".") and say.ends_sentence(match, before_nouns=True)
    return words and words + "." * is_last


def _look_up(table: Table, match: Match) -> str | None:
    written = (match[0], re.sub(r"\.(?=\w)", ". ", match[0]))
    spellings = (*written, *(each[0].lower() + each[1:] for each in written))
    words = next((table[each] for each in spellings if each in table), None)
    starts_sentence = match[0][0].isupper() and not re.search(r"[\w,;:] ?\W? ?$", before(match, 4))
    return words[0].upper() + words[1:] if words and starts_sentence else words


def _is_title(match: Match, say: Speller) -> bool:
    """Whether a name follows. One letter may be an initial instead, as in "Jean M. Blanc"."""
    name = _NAME.match(after(match, 40))
    if len(match[0]) == 2 and match[0].endswith(".") and _NAME_OR_INITIAL.search(before(match)):
        return False
    is_measure = match[0] in say.vocabulary.currencies or match[0] in say.vocabulary.units
    if not name or (is_measure and re.search(r"\d $", before(match, 2))):  # "20 Fr."
        return False
    if name[1][0].isupper():
        # A sentence's end is judged by one more word, which may be the "De" of "De Luca".
        is_name = len(name[1]) == 1 or name[1] in _CAPITAL_PARTICLES
        return is_name or name[1] not in say.grammar.function_words
    has_article = name.start(1) > 1 and name[0].lstrip()[0].islower()  # "M. le maire"
    return has_article and match[0].endswith(".")


@rule(rf"(?<!\w)({LETTERS})\.")
def _compound(match: Match, say: Speller) -> str | None:
    """Expand the end of a compound, as in "Hauptstr."."""
    for short, full in say.vocabulary.abbreviations.endings.items():
        if match[1].endswith(short) and match[1][0].isupper():
            return match[1].removesuffix(short) + full + say.full_stop(match)
    return None
