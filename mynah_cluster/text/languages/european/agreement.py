"""Spell amounts that agree with the next noun: "un perro", "einer Woche", "media taza".

A noun's gender is guessed from its ending, with a list of common exceptions.
"""

import re

from mynah_cluster.text.languages import cldr
from mynah_cluster.text.languages.european import german
from mynah_cluster.text.languages.european.speller import END, START, Speller
from mynah_cluster.text.languages.european.vocabularies import Vocabulary, forms
from mynah_cluster.text.languages.figures import FIGURE
from mynah_cluster.text.languages.rules import (
    LETTERS,
    Match,
    after,
    applied,
    before,
    is_common_fraction,
    rule,
    word_after,
    word_before,
    words_after,
    words_before,
)
from mynah_cluster.text.numerals import Locale

_MAY_ELIDE = "\0"  # marks a word that a rule has added; no text has this character
_YEAR = re.compile(r"1\d{3}|20\d\d")
_SECOND_AMOUNT = re.compile(rf" ({LETTERS}) (?:{FIGURE}) ({LETTERS})")


def with_agreement(line: str, locale: Locale, vocabulary: Vocabulary) -> str:
    """Spell the fractions, and the numbers whose form depends on the noun after them."""
    return applied((_fraction, _count, _elision), line, Speller(locale, vocabulary))


def _noun(match: Match, say: Speller) -> str:
    """Return the noun that follows, past any adjective that shows no gender, or else ""."""
    if not say.is_noun(word := word_after(match)):
        return ""
    following = words_after(match)[1]
    return following if word in say.grammar.adjectives and say.is_noun(following) else word


@rule(rf"{START}(?<!\d-)(?:(\d{{1,3}}) )?([1-9]\d?)/([1-9]\d{{0,2}})\b{END}")
def _fraction(match: Match, say: Speller) -> str | None:
    whole, top, bottom = match[1], int(match[2]), int(match[3])
    denominator = say.vocabulary.denominators.get(match[3])
    earlier, noun = words_before(match), _noun(match, say)
    is_rating = bottom == 5 and say.cues.score.any_of([*earlier, word_after(match)])
    if not is_common_fraction(top, bottom) or is_rating or earlier[0] in say.cues.label:
        return None
    if bottom == 2:
        return _half(match, noun, say)
    if not denominator:
        return None
    words = f"{say.cardinal(top, 'masculine')} {forms(denominator)[top > 1]}"
    if whole:
        return f"{say.figure(whole)} {say.signs['&']} {words}"
    return (
        f"{words} {say.grammar.partitive}{_MAY_ELIDE}" if noun and say.grammar.partitive else words
    )


def _half(match: Match, noun: str, say: Speller) -> str:
    alone, *by_gender = say.vocabulary.fractions["1/2"]
    gender = say.gender(noun) if noun else ""
    half = dict(zip(say.grammar.genders, by_gender, strict=False)).get(gender, alone)
    if not match[1]:
        return (say.grammar.dotted_ordinals and german.one(match, say, half=True)) or half
    if special := say.vocabulary.fractions.get(f"{match[1]} 1/2"):
        return special[0]
    whole = say.cardinal(int(match[1]), gender if gender == "feminine" else "")
    half = (half if noun else by_gender[0]).rpartition(" ")[2]
    return say.vocabulary.and_a_half.format(whole=whole, half=half)


@rule(rf"{START}(?<!\w-)({FIGURE})(?![\w°-]|[/:]\d)")
def _count(match: Match, say: Speller) -> str | None:
    number, grammar = say.value(match[1]), say.grammar
    is_invariable = grammar.agrees_up_to and grammar.agrees_up_to < (number or 0) < 10**6
    if not number or is_invariable or (lead := word_before(match)) in say.cues.label:
        return None
    noun, second = _noun(match, say), _SECOND_AMOUNT.match(after(match, 40))
    if second and second[1] in say.cues.range and say.is_noun(second[2]):  # "1 a 2 horas"
        gender = say.gender(second[2])
        if grammar.dotted_ordinals:
            return say.cardinal(1, "compound") if number == 1 else None
        return say.cardinal(number, gender) if gender == "feminine" else None
    if grammar.dotted_ordinals:
        return german.one(match, say) if number == 1 else None
    if not noun or (number > 1 and grammar.singulars and not say.is_plural(noun)):
        is_hour = number <= 12 and say.cues.day_part.any_of(words_after(match)[1:2])
        is_feminine = is_hour or (
            lead in grammar.feminine_articles and not _YEAR.fullmatch(match[1])
        )
        return say.cardinal(number, "feminine") if is_feminine else None
    is_address = noun in say.cues.street and any(map(str.istitle, words_after(match)[:4]))
    if is_address or (_YEAR.fullmatch(match[1]) and lead in say.cues.year):
        return None
    if grammar.partitive and cldr.data(say.locale).plural_form(number) == "many":  # whole millions
        return f"{say.cardinal(number)} {grammar.partitive}{_MAY_ELIDE}"
    is_exception = number == 1 and word_after(match) in grammar.masculine_one_before
    gender = "masculine" if is_exception else say.gender(noun)
    if gender != "feminine" and re.match(grammar.full_one_before or "$", word_after(match)):
        return None
    words = say.cardinal(number, gender)
    return words + _MAY_ELIDE * (words in grammar.elisions and before(match, 1) != "'")


@rule(rf"(?<!\w)(\w++){_MAY_ELIDE} (\w++)")
def _elision(match: Match, say: Speller) -> str:
    return say.joined(match[1], match[2])
