"""Rules for Roman numerals, which are read only where the words around them show a number."""

import re

from mynah_cluster.text.languages import roman
from mynah_cluster.text.languages.english.words import Speller
from mynah_cluster.text.languages.roman import NUMERAL
from mynah_cluster.text.languages.rules import Match, Words, after, before, rule, words_before

MONARCHS = Words(
    """Albert Alexander Alfonso Amenhotep Benedict Boniface Catherine Charles Christian Clement
    Cleopatra Constantine Darius David Edward Elizabeth Felipe Ferdinand Francis Frederick George
    Gregory Gustav Harald Harold Henri Henry Innocent Isabella Ivan James John Joseph Julius Leo
    Leopold Louis Ludwig Malcolm Margrethe Mary Maximilian Mehmed Napoleon Nicholas Otto Paul Pedro
    Peter Philip Pius Rameses Ramesses Ramses Richard Robert Sixtus Thutmose Urban Wilhelm
    William"""
)
_LABELS = Words(
    """act annex appendix article book bowl canto category chapter class division episode figure
    grade level part phase plate psalm round scene schedule season section series stage table tier
    title type vatican volume war"""
)
_TITLES = Words("czar emperor empress kaiser king pharaoh pope prince queen sultan tsar")
_BEFORE_A_SUBJECT = Words("after before by of under until when while")
# Numerals that are no word, size or acronym, as "VI", "XL" and "IV" are.
_SEQUEL = re.compile("(?:[VX]?I{2,3}|X?IX|XIV|XVI{0,3})$")
_JOINT = r"(?:,? (?:and|or|to|through|&) |, | ?[-–] ?)"
_NOT_A_WORD = r"\b(?![-'][a-rt-z]|\.\w)"
# None of these can follow the pronoun.
_THIRD_PERSON = re.compile(
    r"'s\b|[,.;:)?!]|$| \(| (?:is|has|and|of|in|on|to|at|by|for|from|with|the|an?|we|who|reigned"
    r"|ruled|died|succeeded|ascended)\b"
)
_PAST = re.compile(r" (?:was|had|became|came|took|made|led|built|gave|won|lost|[a-z]+ed)\b")


@rule(rf"\b([A-Za-z]++) ({NUMERAL}(?:{_JOINT}{NUMERAL}{_NOT_A_WORD}){{0,12}}+){_NOT_A_WORD}")
def _after_a_word(match: Match, say: Speller) -> str | None:
    word, numerals = match[1], re.findall("[IVXL]+", match[2])
    if word in _LABELS or word.removesuffix("s") in _LABELS:
        return f"{word} {_counts(match, say)}" if _is_count(match, numerals[0]) else None
    if not word.istitle() or not numerals:
        return None
    first, rest = numerals[0], match[2][len(numerals[0]) :]
    earlier = words_before(match)
    is_person = word in MONARCHS or earlier[0] in _TITLES
    if (is_person and (len(first) > 1 or _is_regnal(match, first, earlier))) or (
        earlier[0] in MONARCHS and first in ("II", "III", "IV")
    ):
        return f"{word} the {say.ordinal(str(roman.value(first))).title()}{rest}"
    # After two names, as in "Ken Olson III", a low numeral may be an ordinal.
    may_be_ordinal = word == "The" or (earlier[0].istitle() and first in ("II", "III"))
    return f"{word} {_counts(match, say)}" if _SEQUEL.match(first) and not may_be_ordinal else None


def _counts(match: Match, say: Speller) -> str:
    """Spell a list of numerals. A last "I" may be the pronoun, as in "Part II and I liked it"."""
    listed, pronoun = match[2], ""
    if re.search(r" I$", listed) and re.match(" [a-z]", after(match)):
        listed, pronoun = listed[:-1], "I"
    listed = re.sub(" ?[-–] ?", " to ", listed)
    return re.sub("[IVXL]+", lambda each: say.cardinal(str(roman.value(each[0]))), listed) + pronoun


def _is_count(match: Match, first: str) -> bool:
    """Tell "Part I" from "the part I like", and "type X" and "class L" from their letters."""
    if len(match[2]) > 1:
        return first != "I" or bool(re.match(rf"I{_JOINT}(?:II|[VX])", match[2]))
    if first != "I":
        return first != "L" and (match[1].istitle() or first == "V")
    if match[1].lower() == "war":
        return match[1] == "War" or before(match, 6).lower() == "world "
    is_named = re.match(
        r" (?:diabetes|trials?|cancer|error|covers|begins|describes)\b", after(match)
    )
    return bool(is_named or _THIRD_PERSON.match(after(match))) or (
        match[1].istitle() and re.match(" was |(?! [a-z])", after(match)) is not None
    )


def _is_regnal(match: Match, letter: str, earlier: list[str]) -> bool:
    """Tell a numeral of one letter from an initial, and from the pronoun in "tell Mary I left"."""
    if _TITLES.any_of(earlier[:2]):
        return True
    if letter == "L" or match[1] == "Malcolm" or re.match(r"\. [A-Z]", after(match)):
        return False
    if letter != "I" or _THIRD_PERSON.match(match[2][1:] + after(match)):
        return True
    is_subject = earlier[0] in _BEFORE_A_SUBJECT or earlier[0] in ("", ",") or earlier[0].isdigit()
    return is_subject and bool(_PAST.match(after(match)))


RULES = (_after_a_word,)
