"""Rules for ordinals, and for Roman numerals."""

import re
import unicodedata

from mynah_cluster.text.languages import roman
from mynah_cluster.text.languages.european import german
from mynah_cluster.text.languages.european.speller import START, Speller
from mynah_cluster.text.languages.roman import NUMERAL
from mynah_cluster.text.languages.rules import (
    LETTERS,
    Match,
    after,
    before,
    rule,
    word_after,
    word_before,
    words_before,
)

_MAX_BARE_ORDINAL = 30  # beyond this, "35° ..." is more likely a temperature
_EARLIER_NUMERALS = re.compile(rf"({LETTERS})\.? (?:{NUMERAL}(?:, | ?[-–] ?| \w{{1,3}} ))*+$")
_LATER_NUMERAL = re.compile(rf"(?: ?[-–] ?|,? \w{{1,4}} (?:il |el |o )?|, ){NUMERAL}\b")


def _before_noun(number: int, noun: str, say: Speller) -> str:
    """Spell an ordinal in the gender of the next word, if that is a noun."""
    noun = noun.lower() if noun in say.cues.ranked else noun
    if not say.is_noun(noun):
        return say.ordinal(number)
    return say.ordinal(number, "feminine" if say.gender(noun) == "feminine" else "short")


def _unaccented(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()


def _by_ending(number: int, ending: str, say: Speller) -> str | None:
    """Return the form of an ordinal that has the written ending: "1ra" is "primera"."""
    ending = _unaccented(ending)
    forms = (say.ordinal(number, form) for form in say.vocabulary.ordinals)
    return next((each for each in forms if ending and _unaccented(each).endswith(ending)), None)


@rule(rf"{START}(\d{{1,3}})(?:\.?([°º])|\^(?![\w{{(-]))(?! ?[CF]\b|\d)")
def _indicator_or_degrees(match: Match, say: Speller) -> str | None:
    """Read "3° lugar" as an ordinal, and leave "hace 30º" to be degrees, whichever sign it has."""
    if "feminine" not in say.vocabulary.grammar.cardinals or say.grammar.dotted_ordinals:
        return None
    number, noun, earlier = int(match[1]), word_after(match), words_before(match)
    is_date = number == 1 and bool(say.month(re.sub(r"^ (?:de )?|\W.*", "", after(match))))
    if not (noun in say.cues.ranked or is_date or earlier[0] in say.cues.label or not match[2]):
        is_likely = match[2] == "º" or (say.is_noun(noun) and number <= _MAX_BARE_ORDINAL)
        is_ranked = earlier[0] in say.cues.article or say.cues.score.any_of(earlier[:3])
        is_degrees = say.cues.degrees.any_of([*earlier[:3], noun]) or number > 100
        if noun in say.cues.degrees or not (is_ranked or (is_likely and not is_degrees)):
            return f"{match[1]}°"
    if not match[2] and not say.is_noun(noun.lower()):
        return say.ordinal(number, "feminine")
    return _before_noun(number, noun, say)


@rule(rf"{START}([1-9]\d{{0,2}}|1000)(?:\.(?=[ªº]|er\b))?({LETTERS})(?![\d'])")
def _suffixed(match: Match, say: Speller) -> str | None:
    number, ending, noun = int(match[1]), match[2], word_after(match)
    if ending in say.vocabulary.units or not (ending.islower() or ending in ("ER", "ÈME", "ème")):
        return None
    # One letter may be a house's or a class's, as in "12a".
    is_letter = len(ending) == 1 and ending not in "ªºe"
    if is_letter and (ending not in "ao" or not (say.is_noun(noun) or noun in say.cues.ranked)):
        return None
    if is_letter and word_before(match) in say.cues.label:
        return None
    words = _by_ending(number, ending, say)
    is_masculine = words == say.ordinal(number) and "short" in say.vocabulary.ordinals
    return _before_noun(number, noun, say) if is_masculine else words


@rule(rf"{START}(\d{{1,3}})\.(?![\d.])")
def _dotted(match: Match, say: Speller) -> str | None:
    return german.ordinal(int(match[1]), match, say) if say.grammar.dotted_ordinals else None


RULES = (_indicator_or_degrees, _suffixed, _dotted)


@rule(rf"(?=[IVXL])(?<![\w'])({NUMERAL})(?:(e|è?re|er|[eè]me|es|[°ºª])|(\.))?(?![\w']|-[^IVX\W])")
def _roman(match: Match, say: Speller) -> str | None:
    """Read a numeral after a monarch or a label, or before what it ranks."""
    if not match[1] or match[1] == "L":
        return None
    number, name, stop = roman.value(match[1]), word_before(match), match[3] or ""
    is_initial = len(match[1]) == 1 and stop and not say.ends_sentence(match)
    is_initial = is_initial or (
        len(match[1]) == 1 and stop and say.is_noun(word_after(match).lower())
    )
    stem = name.removesuffix("s") if say.grammar.dotted_ordinals else name
    for gender, names in (("masculine", say.cues.kings), ("feminine", say.cues.queens)):
        if name[:1].isupper() and (name in names or stem in names):
            if is_initial and word_after(match).istitle():
                return None
            return _regnal(number, gender, match, say)
    if match[2]:
        words = _by_ending(number, match[2].replace("°", "o"), say)
        return words if match[0] not in ("Ies", "Ie", "Ver", "Ves") else None
    label = _EARLIER_NUMERALS.search(before(match, 40))
    if label and label[1] in say.cues.century:
        return say.ordinal(number) + stop
    if label and label[1] in say.cues.label and not (is_initial and word_after(match).istitle()):
        return say.cardinal(number) + stop
    if say.grammar.dotted_ordinals:
        is_ranked = stop and word_after(match) in say.cues.ranked
        return german.ordinal(number, match, say) if is_ranked else None
    later = _LATER_NUMERAL.match(after(match))
    noun = re.match(rf" ({LETTERS})|", after(match, 40)[later.end() if later else 0 :])
    noun_word = noun[1] or "" if noun else ""
    has_article = len(match[1]) > 1 and name in say.cues.article and number < 40
    if stop or not (noun_word in say.cues.ranked or has_article):
        return None
    return _before_noun(number, noun_word.lower(), say)


def _regnal(number: int, gender: str, match: Match, say: Speller) -> str:
    if say.grammar.dotted_ordinals:
        return german.regnal(number, gender, match, say)
    is_ordinal = number <= say.grammar.last_regnal_ordinal
    words = say.ordinal(number, gender) if is_ordinal else say.cardinal(number)
    return say.vocabulary.regnal.format(words) + (match[3] or "")


@rule(rf"(?=[IVX])(?<!\w)({NUMERAL}e?) ?[-–] ?(?={NUMERAL}e?\b)")
def _roman_range(match: Match, say: Speller) -> str:
    return f"{match[1]} {say.signs['~']} "


ROMAN_RULES = (_roman_range, _roman)
