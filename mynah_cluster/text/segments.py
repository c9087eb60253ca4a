"""Fit passages to a model, as the segments that it speaks one at a time.

A passage is cut by its own text alone, wherever it stands in an order. Segments come lazily, so a
book costs a worker's step no more than a sentence does.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mynah_cluster.text.clean import is_speakable, paragraphs

# Where to cut a passage that is too long, best first: after a sentence mark that the reader passed
# over (inside quotes, say), after a clause, after a word, anywhere.
_CUTS = (
    re.compile(r"[.!?…][\"'”’)\]»]* |[。！？]"),
    re.compile(r"[,;:–—] |[，；：、—]"),
    re.compile(" "),
    re.compile("."),
)
# No token or phoneme stands for more characters than this on average, so longer text is known to
# be too long without measuring it.
_MOST_CHARACTERS_A_UNIT = 12


@dataclass(frozen=True)
class Segmenter:
    measure: Callable[[str], int]  # the size of a text, in the model's tokens or phonemes
    limit: int

    def split(self, text: str) -> Iterator[str]:
        """Each paragraph is a passage, and is one segment if it fits."""
        for passage in paragraphs(text):
            yield from self._fitted(passage)

    def _fits(self, text: str) -> bool:
        short = len(text) <= self.limit * _MOST_CHARACTERS_A_UNIT
        return short and self.measure(text.strip()) <= self.limit

    def _fitted(self, sentence: str) -> Iterator[str]:
        while is_speakable(sentence):
            end = len(sentence) if self._fits(sentence) else self._cut(sentence)
            piece, sentence = sentence[:end].strip(), sentence[end:].lstrip()
            if is_speakable(piece):
                yield piece

    def _cut(self, sentence: str) -> int:
        """The end of the longest prefix that fits, at the best kind of cut that has one."""
        for pattern in _CUTS:
            matches = pattern.finditer(sentence, 0, self.limit * _MOST_CHARACTERS_A_UNIT)
            ends = [match.end() for match in matches]
            best = 0
            # A bisection that only ever returns what it measured, as sizes need not be monotonic.
            while ends:
                middle = len(ends) // 2
                if self._fits(sentence[: ends[middle]]):
                    best, ends = ends[middle], ends[middle + 1 :]
                else:
                    ends = ends[:middle]
            if best:
                return best
        return 1
