"""Normalise streamed text into passages: sentences that a model can speak, and pauses.

The text is first cut into pieces that depend only on the text, and every later stage sees one piece
at a time. So the passages are the same however the text was split across pushes. Each stage buffers
a bounded amount:

    pieces -> tags -> layout -> sentences -> wording -> pauses
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from unicodedata import east_asian_width

from mynah_cluster.text import events
from mynah_cluster.text.breaks import word_ends
from mynah_cluster.text.characters import standardized
from mynah_cluster.text.clean import cleaned, is_speakable
from mynah_cluster.text.layout import Break, LayoutParser, PlainLayoutParser
from mynah_cluster.text.markdown import plain
from mynah_cluster.text.numerals import Locale
from mynah_cluster.text.pauses import PendingPause, split_at_pause_marks
from mynah_cluster.text.pieces import PieceSplitter
from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.text.sentences import SentenceSplitter
from mynah_cluster.text.stops import BoundaryDetector
from mynah_cluster.text.tags import TagRewriter
from mynah_cluster.text.wording import Verbalizer

_MAX_FRAGMENT_WIDTH = 6


@dataclass(frozen=True)
class Passage:
    """One normalised sentence, with any short ones just before it, or a pause."""

    text: str  # only words and punctuation; empty for a pause
    pause: float = 0.0  # seconds of silence after it
    # The same sentence without its markup, but with numbers and abbreviations as they were written.
    written: str = field(default="", compare=False)


class Reader:
    """A streaming normaliser for one text, in a language such as "en" or "de-CH"."""

    def __init__(
        self,
        language: str,
        pronunciations: Pronunciations | None = None,
        *,
        normalize: bool = True,
        shortest_segment: int = 0,
        keeps_events: bool = False,
    ) -> None:
        """A sentence of fewer than `shortest_segment` spoken words waits, and joins the next."""
        locale = Locale.parse(language)
        self._normalize = normalize
        self._shortest_segment = shortest_segment
        self._keeps_events = keeps_events
        self._pieces = PieceSplitter(standardized if normalize else cleaned)
        self._tags = TagRewriter()
        self._layout = LayoutParser(locale) if normalize else PlainLayoutParser()
        self._verbalizer = Verbalizer(locale, pronunciations if normalize else None)
        self._sentences = SentenceSplitter(
            BoundaryDetector(self._verbalizer), has_markup=normalize, shortest_part=shortest_segment
        )
        self._pause = PendingPause()
        self._fragment: Passage | None = None
        self._is_closed = False

    def push(self, text: str) -> list[Passage]:
        """Add text, and return the passages that no later text can change."""
        if self._is_closed:
            raise ValueError("the text has been closed")
        passages: list[Passage] = []
        for piece in self._pieces.push(text):
            passages += self._read(self._layout.push(self._untagged(piece)))
        return passages

    def flush(self) -> list[Passage]:
        """Return all buffered text as passages. More text may follow."""
        return self._drain(ends_line=False)

    def suggest_end(self) -> list[Passage]:
        """Hint that the last punctuation mark ends a sentence, and return the finished passages.

        A sentence that clearly ends is returned now, however short. An ambiguous one still waits,
        since the hint may be wrong.
        """
        return [*self.push(" "), *self._flush_fragment()]

    def close(self) -> list[Passage]:
        """End the text, and return its remaining passages."""
        self._is_closed = True
        return self._drain(ends_line=True)

    def _drain(self, ends_line: bool) -> list[Passage]:
        rest = self._untagged(self._pieces.flush()) + self._tags.flush() + "\n" * ends_line
        passages = list(self._read([*self._layout.push(rest), *self._layout.flush(), Break(0.0)]))
        if seconds := self._pause.take_explicit():
            passages.append(Passage("", seconds))
        return passages

    def _untagged(self, piece: str) -> str:
        return self._tags.push(piece) if self._normalize else piece

    def _read(self, parts: Iterable[str | Break]) -> Iterator[Passage]:
        for part in parts:
            if isinstance(part, str):
                for sentence in self._sentences.push(part):
                    yield from self._verbalize(sentence)
            else:
                for sentence in self._sentences.flush():
                    yield from self._verbalize(sentence)
                yield from self._flush_fragment()
                self._pause.add_implied(part.pause)

    def _verbalize(self, sentence: str) -> Iterator[Passage]:
        if not self._normalize:
            yield from self._passages(sentence, sentence)
            return
        protect, restore = (events.protected, events.restored) if self._keeps_events else (str, str)
        for part in split_at_pause_marks(plain(protect(sentence))):
            if isinstance(part, str):
                forms = self._verbalizer.verbalize(part), part.strip()
                yield from self._passages(*map(restore, forms))
            else:
                yield from self._flush_fragment()
                self._pause.add_explicit(part)

    def _passages(self, text: str, written: str) -> Iterator[Passage]:
        if not is_speakable(text):
            return
        if seconds := self._pause.take():
            yield Passage("", seconds)
        if fragment := self._fragment:
            text, written = f"{fragment.text} {text}", f"{fragment.written} {written}"
        passage = Passage(text, written=written)
        self._fragment = passage if _is_fragment(text, self._shortest_segment) else None
        if not self._fragment:
            yield passage

    def _flush_fragment(self) -> Iterator[Passage]:
        fragment, self._fragment = self._fragment, None
        if fragment:
            yield fragment


def _is_fragment(text: str, fewest_words: int) -> bool:
    """Whether a sentence is so short that it must join the next. Models garble a lone "No."."""
    if fewest_words and len(word_ends(text)) < fewest_words:
        return True
    start = text[: _MAX_FRAGMENT_WIDTH + 1]
    return sum(1 + (east_asian_width(each) in "WF") for each in start) <= _MAX_FRAGMENT_WIDTH
