"""Group timed words into cues, and write those as SRT or WebVTT.

Every function takes and yields items one at a time, so a book's subtitles need no memory.
"""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from mynah_cluster.wire.messages import Word

# The usual limits of broadcast subtitles: two lines, on the screen for at most seven seconds.
_LINE_CHARACTERS, _LONGEST_SECONDS = 42, 7.0
_GAP_SECONDS = 0.7  # of silence, which ends a cue
_SHORTEST_SENTENCE = 12  # in characters; "Dr." or "No." ends no cue
_SENTENCE_END = re.compile(r"[.!?…。！？]\W*$")
_CLAUSE_END = re.compile(r"[,;:—，、；：]\W*$")


class Cue(NamedTuple):
    """One subtitle of one or two lines, with its times in seconds."""

    lines: tuple[str, ...]
    start: float
    end: float


def cues(words: Iterable[Word]) -> Iterator[Cue]:
    """End a cue with its sentence or at a silence, and a full one at its last clause."""
    held: list[Word] = []
    for word in words:
        if held and any(map(str.isalnum, word.text)):  # a lone mark stays with its word
            if _ends_cue(held, word):
                yield _cue(held)
                held = []
            while held and not _fits([*held, word]):
                cut = _last_clause_end(held)
                yield _cue(held[:cut])
                held = held[cut:]
        held.append(word)
    if held:
        yield _cue(held)


def srt(words: Iterable[Word]) -> Iterator[str]:
    """Yield the parts of an SRT file. It has no escapes, so a word joiner disarms markup."""
    for number, cue in enumerate(cues(words), 1):
        text = re.sub(r"[<{\\]|--(?=>)", "\\g<0>\u2060", "\n".join(cue.lines))
        yield f"{number}\n{_span(cue, ',')}\n{text}\n\n"


def webvtt(words: Iterable[Word]) -> Iterator[str]:
    """Yield the parts of a WebVTT file."""
    yield "WEBVTT\n\n"
    for cue in cues(words):
        text = html.escape("\n".join(cue.lines), quote=False)
        yield f"{_span(cue, '.')}\n{text}\n\n"


Writer = Callable[[Iterable[Word]], Iterator[str]]
WRITERS: dict[str, Writer] = {"srt": srt, "vtt": webvtt}  # by the file's extension


def _ends_cue(held: Sequence[Word], following: Word) -> bool:
    if following.start - held[-1].end >= _GAP_SECONDS:
        return True
    is_sentence = _SENTENCE_END.search(held[-1].text) and not following.text[0].islower()
    return bool(is_sentence) and len(_joined(held)) >= _SHORTEST_SENTENCE


def _fits(words: Sequence[Word]) -> bool:
    is_brief = words[-1].end - words[0].start <= _LONGEST_SECONDS
    return is_brief and max(map(len, _lines(words))) <= _LINE_CHARACTERS


def _last_clause_end(words: Sequence[Word]) -> int:
    """Return the number of words up to the last clause's end in the second half, or all."""
    counts = range(len(words), len(words) // 2, -1)
    return next((n for n in counts if _CLAUSE_END.search(words[n - 1].text)), len(words))


def _lines(words: Sequence[Word]) -> tuple[str, ...]:
    """Return one line, or else the two most even ones."""
    if len(whole := _joined(words)) <= _LINE_CHARACTERS or len(words) == 1:
        return (whole,)
    pairs = ((_joined(words[:n]), _joined(words[n:])) for n in range(1, len(words)))
    return min(pairs, key=lambda pair: max(map(len, pair)))


def _joined(words: Sequence[Word]) -> str:
    return " ".join(" ".join(word.text for word in words).split())


def _cue(words: Sequence[Word]) -> Cue:
    start = words[0].start
    return Cue(_lines(words), start, max(words[-1].end, start + 0.001))  # WebVTT needs a length


def _span(cue: Cue, decimal_mark: str) -> str:
    def stamp(seconds: float) -> str:
        whole, milliseconds = divmod(round(seconds * 1000), 1000)
        clock = f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"
        return f"{clock}{decimal_mark}{milliseconds:03}"

    return f"{stamp(cue.start)} --> {stamp(cue.end)}"
