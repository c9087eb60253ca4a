"""Split passages into segments that fit a model's input limit.

The cuts depend only on the passage, not on its position in a request. Segments are yielded lazily,
so a book costs a worker's step no more than a sentence does.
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
_MAX_CHARACTERS_PER_UNIT = 12


@dataclass(frozen=True)
class Segmenter:
    """Splits text into segments whose `measure` is at most `limit`."""

    measure: Callable[[str], int]  # the size of a text, in the model's tokens or phonemes
    limit: int

    def split(self, text: str) -> Iterator[str]:
        """Yield each paragraph as one segment, or as several if it does not fit."""
        for passage in paragraphs(text):
            yield from self._split_passage(passage)

    def _fits(self, text: str) -> bool:
        short = len(text) <= self.limit * _MAX_CHARACTERS_PER_UNIT
        return short and self.measure(text.strip()) <= self.limit

    def _split_passage(self, sentence: str) -> Iterator[str]:
        while is_speakable(sentence):
            end = len(sentence) if self._fits(sentence) else self._cut(sentence)
            piece, sentence = sentence[:end].strip(), sentence[end:].lstrip()
            if is_speakable(piece):
                yield piece

    def _cut(self, sentence: str) -> int:
        """Return the end of the longest prefix that fits, using the best kind of cut available."""
        for pattern in _CUTS:
            matches = pattern.finditer(sentence, 0, self.limit * _MAX_CHARACTERS_PER_UNIT)
            ends = [match.end() for match in matches]
            best = 0
            # Not `bisect`: sizes need not be monotonic, so only a measured cut may be returned.
            while ends:
                middle = len(ends) // 2
                if self._fits(sentence[: ends[middle]]):
                    best, ends = ends[middle], ends[middle + 1 :]
                else:
                    ends = ends[:middle]
            if best:
                return best
        return 1
