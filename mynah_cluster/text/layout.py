"""Find the paragraphs, headings, list items and table rows of a text, a line at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mynah_cluster.text.characters import EMOJI
from mynah_cluster.text.international import begins_with_ordinal
from mynah_cluster.text.numerals import Locale
from mynah_cluster.text.vocabularies import YES_AND_NO

PARAGRAPH_PAUSE = 0.5
LINE_PAUSE = 0.3
# The widths between which people wrap prose.
_NARROWEST, _WIDEST = 35, 132

_QUOTE = re.compile(r"(?:> ?)++(?![\d=])|(?:> )++")
_FENCE = re.compile(r"(?:`{3,}+|~{3,}+) ?[\w+#.-]*+")
_RULE = re.compile(r"(?:[-=*_#—─━═] ?){3,}+|==")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[|:+ -]++")
_MARK_IN_A_CELL = re.compile(r"(?<![^|]) *+(?:([✅✓✔☑])|[❌❎✗✘✖✕☒])\ufe0f? *+(?![^|])")
_LINK_DEFINITION = re.compile(r"\[[^\]^]++\]: <?(?:https?:|[./#])\S++(?: \".*\")?")
_HEADING = re.compile(r"#{1,6} |#{2,6}(?=\w)|\*\*(?=[^*]++\*\*:?$)")
_BULLET = re.compile(r"(?:[-*+–—](?: |$)|[•‣◦▪●○■·] ?)++(?:\[[ xX]\] )?")
_NUMBER = re.compile(r"\*{0,2}(\d{1,3})[.)]\*{0,2}(?: (?=\S)|(?=[A-Z][a-z]))")
_LETTER = re.compile(r"\(?[a-hA-H]\) ")
_SENTENCE_END = re.compile(r"[.!?。！？][\"')\]*_]{0,4}$")
_EMOJI_AT_END = re.compile(f"{EMOJI}$")
_EMOJI_AT_START = re.compile(f"{EMOJI} ")
_UNFINISHED = re.compile(
    r"(?:[,;(—，、-]|\b(?:a|an|and|as|at|but|by|for|from|into|my|of|or|our|than|the|their|to"
    r"|with|your))$"
)
_OPENER = re.compile(
    r"(?:An?|And|But|He|Here|How|If|It|Let|My|Now|Please|She|So|Thanks?|That|The|Then|There|These"
    r"|They|This|We|What|When|Why|You|Your)\b"
)
_LABEL = re.compile(r"[*_]{0,2}[A-Z][\w ]{0,20}[*_]{0,2}:\D")
_BROKEN_COMPOUND = re.compile(r"(?<=[^\W\d]-)\n(?=[a-z])")


@dataclass(frozen=True)
class Block:
    text: str  # empty where the pause is all there is, as for a blank line
    pause: float


def blocks(text: str, locale: Locale) -> Iterator[Block]:
    run = _Run()
    in_table = in_list = in_code = False
    for raw in text.split("\n"):
        line = _without(_QUOTE, raw.strip())
        in_table = "|" in line and (in_table or line[0] == "|" or bool(_TABLE_RULE.fullmatch(line)))
        in_code ^= bool(_FENCE.fullmatch(line))
        numbered = _NUMBER.match(line) and not begins_with_ordinal(line, locale)
        if whole := _whole_block(_with_marks_read(line, locale) if in_table else line, in_table):
            yield from run.finish()
            yield whole
            in_list = False
        elif _BULLET.match(line) or (numbered and (in_list or not run.ends_with(line))):
            yield from run.finish()
            run.add(_numbered(_without(_BULLET, line)))
            in_list = True
        else:
            if in_code or not run.continues_with(line):
                yield from run.finish()
            run.add(line)
    yield from run.finish()


class _Run:
    """Lines that are one piece of hard-wrapped prose."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._width: int | None = None  # known once a line has plainly been wrapped

    def add(self, line: str) -> None:
        if self._is_mid_sentence() and line[:1].islower():
            self._width = max(self._width or 0, len(self._lines[-1]), len(line))
        if line:
            self._lines.append(line)

    def finish(self) -> Iterator[Block]:
        if self._lines:
            joined = _BROKEN_COMPOUND.sub("", "\n".join(self._lines)).replace("\n", " ")
            yield Block(joined, LINE_PAUSE)
        self._lines, self._width = [], None

    def ends_with(self, line: str) -> bool:
        """Whether what looks like an item's number is the wrapped end of a sentence."""
        first_item = line.lstrip("*").startswith(("1.", "1)"))
        return not first_item and self._is_mid_sentence() and self.continues_with(line)

    def _is_mid_sentence(self) -> bool:
        last = self._lines[-1][-8:] if self._lines else ":"
        return not (last.rstrip("*").endswith(":") or _SENTENCE_END.search(last))

    def continues_with(self, line: str) -> bool:
        if not self._lines:
            return False
        last, word = self._lines[-1], line.partition(" ")[0]
        if _EMOJI_AT_END.search(last[-16:]) or _EMOJI_AT_START.match(line):
            return False
        if _UNFINISHED.search(last[-8:]):
            return True
        if _LETTER.match(line) and not self._width:
            return False
        if not self._is_mid_sentence():
            return True
        if line.lstrip("\"'(*_[`")[:1].islower():
            return not (last.isalpha() and line.isalpha())  # a column of words is a list
        # A wrapped line is full: the next word would not have fitted on it.
        needed = len(last) + 1 + len(word)
        if self._width and needed > self._width:
            return True
        full = needed > _NARROWEST and len(last) <= _WIDEST
        return full and not (_OPENER.match(line) or _LABEL.match(line))


def _with_marks_read(row: str, locale: Locale) -> str:
    if locale.language not in YES_AND_NO:
        return row
    yes, no = YES_AND_NO[locale.language]
    return _MARK_IN_A_CELL.sub(lambda mark: f" {yes if mark[1] else no} ", row)


def _whole_block(line: str, in_table: bool) -> Block | None:
    """The block that this line is by itself, if it is one."""
    if in_table:
        return Block("", 0) if _TABLE_RULE.fullmatch(line) else Block(line.strip("| "), LINE_PAUSE)
    if not line or any(each.fullmatch(line) for each in (_FENCE, _RULE, _LINK_DEFINITION)):
        return Block("", PARAGRAPH_PAUSE)
    if _HEADING.match(line):
        title = line.lstrip("# ")
        return Block(_numbered(title.rstrip("#") if " #" in title else title), PARAGRAPH_PAUSE)
    return None


def _numbered(line: str) -> str:
    """Give an item's number a comma, as a full stop would make it a sentence of its own."""
    number = _NUMBER.match(line)
    return f"{number[1]}, {line[number.end() :]}" if number else line


def _without(prefix: re.Pattern[str], line: str) -> str:
    match = prefix.match(line)
    return line[match.end() :] if match else line
