"""Rules for what is no amount: telephone numbers, codes, postcodes, URLs and e-mail addresses."""

import re
from collections.abc import Iterator

from mynah_cluster.text.languages import web
from mynah_cluster.text.languages.european.speller import END, START, Speller
from mynah_cluster.text.languages.identifiers import DIGIT_GROUPS, MIN_CODE_DIGITS, SERIAL, serial
from mynah_cluster.text.languages.rules import (
    Match,
    Words,
    before,
    rule,
    word_after,
    word_before,
    words_before,
)

_ENDINGS = Words(
    """com org net edu gov gob gouv info biz io ai app dev eu de at ch fr be ca lu es mx ar cl co pe
    uy it pt br nl uk us tv me pdf txt csv json xml html md py js ts doc docx xls xlsx pptx jpg jpeg
    png gif svg mp3 mp4 wav zip exe yaml yml toml ini log conf sh"""
)
_MIN_TELEPHONE_DIGITS = 7
# Shapes that need no cue, since no amount has them.
_TELEPHONE = re.compile(
    r"""\+\d{1,3}(?![.\ ]\d{3}(?:[.\ ]000)+$)[\d\ ()./-]+  # a country code
    |\(?0(?!\d?\.\d+$)(?=\d*\D|\d{8})[\d\ ()./-]+  # a trunk prefix
    |\(\d{2,4}\)\ ?\d[\d\ -]+|\d{3}[\ -]\d{6,8}|\d\d[\ -]\d{4,5}[\ -]\d{4}  # an area code
    |\d{2,3}(?:[\ .-]\d\d){3,4}|\d{2,3}[\ .-]\d{3}[\ .-]\d\d[\ .-]?\d\d
    |\d{4}(?:\ \d{4}){3}  # a card
    |\d{5}-\d{3}|\d{3}\.\d{3}\.\d{3}-\d\d  # Brazil's postcodes and tax numbers""",
    re.VERBOSE,
)


def _address(address: str, say: Speller) -> str:
    def spoken(part: str) -> str:
        if part.isdecimal():
            return say.figure(part) if len(part) <= 4 else say.digits(part)
        return part if part.isalnum() else say.vocabulary.web.get(part, "")

    return " ".join(filter(None, map(spoken, web.parts(address))))


@rule(f"{web.URL}|{web.EMAIL}")
def _url_or_email(match: Match, say: Speller) -> str:
    return _address(match[1] or match[2] or "", say)


@rule(web.DOTTED_NAME)
def _host_or_file(match: Match, say: Speller) -> str | None:
    """Read a name with a known ending. Others may be abbreviations, as "p.es" and "z.B" are."""
    name, _, ending = match[1].rpartition(".")
    is_address = ending in _ENDINGS and not ending.istitle() and len(name) > 2
    return _address(match[0], say) if is_address and not name.isdecimal() else None


@rule(SERIAL)
def _serial(match: Match, say: Speller) -> str | None:
    return serial(match[0], say.digits)


@rule(DIGIT_GROUPS)
def _telephone_or_code(match: Match, say: Speller) -> str | None:
    cues, groups = say.vocabulary.identifiers, re.findall(r"\d+", match[0])
    if sum(map(len, groups)) < MIN_CODE_DIGITS:
        return None
    is_free = not say.is_counted(match) and word_before(match) not in say.vocabulary.currencies
    has_shape = sum(map(len, groups)) >= _MIN_TELEPHONE_DIGITS and _TELEPHONE.fullmatch(match[0])
    if has_shape or (is_free and cues.is_telephone(match)):
        said = _in_pairs(groups, say) if say.grammar.telephone_in_pairs else map(say.digits, groups)
    elif is_free and cues.is_code(match):
        said = map(say.digits, groups)
    else:
        return None
    is_opened = match[0].count("(") > match[0].count(")")
    return f"{'(' * is_opened}{'+' * match[0].startswith('+')}{', '.join(said)}"


def _in_pairs(groups: list[str], say: Speller) -> Iterator[str]:
    """Read groups of up to three digits as numbers. With a longer group, read every digit."""
    if len(groups) == 1 and len(groups[0]) % 2 == 0:
        groups = re.findall("..", groups[0])
    return map(say.figure if max(map(len, groups)) <= 3 else say.digits, groups)


@rule(rf"{START}\d{{5}}{END}(?= [A-ZÀ-Þ])")
def _postcode(match: Match, say: Speller) -> str | None:
    """Read five digits before a town, and after a house number, "in" or a word for a code."""
    follows_street = re.search(r"(?:\d ?[a-z]?,? |\b[A-Z]{1,3}[- ])$|\d.*, $", before(match, 40))
    earlier = words_before(match)[:2]
    has_cue = earlier[0] == "in" or say.vocabulary.identifiers.code.any_of(earlier)
    is_amount = match[0].endswith("00") or word_after(match) in say.vocabulary.quantities
    is_address = follows_street or (has_cue and not is_amount)
    return say.digits(match[0]) if is_address and not say.grammar.telephone_in_pairs else None


WEB_RULES = (_url_or_email, _host_or_file)
RULES = (_serial, _postcode, _telephone_or_code)
