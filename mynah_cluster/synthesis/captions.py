"""Derive times for the words as they were written, from those of the words that were spoken.

A client matches them against its own text, so "$18.05" must come back as that one word, lasting
from "eighteen" to "cents". Places in the speech are counted in letters, which stay the same
however an engine cuts a passage into segments.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from mynah_cluster.audio.timing import aligned, letters
from mynah_cluster.text.clean import cleaned
from mynah_cluster.text.reader import Passage
from mynah_cluster.wire.messages import End, Reason, Word

_TAG = re.compile(r"</?[a-zA-Z][^<>]{0,200}>")
_WRITTEN_WORD = re.compile(rf"(?:{_TAG.pattern}|\S)+")  # the spaces in a tag divide no words
_SILENT_MARKS = ".,;:!?…«»"  # which stand alone in French, and after a tag


class _Written(NamedTuple):
    """A written word, and the range of spoken letters that stand for it."""

    text: str
    first: float
    last: float


class Captions:
    """The written words of one text stream that have no times yet."""

    def __init__(self) -> None:
        self._untimed: deque[_Written] = deque()
        self._start: float | None = None  # of the first untimed word, once it has begun
        self._letters = 0  # spoken so far in the current request
        self._time = 0.0

    def expect(self, passages: Sequence[Passage]) -> None:
        """Take the passages of the next worker request."""
        self._untimed, self._letters = deque(_placed(passages)), 0

    def timed(self, said: Sequence[Word]) -> list[Word]:
        """Return the written words that these spoken words complete."""
        return [word for each in said for word in self._completed_by(each)]

    def rest(self) -> list[Word]:
        """Return the words that had no sound, once the request has been spoken."""
        return [self._next(self._time, self._time) for _ in range(len(self._untimed))]

    def heard(
        self, said: Sequence[Word], end: End | None, speed: float, offset: float = 0.0
    ) -> list[Word]:
        """Do `timed`, and `rest` after the request's `end`, in the listener's time.

        The audio is stretched by `speed`, and `offset` seconds are then added.
        """
        shifted = [Word(w.text, offset + w.start / speed, offset + w.end / speed) for w in said]
        words = self.timed(shifted)
        if end and (end.reason is Reason.DONE or end.progress):  # all of the text was spoken
            words += self.rest()
        return words

    def _completed_by(self, said: Word) -> Iterator[Word]:
        if not (count := len(letters(said.text))):
            return
        places, times = (self._letters, self._letters + count), (said.start, said.end)
        self._letters, self._time = places[1], said.end
        while self._untimed and (word := self._untimed[0]).first < self._letters:
            start, end = np.interp((word.first, word.last), places, times).tolist()
            if word.last > self._letters:
                self._start = start if self._start is None else self._start
                return
            yield self._next(start, end)

    def _next(self, start: float, end: float) -> Word:
        start, self._start = start if self._start is None else self._start, None
        return Word(self._untimed.popleft().text, start, end)


def _placed(passages: Sequence[Passage]) -> Iterator[_Written]:
    offset = 0
    for passage in passages:
        said = list(filter(None, map(letters, cleaned(passage.text).split())))
        places = list(accumulate(map(len, said), initial=offset))
        written = [word for word in _WRITTEN_WORD.findall(passage.written) if _TAG.sub("", word)]
        sounding = [word for word in written if word.strip(_SILENT_MARKS)]
        spans = aligned([letters(_TAG.sub("", word)) for word in sounding], said)
        in_letters = iter(np.interp(np.array(spans), range(len(places)), places).tolist())
        last = offset
        for word in written:
            first, last = next(in_letters) if word.strip(_SILENT_MARKS) else (last, last)
            yield _Written(word, first, last)
        offset = places[-1]
