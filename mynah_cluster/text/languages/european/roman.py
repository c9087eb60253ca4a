"""Rules for Roman numerals, which are read only where the words around them show a number."""

import re

from mynah_cluster.text.languages import roman
from mynah_cluster.text.languages.european import german, ordinals
from mynah_cluster.text.languages.european.speller import Speller
from mynah_cluster.text.languages.roman import NUMERAL
from mynah_cluster.text.languages.rules import (
    LETTERS,
    Match,
    after,
    before,
    rule,
    word_after,
    word_before,
)

_NUMERAL = rf"(?=[IVXL])(?<![\w'])(?!L\b)({NUMERAL})"
_END = r"(?![\w']|-[^IVX\W])"
# The label of a list, as in "siglos XV y XVI", and its noun, as in "XV e XVI secolo".
_LABEL = re.compile(rf"({LETTERS}) (?:{NUMERAL}(?:, | \w{{1,3}} ))*+$")
_NOUN = re.compile(rf"(?:(?:,|(?: \w{{1,3}}){{1,2}}) {NUMERAL}\b)?(?: ({LETTERS}))?")


@rule(rf"{_NUMERAL}e? ?[-–] ?(?={NUMERAL}e?\b)")
def _range(match: Match, say: Speller) -> str:
    return f"{match[0].rstrip(' -–')} {say.signs['~']} "


@rule(rf"{_NUMERAL}(?:er|re|[°ºª]|(\.))?{_END}")
def _regnal(match: Match, say: Speller) -> str | None:
    """Read the numeral after a monarch's name, but not the initial of "Pedro V. Gómez"."""
    name, number = word_before(match), roman.value(match[1])
    if not name[:1].isupper() or _is_initial(match, say):
        return None
    spellings = (name, name.removesuffix("s")) if say.grammar.dotted_ordinals else (name,)
    if not (say.cues.kings.any_of(spellings) or say.cues.queens.any_of(spellings)):
        return None
    gender = "feminine" if say.cues.queens.any_of(spellings) else "masculine"
    if say.grammar.dotted_ordinals:
        return german.regnal(number, gender, match, say)
    is_ordinal = number <= say.grammar.last_regnal_ordinal
    words = say.ordinal(number, gender) if is_ordinal else say.cardinal(number)
    return say.vocabulary.regnal.format(words) + (match[2] or "")


def _is_initial(match: Match, say: Speller) -> bool:
    following = word_after(match)
    is_a_name = following.istitle() and following not in say.grammar.function_words
    return len(match[1]) == 1 and bool(match[2]) and is_a_name


@rule(rf"(?!Ver\b|Le){_NUMERAL}(e|è?re|er|i?[eè]me|[°ºª]){_END}")
def _suffixed(match: Match, say: Speller) -> str | None:
    return ordinals.by_ending(roman.value(match[1]), match[2].replace("°", "o"), say)


@rule(rf"{_NUMERAL}(\.)?{_END}")
def _labelled_or_ranking(match: Match, say: Speller) -> str | None:
    """Read "capítulo IV" and "XII secolo"."""
    number, stop = roman.value(match[1]), match[2] or ""
    if (label := _LABEL.search(before(match, 40))) and label[1] in say.cues.century:
        return say.ordinal(number) + stop
    if label and label[1] in say.cues.label:
        return say.cardinal(number) + stop
    following = _NOUN.match(after(match, 40))
    noun = (following and following[1]) or ""
    if say.grammar.dotted_ordinals:
        return german.ordinal(number, match, say) if stop and noun in say.cues.ranked else None
    if noun.lower() in say.months and len(match[1]) > 1:  # "Via XX Settembre"
        return say.cardinal(number) + stop
    # "XL" is also a size, and one letter may be anything.
    has_article = word_before(match) in say.cues.article and len(match[1]) > 1 and number < 40
    if stop or not (noun in say.cues.ranked or has_article):
        return None
    return ordinals.before_noun(number, noun.lower(), say)


RULES = (_range, _regnal, _suffixed, _labelled_or_ranking)
