"""Find the paragraphs, headings, list items and table rows of a text, as it arrives."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mynah_cluster.text.characters import EMOJI
from mynah_cluster.text.clean import is_speakable
from mynah_cluster.text.languages.european.vocabularies import YES_AND_NO
from mynah_cluster.text.languages.international import begins_with_ordinal
from mynah_cluster.text.languages.spacing import joint, with_missing_space
from mynah_cluster.text.numerals import Locale
from mynah_cluster.text.pauses import PAUSE_MARK
from mynah_cluster.text.pieces import STOPS, UNSPACED_STOPS

PARAGRAPH_PAUSE = 0.5
LINE_PAUSE = 0.3
_MIN_WRAP_WIDTH, _MAX_WRAP_WIDTH = 35, 132
_HEAD = 32  # the characters that are needed to classify a line
_MAX_LINE = 1000  # of a longer line, only the start and the end are kept

_QUOTE = re.compile(r"(?:> ?)++(?![\d=])|(?:> )++")
_FENCE = re.compile(r"(?:`{3,}+|~{3,}+) ?[\w+#.-]*+")
_RULE = re.compile(r"(?:[-=*_#—─━═] ?){3,}+|==")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[|:+ -]++")
_MARK_IN_A_CELL = re.compile(r"(?<![^|]) *+(?:([✅✓✔☑])|[❌❎✗✘✖✕☒])\ufe0f? *+(?![^|])")
_LINK_DEFINITION = re.compile(r"\[[^\]^]++\]: <?(?:https?:|[./#])\S++(?: \".*\")?")
_DIVIDERS = (_FENCE, _RULE, _LINK_DEFINITION)
_HEADING = re.compile(r"#{1,6} |#{2,6}(?=\w)")
_BOLD_LINE = re.compile(r"\*\*[^*]++\*\*:?")
_CLOSING_HASHES = re.compile(r"(?<![^ ])#+ ?$")
_BULLET = re.compile(r"(?:[-*+–—](?: |$)|[•‣◦▪●○■·] ?)++(?:\[[ xX]\] )?")
_ITEM_NUMBER = re.compile(r"\*{0,2}(\d{1,3})[.)]\*{0,2}(?: (?=\S)|(?=[A-Z][a-z]))")
_ITEM_LETTER = re.compile(r"\(?[a-hA-H]\) ")
_SENTENCE_END = re.compile(r"[.!?。！？][\"')\]*_]{0,4}$")
_EMOJI_AT_END = re.compile(f"{EMOJI}$")
_EMOJI_AT_START = re.compile(f"{EMOJI} ")
_UNFINISHED_CLAUSE = re.compile(
    r"(?:[,;(—，、-]|\b(?:a|an|and|as|at|but|by|for|from|into|my|of|or|our|than|the|their|to"
    r"|with|your))$"
)
_SENTENCE_OPENER = re.compile(
    r"(?:An?|And|But|He|Here|How|If|It|Let|My|Now|Please|She|So|Thanks?|That|The|Then|There|These"
    r"|They|This|We|What|When|Why|You|Your)\b"
)
_LABEL = re.compile(r"[*_]{0,2}[A-Z][\w ]{0,20}[*_]{0,2}:\D")
_HYPHEN_AT_END = re.compile(r"(?<![\w-])([\w-]*[^\W\d])- ?$")
_BEGINS_A_DEFINITION = re.compile(r"\[[^\]^]++\]: (?:$|<?(?:https?:|[./#]))")
_NUMBER_ALONE = re.compile(r"[-*+#> ]*+\d{1,3}[.)]\** ?")
_MAY_END_A_SENTENCE = re.compile(rf"[{STOPS}](?:\S*\W|_*) |[{UNSPACED_STOPS}]|{PAUSE_MARK}")


class Break(NamedTuple):
    """The end of a block, with the seconds of silence that follow it."""

    pause: float


class PlainLayoutParser:
    """A layout parser for text that is not normalised: only a blank line ends a block."""

    def __init__(self) -> None:
        self._line_is_blank = True

    def push(self, text: str) -> Iterator[str | Break]:
        for part in re.split("(\n)", text):
            if part == "\n":
                yield Break(0.0) if self._line_is_blank else " "
                self._line_is_blank = True
            elif part:
                yield part
                self._line_is_blank &= part.isspace()

    def flush(self) -> Iterator[str | Break]:
        return iter(())


class LayoutParser:
    """A streaming parser of Markdown's blocks, which yields their text and a `Break` after each.

    It buffers the start of a line until it can classify the line, and passes the rest through.
    """

    def __init__(self, locale: Locale, is_listed: Callable[[str], bool] | None = None) -> None:
        """`is_listed` is as in `with_missing_space`."""
        self._locale, self._is_listed = locale, is_listed
        self._prose = _WrappedProse()
        self._in_table = self._in_list = self._in_code = False
        self._line = ""
        self._is_classified = False
        self._is_heading = self._is_item = False
        self._hyphenated = ""  # a word whose final hyphen is held back, as it may go on

    def push(self, text: str) -> Iterator[str | Break]:
        text = text if self._in_code else with_missing_space(text, self._is_listed)
        *ended, rest = text.split("\n")
        for part in ended:
            yield from self._extend(part)
            yield from self._end_line()
        yield from self._extend(rest)
        if rest and not self._is_classified and self._kind_is_known():
            yield from self._classify(is_whole=False)

    def flush(self) -> Iterator[str | Break]:
        if not self._is_classified and is_speakable(self._line):
            yield from self._classify(is_whole=False)
        if self._hyphenated:
            self._hyphenated = ""
            yield "- "

    def _extend(self, text: str) -> Iterator[str]:
        self._line += text
        if self._is_classified and text:
            if len(self._line) > _MAX_LINE:
                self._line = self._line[: _MAX_LINE - _HEAD] + self._line[-_HEAD:]
            yield self._rejoined(_CLOSING_HASHES.sub("", text) if self._is_heading else text)

    def _kind_is_known(self) -> bool:
        if len(self._line) > _MAX_LINE:
            return True
        line = _strip_prefix(_QUOTE, self._line.lstrip())
        if self._is_row(line) or _BEGINS_A_DEFINITION.match(line) or _NUMBER_ALONE.fullmatch(line):
            return False
        words = _strip_prefix(_ITEM_NUMBER, _strip_prefix(_BULLET, line))
        if not is_speakable(words):
            return False
        if _MAY_END_A_SENTENCE.search(words):
            return True
        if line.startswith("**") or self._in_table:  # a title or a row shows only at its end
            return len(line) > _MAX_WRAP_WIDTH
        return len(line) > _HEAD or words != line

    def _is_row(self, line: str) -> bool:
        is_rule = line.endswith(("-", "|", ":")) and bool(_TABLE_RULE.fullmatch(line))
        return "|" in line and (self._in_table or line[0] == "|" or is_rule)

    def _classify(self, is_whole: bool) -> Iterator[str | Break]:
        space = " " * self._line.endswith(" ")
        line = _strip_prefix(_QUOTE, self._line.strip())
        self._line, self._is_classified = line + space, True
        self._in_table = self._is_row(line)
        self._in_code ^= is_whole and bool(_FENCE.fullmatch(line))
        is_title = _HEADING.match(line) or (is_whole and _BOLD_LINE.fullmatch(line))
        is_divider = is_whole and (not line or any(each.fullmatch(line) for each in _DIVIDERS))
        self._is_heading = bool(is_title or is_divider) and not self._in_table
        stands_alone = self._in_table or self._is_heading
        self._is_item = not stands_alone and self._begins_item(line)
        self._in_list = self._is_item or (self._in_list and not stands_alone)

        if stands_alone or self._is_item or self._in_code or not self._prose.continues_with(line):
            yield self._rejoined("")
            yield from self._prose.finish()
        elif self._hyphenated:
            yield joint(self._hyphenated, line, self._locale.language)
            self._hyphenated = ""
        if self._in_table:
            line = "" if _TABLE_RULE.fullmatch(line) else _cells(line, self._locale)
        elif self._is_heading:
            line = "" if is_divider else _numbered(_CLOSING_HASHES.sub("", line.lstrip("# ")))
        yield self._rejoined(self._without_marker(line) + space)

    def _begins_item(self, line: str) -> bool:
        if _ITEM_NUMBER.match(line) and not begins_with_ordinal(line, self._locale):
            return self._in_list or not self._prose.continues_with_number(line)
        return bool(_BULLET.match(line))

    def _end_line(self) -> Iterator[str | Break]:
        if not self._is_classified:
            yield from self._classify(is_whole=True)
        line, self._line, self._is_classified = self._line.strip(), "", False
        if self._in_table:
            yield self._rejoined("")
            yield Break(LINE_PAUSE)
        elif self._is_heading or _BOLD_LINE.fullmatch(line):
            self._prose, self._in_list = _WrappedProse(), False
            yield self._rejoined("")
            yield Break(PARAGRAPH_PAUSE)
        else:
            self._prose.add(self._without_marker(line))
            if not self._hyphenated:
                yield " "

    def _without_marker(self, line: str) -> str:
        return _numbered(_strip_prefix(_BULLET, line)) if self._is_item else line

    def _rejoined(self, text: str) -> str:
        """Release a hyphen that was held back, and hold back a final one."""
        held = "- " if self._hyphenated else ""
        broken = _HYPHEN_AT_END.search(text[-_HEAD:]) if "-" in text[-2:] else None
        self._hyphenated = broken[1] if broken else ""
        return held + (text.rstrip()[:-1] if broken else text)


class _WrappedProse:
    """Tracks consecutive lines, to tell whether the next continues a hard-wrapped paragraph."""

    def __init__(self) -> None:
        self._last = ""
        self._width: int | None = None  # known once a line has clearly been wrapped

    def add(self, line: str) -> None:
        if self._is_mid_sentence() and line[:1].islower():
            self._width = max(self._width or 0, len(self._last), len(line))
        self._last = line or self._last

    def finish(self) -> Iterator[Break]:
        if self._last:
            yield Break(LINE_PAUSE)
        self._last, self._width = "", None

    def continues_with_number(self, line: str) -> bool:
        """Whether what looks like an item's number is the wrapped end of a sentence."""
        first_item = line.lstrip("*").startswith(("1.", "1)"))
        return not first_item and self._is_mid_sentence() and self.continues_with(line)

    def _is_mid_sentence(self) -> bool:
        last = self._last[-8:] or ":"
        return not (last.rstrip("*").endswith(":") or _SENTENCE_END.search(last))

    def continues_with(self, line: str) -> bool:
        if not self._last:
            return False
        last, word = self._last, line.partition(" ")[0]
        if _EMOJI_AT_END.search(last[-16:]) or _EMOJI_AT_START.match(line):
            return False
        if _UNFINISHED_CLAUSE.search(last[-8:]):
            return True
        if _ITEM_LETTER.match(line) and not self._width:
            return False
        if not self._is_mid_sentence():
            return True
        if line.lstrip("\"'(*_[`")[:1].islower():
            return not (last.isalpha() and line.isalpha())  # a column of words is a list
        # A wrapped line is full: the next word would not have fitted on it.
        needed = len(last) + 1 + len(word)
        if self._width and needed > self._width:
            return True
        full = needed > _MIN_WRAP_WIDTH and len(last) <= _MAX_WRAP_WIDTH
        return full and not (_SENTENCE_OPENER.match(line) or _LABEL.match(line))


def _cells(row: str, locale: Locale) -> str:
    """Return a table row's text, with ticks and crosses as yes and no."""
    if locale.language in YES_AND_NO:
        yes, no = YES_AND_NO[locale.language]
        row = _MARK_IN_A_CELL.sub(lambda mark: f" {yes if mark[1] else no} ", row)
    return row.strip("| ")


def _numbered(line: str) -> str:
    """Give an item's number a comma, as a full stop would make it a sentence of its own."""
    number = _ITEM_NUMBER.match(line)
    return f"{number[1]}, {line[number.end() :]}" if number else line


def _strip_prefix(prefix: re.Pattern[str], line: str) -> str:
    match = prefix.match(line)
    return line[match.end() :] if match else line
