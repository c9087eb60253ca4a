"""Rules for plain numbers, the signs between them, and all digits that other rules leave."""

import re

from mynah_cluster.text.languages.english.rules import END, FRACTION, NUMBER, START
from mynah_cluster.text.languages.english.words import Speller
from mynah_cluster.text.languages.rules import (
    Match,
    after,
    before,
    is_common_fraction,
    rewrite,
    rule,
)

_MAX_PLAIN_DIGITS = 9  # a longer number without commas is read digit by digit
_YEAR_CUE = re.compile(
    r"(?i:\b(?:in|since|until|year|the|circa|AD|early|late|mid|during))[ -]$|© ?$"
)
_COUNTED = re.compile(r" (?:[a-z]{2,}s\b(?<! was)(?<! has)(?<! his)(?<! its)(?<! this)|people|men)")
_ARITHMETIC = re.compile(r" ?(?:[=+×÷^]|is\b|equals\b)")
_RATING_CUE = re.compile(r"(?i:rat(?:ed?|ing)|scored?|it|got|step|page):? $")
_LABEL = re.compile(
    r"(?i:\b(?:call|dial|phone|tel|fax|number|code|chapter|page|room|route|step|top))"
    r"(?: is|[.:])? $"
)


@rule(rf"{START}({NUMBER})(%|°[CF]?|[kKM]|st|nd|rd|th)?( ?)[-–]\3(?=({NUMBER}))")
def _range_or_difference(match: Match, say: Speller) -> str | None:
    rest = after(match, len(match[4]) + 8)[len(match[4]) :]
    if (_ARITHMETIC.match(rest) and (match[3] or "=" in rest)) or re.search(
        "[=+×÷] ?$", before(match)
    ):
        return f"{match[1]}{match[2] or ''} minus "
    if re.match(r"/\d", rest) and not match[3] and before(match, 1) != "/":  # "1-1/2"
        return None
    joint = "and" if before(match).lower().endswith("between ") else "to"
    return f"{match[1]}{match[2] or ''} {joint} "


@rule(
    rf"{START}(?<![\d)] )(?<![+:/])[1-9]\d{{0,2}}(?: \d{{3}}){{1,4}}+"
    r"(?![,/:]?\d| \d|-\d{4}|st|nd|rd|th)"
)
def _spaced_thousands(match: Match, say: Speller) -> str | None:
    is_labelled = _LABEL.search(before(match)) and not match[0].endswith(" 000")
    return None if is_labelled else match[0].replace(" ", ",")


@rule(rf"{START}\d{{2,5}}+(?: ?[x×] ?\d{{2,5}}+)++")
def _dimensions(match: Match, say: Speller) -> str:
    """Add commas, so that neither side of "1920x1080" is read as a year."""
    return re.sub(r"(?<!\d)([12])(\d{3})(?!\d)", r"\1,\2", match[0])


# These come before telephone numbers, whose pattern would match "1 000 000".
GROUPING_RULES = (_spaced_thousands, _dimensions)


@rule(rf"{START}({NUMBER})[eE]([-+]?)(\d{{1,3}})\b")
def _exponent(match: Match, say: Speller) -> str:
    sign = "minus " if match[2] == "-" else ""
    return f"{match[1]} times ten to the power of {sign}{say.cardinal(match[3])}"


@rule(r"(?<=\d)( ?)x\1(?=\d)|(?<=\d)x\b")
def _multiplied(match: Match, say: Speller) -> str | None:
    if re.search(r"\b0$", before(match, 2)):  # hexadecimal
        return None
    if match[1] is None:
        return None if re.match(r" ?[-+=^]", after(match)) else " times"
    is_product = re.match(r"[\d.,]+ ?(?:=|is\b)|10 (?:to the power|squared|cubed)", after(match))
    return " times " if is_product else " by "


# These leave the numbers as digits, since a unit may follow.
JOINING_RULES = (
    rewrite(r"(?<=\d) (?=\d{1,3}(?:st|nd|rd|th)\b)", ", "),  # "350 5th" is not the 355th
    _exponent,
    _range_or_difference,
    rewrite(r"(?<![^\s(\[=:\"×^~≈<>])[-–](?=\.?\d)", "minus "),
    rewrite(r"\b(GMT|UTC|[nxy])-(?=\d)", r"\1 minus "),
    _multiplied,
)


@rule(rf"{START}({NUMBER})(?i:st|nd|rd|th)(s?)\b")
def _ordinal(match: Match, say: Speller) -> str | None:
    return None if "." in match[1] else say.ordinal(match[1]) + match[2]


@rule(rf"{START}(?<!/)({FRACTION})(?:(?:st|nd|rd|th)s?\b)?{END}")
def _fraction(match: Match, say: Speller) -> str | None:
    if "/0" in match[1]:
        return None
    top, bottom = map(int, re.split("[ /-]", match[1])[-2:])
    is_rating = _RATING_CUE.search(before(match))
    return say.number(match[1]) if is_common_fraction(top, bottom) and not is_rating else None


@rule(rf"{START}(?<!/)({NUMBER}) ?/ ?(?=({NUMBER})(?!/))")
def _slashed(match: Match, say: Speller) -> str:
    """Read a score, a quotient, or a pair such as "50/50" and "9/11"."""
    top, bottom = (float(figure.replace(",", "")) for figure in match.groups())
    if " " in match[0]:
        return f"{match[1]} divided by "
    dated = 1900 < max(top, bottom) < 2100 or any(re.match(r"0\d", each) for each in match.groups())
    if dated or (top, bottom) in ((50, 50), (20, 20), (9, 11)):
        return f"{match[1]} "
    may_be_a_date = 1 <= min(top, bottom) <= 12 < max(top, bottom) <= 31
    if may_be_a_date and not _RATING_CUE.search(before(match)):
        return f"{match[1]} slash "
    return f"{match[1]} {'out of' if top <= bottom else 'over'} "


@rule(rf"{START}(1\d{{3}}|20\d\d)\b{END}")
def _year(match: Match, say: Speller) -> str | None:
    """Read a year. Before a plural ("1234 items") it is a count, except after a cue ("in")."""
    cued = _YEAR_CUE.search(before(match))
    if cued or (int(match[1]) >= 1100 and not _COUNTED.match(after(match))):
        return say.year(match[1])
    return None


@rule(r"(?<=[A-Za-z])\d++(?:\.\d++)?|(?<![\d.,])\d++(?=[A-Za-z])")
def _within_a_name(match: Match, say: Speller) -> str:
    """Read digits in pairs, as in "B12", "A380" and "1080p", or singly if there are over four."""
    digits = match[0]
    if "." in digits or len(digits) <= 2:
        return say.number(digits)
    if len(digits) > 4 or digits[0] == "0":
        return say.digits(digits)
    if digits.endswith("00"):
        return say.cardinal(digits)
    return f"{say.cardinal(digits[:-2])} {say.pair(digits[-2:])}"


@rule(rf"(?<!\w){NUMBER}|\d++")
def _any_number(match: Match, say: Speller) -> str:
    is_long = match[0].isdigit() and len(match[0]) > _MAX_PLAIN_DIGITS
    identifier = is_long and not match[0].endswith("00000000")
    return say.digits(match[0]) if identifier else say.number(match[0])


RULES = (
    _fraction,
    _ordinal,
    _slashed,
    rewrite(r"(?<=\d):(?=0\d\b)|(?<=\b\d\d):(?=[0-5]\d\b)", " "),  # a ratio, or a stopwatch
    rewrite(r"(?<=\d):(?=\d{1,3}\b)", " to "),
    rewrite(r"(?<=[A-Za-z])-(?=\d)", " "),
    _year,
    _within_a_name,
    _any_number,
    rewrite(r"(?<=[a-z])([,:])(?=[a-z])", r"\1 "),
)
