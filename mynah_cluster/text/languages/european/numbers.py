"""Rules for the signs between numbers, and for all digits that other rules leave."""

import re

from mynah_cluster.text.languages.european.speller import START, Speller
from mynah_cluster.text.languages.figures import FIGURE
from mynah_cluster.text.languages.rules import (
    LETTERS,
    Match,
    after,
    before,
    rewrite,
    rule,
    word_before,
    words_after,
    words_before,
)

# "1500-2000" is more likely a range of amounts.
_YEARS = re.compile(r"(?!\d+00-\d+00$)(?:1[1-9]|20)\d\d-(?:1[1-9]|20)?\d\d")


@rule(rf"{START}(?<!\d-)({FIGURE})(\.|[%°ºª]| ?[°º]C| ?h)?( ?)[-–]\3(?=({FIGURE})(?![-/]\d))")
def _range_or_score(match: Match, say: Speller) -> str | None:
    low, high = (re.sub(r"\D", "", figure) for figure in (match[1], match[4]))
    if high[0] == "0" and match[4].isdecimal() and len(high) > 1:  # "2008-09"
        return None
    is_score = say.cues.score.any_of(words_before(match) + words_after(match)[:4])
    is_level = len(low + high) <= 4 and (match[1] + match[4]).isdecimal() and int(low) >= int(high)
    is_falling = (match[1] + match[4]).isdecimal() and (len(high), high) < (len(low), low)
    if is_falling and not is_level and (len(low), len(high)) != (4, 2):  # "123-4", not "1914-18"
        return None
    if is_level or (is_score and len(low + high) == 2):
        joint = say.signs[":"]
    elif word_before(match) in say.cues.between:
        joint = say.signs["&"]
    elif say.cues.start is not None and not say.cues.start.any_of(words_before(match)[:2]):
        return _range_with_no_start(match, say)
    else:
        joint = say.signs["~"]
    return f"{match[1]}{match[2] or ''} {joint} "


def _range_with_no_start(match: Match, say: Speller) -> str:
    """Read the first part of a range, in a language whose "to" needs a "from" before it."""
    first = match[1] + (match[2] or "")
    if _YEARS.fullmatch(f"{first}-{match[4]}"):
        return f"{first}, "  # "la saison 2019-2020"
    if "or" not in say.signs:
        return f"{first} {say.signs['~']} "
    if word_before(match) in say.cues.label:
        return f"{say.signs['from']} {first} {say.signs['~']} "
    is_next = say.value(match[4]) == (say.value(match[1]) or 0) + 1
    return f"{first} {say.signs['or']} " if is_next else f"{first}, "


@rule(r"(?<![^\s(=:\"×^~≈<>])[-–](?=\d)")
def _minus(match: Match, say: Speller) -> str:
    return say.signs["-"]


@rule(r"(?<=[\dm])( ?)[x×]\1(?=\d)")
def _dimensions(match: Match, say: Speller) -> str | None:
    if not re.search(r"\d(?: ?[cm]?m)?$", before(match, 4)) or re.search(r"\b0$", before(match, 2)):
        return None
    if say.cues.score.any_of(words_before(match)) and re.match(r"\d\b(?! ?[cm]?m)", after(match)):
        return f" {say.signs[':']} "
    is_term = re.match(rf"[\d.,]+ ?[=+]|10 +{say.signs['^']}", after(match))
    is_product = is_term or re.search(r"= ?[\d.,]+$", before(match))
    return f" {say.signs['×' if is_product or match[0] == ' × ' else 'by']} "


@rule(rf"{START}(\d{{1,6}})(?:( ?%)-?|-?)({LETTERS})")
def _compound(match: Match, say: Speller) -> str | None:
    """Make one word of "80er" or "3-mal". Before a hyphen, 1 is as before a noun."""
    if not (say.grammar.joined and re.match(say.grammar.joined, match[3])):
        return None
    number = (
        say.figure(match[1])
        if match[3].startswith("er")
        else say.cardinal(int(match[1]), "compound")
    )
    return number + (say.signs["%"].lower() if match[2] else "") + match[3]


# These leave the numbers as digits, since a unit may follow.
JOINING_RULES = (
    rewrite(r"'(?<!\w')(?=\d\d0?\b(?!'))", ""),  # "anni '80"
    rewrite(r"[.,]–(?<=\d..)(?!\w)", ""),  # a price with no cents and no currency
    _range_or_score,
    _minus,
    _dimensions,
    _compound,
)


@rule(rf"{START}({FIGURE})( ?)([/:])\2(?=({FIGURE})(?![/:]\d))")
def _ratio(match: Match, say: Speller) -> str:
    """Read a score, a rating or a quotient. The two parts of "2023/24" just follow each other."""
    top, bottom = say.value(match[1]), say.value(match[4])
    if match[3] == ":":
        is_quotient = match[2] and "=" in after(match)
        joint = say.signs["/" if is_quotient else ":"] if bottom is not None else ""
    elif match[2] or "=" in after(match):
        joint = say.signs["/"]
    elif word_before(match) in say.cues.label and 1900 < (bottom or 0) < 2100:  # a law's number
        joint = say.vocabulary.web["/"]
    elif match[4][0] == "0" or any(1900 < (each or 0) < 2100 for each in (top, bottom)):
        joint = ""
    else:
        joint = say.signs["out of" if (top or 0) <= (bottom or 0) else "over"]
    return f"{match[1]} {joint} "


@rule(rf"{FIGURE}(?:[:/-]{FIGURE})*+")
def _any_number(match: Match, say: Speller) -> str:
    if re.match(r"1-[A-ZÄÖÜ]", match[0] + after(match, 2)):  # "1-Zimmer-Wohnung"
        return say.cardinal(1, "compound")
    return " ".join(map(say.figure, re.split("[:/-]", match[0])))


RULES = (_compound, _ratio, _any_number)
