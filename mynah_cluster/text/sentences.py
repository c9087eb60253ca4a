"""Split a streamed block of text into sentences, and a very long sentence into parts."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from mynah_cluster.text import events
from mynah_cluster.text.breaks import Strength, breaks, word_ends
from mynah_cluster.text.characters import EMOJI
from mynah_cluster.text.footnotes import MARK
from mynah_cluster.text.markdown import (
    LINK_TARGET,
    is_inside_link,
    without_leading_footnote,
    without_long_targets,
)
from mynah_cluster.text.pauses import PAUSE_MARK
from mynah_cluster.text.pieces import STOPS, UNSPACED_STOPS
from mynah_cluster.text.stops import BoundaryDetector
from mynah_cluster.text.wording import CONTEXT

LONGEST_SENTENCE = 400
LONGEST_WORD = 2000  # a URL, for example

_CLOSER = rf"""\]{LINK_TARGET}|\[\^?[\w-]{{1,12}}\]|{MARK}|【[^【】]*+】|["'”’»)\]*_`~]|{EMOJI}"""
_HAS_AN_END = re.compile(rf"[{STOPS};{UNSPACED_STOPS}\]]")
_EARLIEST_GOOD_CUT = LONGEST_SENTENCE // 4
_CLAUSE_END = re.compile(r"[,;:–—] |[，；：、—]")
# After a word, and between two letters of a script that has no spaces.
_POOR_CUTS = re.compile(" "), re.compile(r"[^\x00-\u0dff\u200d](?=[^\W\x00-\u0dff])")
_MAX_TRIES_PER_KIND = 4


class SentenceSplitter:
    """Buffers text, and yields each sentence as soon as its end is certain."""

    def __init__(
        self, detector: BoundaryDetector, has_markup: bool, shortest_part: int = 0
    ) -> None:
        """A cut in a very long sentence leaves `shortest_part` words after it, if it can."""
        self._shortest_part = shortest_part
        self._detector, self._has_markup = detector, has_markup
        marks = STOPS + ";" * (detector.verbalizer.locale.language == "el")  # its question mark
        self._ends = re.compile(
            rf"(?<![{marks}])(?P<mark>[{marks}]++)(?P<closers>(?:{_CLOSER})*+) "
            rf"|[{UNSPACED_STOPS}]" + (rf"|{PAUSE_MARK}(?!\()" if has_markup else "")
        )
        self._text = ""
        self._scanned = 0  # no sentence ends before here
        self._follows_sentence = False

    def push(self, text: str) -> Iterator[str]:
        self._text += text.lstrip(" ") if self._text[-1:] in ("", " ") else text
        self._detector.add_budget(len(text))
        while end := self._sentence_end(final=False) or self._overflow_cut():
            yield self._take(end)

    def flush(self) -> Iterator[str]:
        while end := self._sentence_end(final=True) or len(self._text):
            yield self._take(end)
        self._follows_sentence = False

    def _take(self, end: int) -> str:
        sentence, self._text, self._scanned = self._text[:end], self._text[end:].lstrip(" "), 0
        if self._follows_sentence and self._has_markup:
            sentence = without_leading_footnote(sentence)
        self._follows_sentence = True
        return " ".join(sentence.split())

    def _sentence_end(self, final: bool) -> int:
        """Return where the first sentence ends, or 0 if that is not known yet."""
        text = self._text
        if not _HAS_AN_END.search(text, self._scanned):
            return 0
        for end in self._ends.finditer(text, self._scanned):
            if not self._is_inside_link(end.end()):
                if not (mark := end["mark"]):
                    return end.end()
                before, after = text[: end.start()], text[end.end() :]
                ends = self._detector.ends_sentence(before, mark, end["closers"], after, final)
                if ends is not False:
                    return end.end() if ends else 0
            self._scanned = end.end()
        return 0

    def _overflow_cut(self) -> int:
        """Return where to cut a sentence that has grown too long, or 0 if it has not."""
        if len(self._text) > LONGEST_SENTENCE and self._has_markup:
            scanned = without_long_targets(self._text[: self._scanned])
            self._text = scanned + without_long_targets(self._text[self._scanned :])
            self._scanned = len(scanned)
        if len(text := self._text) <= LONGEST_SENTENCE:
            return 0
        tried = []
        for cut in self._cuts():
            after = text[cut : cut + CONTEXT]
            if self._detector.verbalizer.said_before_cut(text[:cut], after) is not None:
                return cut
            tried.append(cut)
        return tried[0] if tried else LONGEST_WORD if len(text) > LONGEST_WORD else 0

    def _cuts(self) -> Iterator[int]:
        text = self._text[:LONGEST_WORD]
        limits = [last := len(text) - CONTEXT]
        # Finding words is slow, and with nowhere to cut it would be repeated for every piece.
        places = [each.finditer(text, 0, last) for each in _POOR_CUTS]
        places.append(_CLAUSE_END.finditer(text, _EARLIEST_GOOD_CUT, last))
        if all(self._is_inside_link(place.end()) for place in chain(*places)):
            return
        # The sentence may end with the next word, so what is here must be enough for its last part.
        if 0 < self._shortest_part < len(ends := word_ends(text)):
            limits.insert(0, min(last, ends[-self._shortest_part - 1] + 1))
        for limit in dict.fromkeys(limits):
            for cuts in self._cuts_by_kind(text, limit):
                outside = (cut for cut in reversed(cuts) if not self._is_inside_link(cut))
                outside = (cut for cut in outside if not events.is_inside(text, cut))
                yield from islice(outside, _MAX_TRIES_PER_KIND)

    def _cuts_by_kind(self, text: str, last: int) -> Iterator[list[int]]:
        """Yield the places to cut up to `last`, in a list for each kind, the best kind first."""
        yield [match.end() for match in _CLAUSE_END.finditer(text, _EARLIEST_GOOD_CUT, last)]
        found = list(breaks(text, self._detector.verbalizer.locale.language))
        for kind in (Strength.CONJUNCTION, Strength.PREPOSITION):
            ends = (end + (text[end] == " ") for end, strength in found if strength is kind)
            yield [end for end in ends if _EARLIEST_GOOD_CUT <= end <= last]
        for pattern in _POOR_CUTS:
            yield [match.end() for match in pattern.finditer(text, 0, last)]

    def _is_inside_link(self, position: int) -> bool:
        # Without the limit, unclosed brackets could hold back the whole text.
        is_possible = self._has_markup and position < 2 * LONGEST_SENTENCE
        return is_possible and is_inside_link(self._text, position)
