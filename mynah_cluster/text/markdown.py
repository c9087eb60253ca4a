"""Strip inline Markdown, TeX, footnote marks and HTML entities from a line.

Emphasis marks are removed one by one and never paired, so an unclosed one is silent too.
"""

import html
import re

from mynah_cluster.text.characters import standardized
from mynah_cluster.text.footnotes import without_footnote_marks
from mynah_cluster.text.tex import without_tex

LINK_TARGET = r"\((?:[^()\s]|\([^()\s]*+\))*+(?: \"[^\"()]*+\")?\)"
_IMAGE = re.compile(rf"!\[([^\[\]]*+)\]{LINK_TARGET}")
_LINK = re.compile(
    rf"\[(?!pause:)([^\[\]]*+)\]{LINK_TARGET}|(?<![\w\]])\[(?!\d)([^\[\]]++)\]\[(?!pause)[\w -]*+\]"
)
_MAX_LABEL_LENGTH = 300
_OPEN_TARGET = re.compile(r"\]\((?:[^()\s]|\([^()\s]*+\))*+(?: (?:\"[^\"()]*+)?)?")
_LONG_TARGET = re.compile(r"(?<=\]\()[^()\s]{32,}+")
_LEADING_FOOTNOTE = re.compile(r"^(?:\[\d{1,3}\] ?)++(?!\()")
_AUTOLINK = re.compile(r"<(?:mailto:)?(https?://[^\s<>]++|[^\s<>@]++@[^\s<>]++)>")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_POWER = re.compile(
    r"(?:(?<=[\d)])|(?<=[a-z])(?<![^\s\d(+/=-][a-z]))(?:\*\*| \*\* )(?=\d)"
    r"|(?<=[a-z])(?<![^\s(+/=-][a-z])\*\*(?=[nxyz]\b)"
)
_UNDERSCORED_NUMBER = re.compile(r"(?<!\w)[1-9]\d{0,2}(?:_\d{3}){1,4}(?!\w)")
_PRODUCT = re.compile(r"(?<=[\w)%]) \* (?=[\w($-])|(?<=[\d)])\*(?=[\d(])")
_EMPHASIS = re.compile(r"\*++|`++|~~++|(?<!\w)_++|(?<!_)_++(?!\w)")
# html.unescape alone would also read "&copy" in "cut&copy", which has no semicolon.
_ENTITY = re.compile(r"&(?:[A-Za-z][A-Za-z0-9]{1,31}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});")


def plain(line: str) -> str:
    """Return the line without its inline markup."""
    if "[" in line or "【" in line:
        line = without_footnote_marks(_LINK.sub(r"\1\2", _IMAGE.sub(r"\1", line)))
    line = _AUTOLINK.sub(r"\1", line)
    if "$" in line or "\\" in line:
        line = _ESCAPE.sub(r"\1", without_tex(line))
    line = _UNDERSCORED_NUMBER.sub(lambda number: number[0].replace("_", " "), line)
    line = _EMPHASIS.sub(_emphasis_replacement, _PRODUCT.sub(" × ", _POWER.sub("^", line)))
    if "&" in line:
        line = standardized(_ENTITY.sub(lambda entity: html.unescape(entity[0]), line))
    return " ".join(line.split())


def is_inside_link(text: str, place: int) -> bool:
    """Whether an index may be inside a link. A bracket that opened too far back does not count."""
    closed = text.rfind("]", 0, place)
    if (opened := text.find("[", closed + 1, place)) >= 0:
        return place - opened <= _MAX_LABEL_LENGTH
    return closed >= 0 and bool(_OPEN_TARGET.fullmatch(text, closed, place))


def without_long_targets(text: str) -> str:
    """Drop long link targets, which are never spoken and may hold a whole image."""
    return _LONG_TARGET.sub("", text)


def without_leading_footnote(sentence: str) -> str:
    """Drop the previous sentence's footnote mark, as in "It sank. [1] Nobody knows why"."""
    return _LEADING_FOOTNOTE.sub("", sentence)


def _emphasis_replacement(match: re.Match[str]) -> str:
    """Return a space for a lone star between words, as in "width*height", and else nothing."""
    around = match.string[max(0, match.start() - 1) : match.end() + 1]
    return " " if re.fullmatch(r"[A-Za-z0-9]\*[A-Za-z0-9]", around) else ""
