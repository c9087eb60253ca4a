"""Rules for ordinals that are written with digits."""

import unicodedata

from mynah_cluster.text.languages.european import german
from mynah_cluster.text.languages.european.speller import START, Speller
from mynah_cluster.text.languages.rules import (
    LETTERS,
    Match,
    rewrite,
    rule,
    word_after,
    word_before,
    words_after,
    words_before,
)

DOTTED_SUFFIX = "[º°ª]|e?r[oa]|[dtmvn][oa]|er"  # a full stop may follow it: "2do. lugar"

_MAX_BARE_ORDINAL = 10  # beyond this, "25° ..." is more likely a temperature


def before_noun(number: int, noun: str, say: Speller) -> str:
    """Spell an ordinal in the gender of the next word, if that is a noun."""
    noun = noun.lower() if noun in say.cues.ranked else noun
    if not say.is_noun(noun):
        return say.ordinal(number)
    return say.ordinal(number, "feminine" if say.gender(noun) == "feminine" else "short")


def _unaccented(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()


def by_ending(number: int, ending: str, say: Speller) -> str | None:
    """Return the form of an ordinal that has the written ending: "1ra" is "primera"."""
    ending = _unaccented(ending)
    forms = (say.ordinal(number, form) for form in say.vocabulary.ordinals)
    return next((each for each in forms if ending and _unaccented(each).endswith(ending)), None)


@rule(rf"{START}(\d{{1,3}})(?:\.?([°º])|\^(?![\w{{(-]))(?! ?[CF]\b|\d)")
def _indicator_or_degrees(match: Match, say: Speller) -> str | None:
    """Read "3° lugar" as an ordinal, and leave "hace 30º" to be degrees, whichever sign it has."""
    if "feminine" not in say.vocabulary.ordinals:  # the language has no such ordinals
        return None
    number, noun = int(match[1]), word_after(match)
    if match[2] and not _is_ordinal(match, say):
        return f"{match[1]}°"
    if not match[2] and not say.is_noun(noun.lower()):
        return say.ordinal(number, "feminine")
    if match[2] == "º" and say.gender(noun) == "feminine" and noun not in say.cues.ranked:
        return say.ordinal(number)  # "3.º izquierda"
    return before_noun(number, noun, say)


def _is_ordinal(match: Match, say: Speller) -> bool:
    number, noun, earlier, cues = int(match[1]), word_after(match), words_before(match), say.cues
    is_date = number == 1 and any(map(say.month, words_after(match)[:2]))
    if is_date or noun in cues.ranked or earlier[0] in cues.label:
        return True
    if noun in cues.degrees and noun not in say.grammar.function_words:  # "centígrados"
        return False
    if earlier[0] in cues.article or cues.score.any_of(earlier):
        return True
    is_likely = match[2] == "º" or (say.is_noun(noun) and number <= _MAX_BARE_ORDINAL)
    return is_likely and number <= 100 and not cues.degrees.any_of([*earlier[:3], noun])


@rule(rf"{START}([1-9]\d{{0,2}}|1000)(?:\.(?=[ªº]|er\b))?({LETTERS})(?![\d'])")
def _suffixed(match: Match, say: Speller) -> str | None:
    number, ending, noun = int(match[1]), match[2], word_after(match)
    if ending in say.vocabulary.units or not (ending.islower() or ending in ("ER", "ÈME")):
        return None
    # One letter may be a house's or a class's, as in "12a".
    is_letter = len(ending) == 1 and ending not in "ªºe"
    if is_letter and (ending not in "ao" or not (say.is_noun(noun) or noun in say.cues.ranked)):
        return None
    if is_letter and word_before(match) in say.cues.label:
        return None
    words = by_ending(number, ending, say)
    is_masculine = words == say.ordinal(number) and "short" in say.vocabulary.ordinals
    return before_noun(number, noun, say) if is_masculine else words


@rule(rf"{START}(\d{{1,3}})\.(?![\d.])")
def _dotted(match: Match, say: Speller) -> str | None:
    return german.ordinal(int(match[1]), match, say) if say.grammar.dotted_ordinals else None


RULES = (
    rewrite(rf"{START}(\d{{1,3}}(?:{DOTTED_SUFFIX}))\.(?= [a-z])", r"\1"),
    _indicator_or_degrees,
    _suffixed,
    _dotted,
)
