"""Split passages into segments that fit a model's input limit.

The cuts depend only on the passage, not on its position in a request. Segments are yielded lazily,
so a book costs a worker's step no more than a sentence does.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from math import ceil
from typing import NamedTuple

from mynah_cluster.text import events
from mynah_cluster.text.breaks import FEWEST_WORDS, Strength, breaks, likely_language, word_ends
from mynah_cluster.text.clean import is_speakable, paragraphs

# A passage gets the cuts that cost least in all. A part costs the square of its share of the limit,
# which makes parts even. Halving a part saves at most 0.5, so only a sentence's end may be cut
# where the limit does not need it.
_COST = {
    Strength.SENTENCE: 0.2,
    Strength.CLAUSE: 0.5,
    Strength.COMMA: 0.6,
    Strength.CONJUNCTION: 1.1,
    Strength.PREPOSITION: 1.25,
    Strength.WORD: 2.0,
    Strength.BOUND: 3.0,
}
_COST_OF_NO_BREAK = 4.0  # after a word where `breaks` offers no cut, as before a lone "?"
_COST_OF_STUB = 100.0  # times the square of the words that a part lacks; more than any cuts cost
# These bound the work for one cut, which keeps the time linear.
_PARTS_PLANNED = 3
_CUTS_PER_PART = 32
# No token or phoneme stands for more characters than this on average, so longer text is known to
# be too long without measuring it.
_MAX_CHARACTERS_PER_UNIT = 12
_NOT_SPACE = re.compile(r"\S")


class _Cut(NamedTuple):
    """A place to end a part."""

    end: int
    words: int  # before it
    cost: float


@dataclass(frozen=True)
class Segmenter:
    """Splits text into segments whose `measure` is at most `limit`."""

    measure: Callable[[str], int]  # the size of a text, in the model's tokens or phonemes
    limit: int
    shortest: int = 0  # a cut leaves no part with fewer words, unless the limit forces it

    def split(self, text: str) -> Iterator[str]:
        """Yield each paragraph as one segment, or as several even ones if it does not fit."""
        for passage in paragraphs(text):
            start = 0
            while found := _NOT_SPACE.search(passage, start):
                start = found.start() + self._first_part(passage, found.start())
                if is_speakable(part := passage[found.start() : start].strip()):
                    yield part

    def _fits(self, text: str) -> bool:
        return self.measure(text) <= self.limit

    def _first_part(self, passage: str, start: int) -> int:
        """Return the length of the part that begins at `start`."""
        left, longest = len(passage) - start, self.limit * _MAX_CHARACTERS_PER_UNIT
        head = passage[start : start + longest]
        if left <= longest and self._fits(head):
            return left
        reach = self._reach(head)
        text = passage[start : start + _PARTS_PLANNED * reach]
        cuts, fewest = _cuts(text), max(self.shortest, FEWEST_WORDS)
        # Sizes need not grow with the length, so only a measured cut may be returned.
        too_long = reach + 1
        for end in _first_cuts(_thinned(cuts, reach), reach, fewest, is_complete=len(text) == left):
            if end < too_long:
                if self._fits(text[:end]):
                    return end
                too_long = end
        word = cuts[0].end  # is too long by itself
        return self._reach(text[: ceil(word / ceil(word / reach))])

    def _reach(self, text: str) -> int:
        """Return the length of a prefix that fits while the next longer does not, or else 1."""
        lengths = range(1, len(text) + 1)
        return bisect_left(lengths, True, key=lambda length: not self._fits(text[:length])) or 1


def _cuts(text: str) -> list[_Cut]:
    """List the places between the words of `text`, and then its end."""
    ends = word_ends(text)
    costs = dict.fromkeys(ends[:-1], _COST_OF_NO_BREAK)
    costs |= {end: _COST[strength] for end, strength in breaks(text, likely_language(text))}
    if "(" in text or "[" in text:
        costs = {end: cost for end, cost in costs.items() if not events.is_inside(text, end)}
    costs[len(text)] = 0.0
    return [_Cut(end, bisect_right(ends, end), costs[end]) for end in sorted(costs)]


def _thinned(cuts: list[_Cut], reach: int) -> list[_Cut]:
    """Keep only the cheapest of the cuts that lie close together."""
    groups = groupby(cuts, lambda cut: (cut.end - 1) * _CUTS_PER_PART // reach)
    return [min(group, key=lambda cut: cut.cost) for _, group in groups]


def _first_cuts(cuts: list[_Cut], reach: int, fewest: int, is_complete: bool) -> list[int]:
    """Return the ends that a first part may have, ordered by the least cost of all the parts.

    Sizes are estimated: `reach` characters fill a part. More text follows, unless `is_complete`.
    """
    last, ends = len(cuts) - 1, [cut.end for cut in cuts]
    onward = [0.0] * len(cuts)  # the least cost of each cut and of all that follows it

    def options(start: int, words: int, first: int) -> Iterator[tuple[float, int]]:
        # One word may always be a part, since it can be cut anywhere.
        for index in range(first, max(bisect_right(ends, start + reach + 1), first + 1)):
            end, words_to_end, _ = cuts[index]
            lacks = max(0, fewest - (words_to_end - words)) if is_complete or index < last else 0
            yield ((end - start) / reach) ** 2 + _COST_OF_STUB * lacks**2 + onward[index], end

    for index in reversed(range(last)):
        end, words, cost = cuts[index]
        onward[index] = cost + min(options(end, words, index + 1))[0]
    return [end for _, end in sorted(options(0, 0, 0))]
