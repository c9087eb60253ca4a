"""Cut text into the segments that a model speaks one at a time.

The cuts depend on the text alone. Segments come lazily, so a book costs a worker's step no more
than a paragraph does.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import sentencex

from mynah_cluster.text.clean import is_speakable, paragraphs

# Where to cut a sentence that is too long, best first: after a sentence mark that the sentence
# splitter passed over (inside quotes, say), after a clause, after a word, anywhere.
_CUTS = (
    re.compile(r"[.!?…][\"'”’)\]»]* |[。！？]"),
    re.compile(r"[,;:–—] |[，；：、—]"),
    re.compile(" "),
    re.compile("."),
)
# No token or phoneme stands for more characters than this on average, so longer text is known to
# be too long without measuring it.
_MOST_CHARACTERS_A_UNIT = 12
_LONGEST_FRAGMENT = 6


@dataclass(frozen=True)
class Segmenter:
    language: str
    measure: Callable[[str], int]  # the size of a text, in the model's tokens or phonemes
    limit: int
    pack: bool  # whether later sentences of a paragraph may share a segment

    def split(self, text: str) -> Iterator[str]:
        for number, paragraph in enumerate(filter(is_speakable, paragraphs(text))):
            sentences = sentencex.segment(self.language.partition("-")[0], paragraph)
            fitted = (piece for each in sentences for piece in self._fitted(each.strip()))
            pieces = self._without_fragments(fitted)
            if number == 0 and (first := next(pieces, None)):
                yield first  # alone, so that first audio does not wait for a long prefill
            yield from self._packed(pieces) if self.pack else pieces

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

    def _without_fragments(self, pieces: Iterable[str]) -> Iterator[str]:
        """Models garble a lone "No.", so it joins what follows it."""
        held = ""
        for piece in pieces:
            if held and self._fits(joined := f"{held} {piece}"):
                piece = joined
            elif held:
                yield held
            held = piece if len(piece) <= _LONGEST_FRAGMENT else ""
            if not held:
                yield piece
        if held:
            yield held

    def _packed(self, pieces: Iterable[str]) -> Iterator[str]:
        segment = ""
        for piece in pieces:
            if segment and not self._fits(f"{segment} {piece}"):
                yield segment
                segment = ""
            segment = f"{segment} {piece}".lstrip()
        if segment:
            yield segment
