"""Rejoin a word that was hyphenated at the end of a line, and part sentences that lack a space.

There is no dictionary here. A compound that loses its hyphen sounds much the same, while a word
that keeps one does not, so a hyphen is dropped unless one of its two parts is listed.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from mynah_cluster.text.languages.rules import LETTERS, Words, after, before


class _Parts(NamedTuple):
    """One language's words that show what a hyphen at the end of a line is."""

    first: Words  # keep a hyphen after them
    last: Words  # keep a hyphen before them
    conjunctions: Words  # follow a hyphen that stands for a later word's end: "pre- and post-war"


def _parts(first: str, last: str, conjunctions: str = "") -> _Parts:
    return _Parts(Words(first), Words(last), Words(conjunctions))


_PARTS = {
    "en": _parts(
        """well self half ill all non long short high low old full far good hard best first second
        third last one two three four five six seven eight nine twenty thirty forty fifty sixty
        seventy eighty ninety cross great open real world year ever much middle mother father
        brother sister daughter state user dark deep blue red white black large small left right
        built pseudo""",
        """known based free like term year made up off looking related friendly owned driven eyed
        haired minded fashioned hearted scale level specific called shaped because but that then
        they when which while law""",
        "and",
    ),
    "de": _parts("", "", "und oder bis sowie bzw beziehungsweise"),
    "nl": _parts("oud niet ex", "", "of tot"),
    "fr": _parts(
        """peut celui celle ceux celles rendez après arrière demi grand dix vingt trente quarante
        cinquante soixante quatre week est lui elle eux moi toi nous vous là""",
        "il ils elle elles vous nous moi toi même mêmes là être midi dessus dessous delà",
    ),
    "es": _parts("", ""),
    "it": _parts("", ""),
    "pt": _parts("guarda bem recém vice pós pré", "feira feiras lhe lhes"),
}
_NO_PARTS = _parts("", "")
_LINKS = Words("a and by for in of on the to à en t")  # of "mother-in-law" and "state-of-the-art"
_PREFIXES = Words("be de dis in mis re un")
# After a listed first part, these still make one word: "well-ness", "self-ish".
_SUFFIX = re.compile(
    "(?:ing|ings|er|ers|est|ed|en|ened|ly|ness|ish|less|ful|age|ies|s|th|teen|teenth|ty|ment|ments|side"
    "|way|ways|thing|body|where|come|ward|wards|hood|ity|ize|ized|ow|owed|ows|sense|y|lar|cial"
    "|tion|tions|ution|lution|gle|gled|ual|ure|uce|uced"
    "|lands?|lights?|lighted|board|ware|bye|self|cut|roads?|berry|berries|ergy|over|overs)$"
)

_MISSING_SPACE = re.compile(
    r"""(?<![^\s"(*_¿¡])
    (?P<last>(?:[^\W\d]\.){1,3}[^\W\d]|[^\W\d_][\w'-]*+|[$€£]?\d[\w,:%]*+(?:\.\d++)?)
    [")]?(?:[.!?]|\.\.\.)
    (?=[¿¡]|(?P<first>[A-ZÀ-Þ](?:[a-zß-ÿ]++|(?<=[AIÀÈÉOEY])(?=[ '])|(?='\w)))(?![\w(@/`]|\.\w))""",
    re.VERBOSE,
)
_MAY_LACK_A_SPACE = re.compile(r"[.!?][A-ZÀ-Þ¿¡]")
_NAMESPACES = Words(
    """self this user obj df np pd nn fmt os io http sync strings errors context ctx torch typing
    system math console string react microsoft object array vue node asp ph collections
    pathlib threading asyncio argparse logging"""
)
_OPENERS = Words("a and but he i if it she so that the then there they this we what when you")
_DOMAINS = Words("com org net gov edu io ai js txt pdf")


def joint(first: str, line: str, language: str) -> str:
    """Return what stands between a word that ended a line with a hyphen, and the next line."""
    word = re.match(rf"({LETTERS})(-?)", line)
    parts = _PARTS.get(language, _NO_PARTS)
    if not word or (word[1] in parts.conjunctions and not word[2] and first.lower() != "thous"):
        return "- "
    last, (_, chain, stem) = word[1], first.rpartition("-")
    if last[0].isupper() and not (stem.isupper() and last.isupper()):
        return "-" if stem[0].isupper() else "- "
    if len(stem) == 1 or (stem.isupper() and not last.isupper()):  # "e-mail", "EU-weit"
        return "-"
    is_prefix = stem in _PREFIXES and not (chain and last in parts.last)  # not "mother-in-law"
    if (_SUFFIX.match(last.lower()) or is_prefix) and not word[2]:
        return ""
    is_in_chain = (chain and stem in _LINKS) or (word[2] and last in _LINKS)
    return "-" if is_in_chain or stem in parts.first or last in parts.last else ""


def with_missing_space(text: str, is_listed: Callable[[str], bool] | None = None) -> str:
    """Add the space in "all day.We stayed", but not in a name such as "Console.Write".

    `is_listed` tells whether two words and the mark between them are a name too.
    """

    def spaced(match: re.Match[str]) -> str:
        last, first = match["last"], match["first"] or ""
        # An initial, as in "z.B" or "J.Smith", or a name in code.
        is_doubtful = re.fullmatch(r"(?:\w\.)*[^\W\d]", last) or last in _NAMESPACES or "_" in last
        is_name = first in _DOMAINS or (is_doubtful and (len(first) < 2 or first not in _OPENERS))
        is_quoted = before(match, 1) == '"' and after(match, len(first) + 1) == f'{first}"'
        is_class = last.islower() and last.removesuffix("s") == first.lower()  # "decimal.Decimal"
        is_name = is_name or is_quoted or is_class
        is_name = is_name or (is_listed is not None and is_listed(match[0] + first))
        return match[0] if is_name else f"{match[0]} "

    return _MISSING_SPACE.sub(spaced, text) if _MAY_LACK_A_SPACE.search(text) else text
