"""Group timed words into cues, and write those as SRT or WebVTT.

Every function takes and yields items one at a time, so a book's subtitles need no memory.
"""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from mynah_cluster.audio.timing import estimated
from mynah_cluster.text.breaks import word_ends
from mynah_cluster.text.pieces import SENTENCE_END, STOPS, UNSPACED_STOPS
from mynah_cluster.wire.messages import Word

# The usual limits of broadcast subtitles: two lines, on the screen for at most seven seconds.
_LINE_COLUMNS, _LONGEST_SECONDS = 42, 7.0
_GAP_SECONDS = 0.7  # of silence, which ends a cue
_SHORTEST_SENTENCE = 12  # in columns; "No." ends no cue
_ABBREVIATION = re.compile(r"\W*(?:[A-Z]\.)+|Mrs?\.|Ms\.|[DS]r\.|St\.|Prof\.")
_CLAUSE_END = re.compile(rf"[,;:—،，、；：{STOPS}{UNSPACED_STOPS}]\W{{0,8}}$")
_UNSPACED = re.compile("[\u3041-\u30ff\u3400-\u9fff]")  # Chinese and Japanese
_NEVER_FIRST = "ぁぃぅぇぉっゃゅょァィゥェォッャュョー々・"  # in a line
_WIDE_MARKS = (*UNSPACED_STOPS, *"，、；：")  # no space follows them
_OPENERS = "«“‘„([¿¡"
# SRT has no escapes. A word joiner disarms a tag, an entity, ASS's \N and a line of times.
_SRT_MARKUP = re.compile(r"[<\\]|&(?=#?\w+;)|--(?=>)")
_WIDE_BRACES = str.maketrans("{}", "｛｝")  # since libass hides whatever is between plain ones


class Cue(NamedTuple):
    """One subtitle of one or two lines, with its times in seconds."""

    lines: tuple[str, ...]
    start: float
    end: float


class _Unit(NamedTuple):
    """Text that no line break may divide: a word, or a Chinese character, with its marks."""

    text: str
    start: float
    end: float
    gap: str  # what parts it from the unit before: a space, or nothing
    columns: int

    def followed_by(self, other: "_Unit") -> "_Unit":
        text, columns = self.text + other.gap + other.text, _columns([self, other])
        return _Unit(text, self.start, max(self.end, other.end), self.gap, columns)


def cues(words: Iterable[Word]) -> Iterator[Cue]:
    """End a cue with its sentence or at a silence, and a full one at its last clause."""
    held: list[_Unit] = []
    for unit in _with_lone_marks_attached(_units(words)):
        if held and _ends_cue(held, unit):
            yield _cue(held)
            held = []
        while held and not _fits([*held, unit]):
            cut = _last_clause_end(held)
            yield _cue(held[:cut])
            held = held[cut:]
        held.append(unit)
    if held:
        yield _cue(held)


def srt(words: Iterable[Word]) -> Iterator[str]:
    """Yield the parts of an SRT file."""
    for number, cue in enumerate(cues(words), 1):
        text = _SRT_MARKUP.sub("\\g<0>\u2060", "\n".join(cue.lines)).translate(_WIDE_BRACES)
        yield f"{number}\n{_span(cue, ',')}\n{text}\n\n"


def webvtt(words: Iterable[Word]) -> Iterator[str]:
    """Yield the parts of a WebVTT file."""
    yield "WEBVTT\n\n"
    for cue in cues(words):
        text = html.escape("\n".join(cue.lines), quote=False)
        yield f"{_span(cue, '.')}\n{text}\n\n"


Writer = Callable[[Iterable[Word]], Iterator[str]]
WRITERS: dict[str, Writer] = {"srt": srt, "vtt": webvtt}  # by the file's extension


def _units(words: Iterable[Word]) -> Iterator[_Unit]:
    gap = ""
    for word in words:
        if not (text := " ".join(word.text.split())):
            continue
        whole = Word(text, word.start, word.end)
        for part in _characters(whole) if _UNSPACED.search(text) else [whole]:
            columns = max(1, sum(map(_width, part.text)))
            yield _Unit(part.text, part.start, part.end, gap, columns)
            gap = ""
        gap = "" if text.endswith(_WIDE_MARKS) else " "


def _characters(word: Word) -> Iterator[Word]:
    """Cut a Chinese or Japanese sentence wherever a line may end, and share out its time."""
    text = word.text
    cuts = [end for end in word_ends(text)[:-1] if text[end] not in _NEVER_FIRST]
    parts = [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]
    shares = estimated(parts, 1.0)
    scale = (word.end - word.start) / shares[-1][1]
    for part, (first, last) in zip(parts, shares, strict=True):
        yield Word(part, word.start + first * scale, word.start + last * scale)


def _width(character: str) -> int:
    if unicodedata.category(character) == "Mn":
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _with_lone_marks_attached(units: Iterable[_Unit]) -> Iterator[_Unit]:
    """Join a mark that stands alone, as in French, to the word that it opens or closes."""
    last = None
    for unit in units:
        closes = not (unit.text in _OPENERS or any(map(str.isalnum, unit.text)))
        if last and (closes or last.text in _OPENERS) and _columns([last, unit]) <= _LINE_COLUMNS:
            last = last.followed_by(unit)
            continue
        if last:
            yield last
        last = unit
    if last:
        yield last


def _ends_cue(held: Sequence[_Unit], following: _Unit) -> bool:
    last = held[-1]
    if following.start - last.end >= _GAP_SECONDS:
        return True
    is_sentence = _ends_with(SENTENCE_END, last) and not following.text[0].islower()
    return is_sentence and _columns(held) >= _SHORTEST_SENTENCE


def _ends_with(marks: re.Pattern[str], unit: _Unit) -> bool:
    return bool(marks.search(unit.text)) and not _ABBREVIATION.fullmatch(unit.text)


def _fits(units: Sequence[_Unit]) -> bool:
    is_brief = units[-1].end - units[0].start <= _LONGEST_SECONDS
    return is_brief and (_columns(units) <= _LINE_COLUMNS or bool(_line_breaks(units)))


def _last_clause_end(units: Sequence[_Unit]) -> int:
    """Return the number of units up to the last clause's end in the second half, or all."""
    counts = range(len(units), len(units) // 2, -1)
    return next((n for n in counts if _ends_with(_CLAUSE_END, units[n - 1])), len(units))


def _line_breaks(units: Sequence[_Unit]) -> dict[int, int]:
    """Map each number of units that leaves two lines that fit to the width of the longer."""
    edges = list(accumulate(len(unit.gap) + unit.columns for unit in units))
    longer = {
        n: max(edges[n - 1] - len(units[0].gap), edges[-1] - edges[n - 1] - len(units[n].gap))
        for n in range(1, len(units))
    }
    return {n: columns for n, columns in longer.items() if columns <= _LINE_COLUMNS}


def _cue(units: Sequence[_Unit]) -> Cue:
    """Make one line, or else two: broken after a clause if one ends, and as evenly as can be."""
    lines = [units]
    if _columns(units) > _LINE_COLUMNS and (breaks := _line_breaks(units)):
        cut = min(breaks, key=lambda n: (not _ends_with(_CLAUSE_END, units[n - 1]), breaks[n]))
        lines = [units[:cut], units[cut:]]
    texts = ("".join(unit.gap + unit.text for unit in line).strip() for line in lines)
    start = units[0].start
    return Cue(tuple(texts), start, max(units[-1].end, start + 0.001))  # WebVTT needs a length


def _columns(units: Sequence[_Unit]) -> int:
    return sum(len(unit.gap) + unit.columns for unit in units) - len(units[0].gap)


def _span(cue: Cue, decimal_mark: str) -> str:
    def stamp(seconds: float) -> str:
        whole, milliseconds = divmod(round(seconds * 1000), 1000)
        clock = f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"
        return f"{clock}{decimal_mark}{milliseconds:03}"

    return f"{stamp(cue.start)} --> {stamp(cue.end)}"
