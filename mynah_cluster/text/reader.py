"""Turn text, as it is being written, into passages that a model can say.

The text is first cut into pieces that depend on it alone, and every later stage sees one piece at
a time. So however the text was pushed, the stages go through the same states, and give the same
passages. Each stage holds a bounded amount back:

    pieces -> tags -> layout -> sentences -> wording -> pauses
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from unicodedata import east_asian_width

from mynah_cluster.text.characters import standardized
from mynah_cluster.text.clean import cleaned, is_speakable
from mynah_cluster.text.layout import Break, Layout, Paragraphs
from mynah_cluster.text.markdown import plain
from mynah_cluster.text.numerals import Locale
from mynah_cluster.text.pauses import Silence, around_marks
from mynah_cluster.text.pieces import Pieces
from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.text.sentences import Sentences
from mynah_cluster.text.stops import Stops
from mynah_cluster.text.tags import Tags
from mynah_cluster.text.wording import Wording

_WIDEST_FRAGMENT = 6


@dataclass(frozen=True)
class Passage:
    text: str  # one sentence of words and punctuation; empty for a pause alone
    pause: float = 0.0  # seconds of silence after it
    # The same stretch without its markup, but with numbers and abbreviations as they were written.
    written: str = field(default="", compare=False)


class Reader:
    """Reads one text in a language such as "en" or "de-CH"."""

    def __init__(
        self, language: str, pronunciations: Pronunciations | None = None, *, normalize: bool = True
    ) -> None:
        locale = Locale.parse(language)
        self._normalize = normalize
        self._pieces = Pieces(standardized if normalize else cleaned)
        self._tags = Tags()
        self._layout = Layout(locale) if normalize else Paragraphs()
        self._wording = Wording(locale, pronunciations if normalize else None)
        self._sentences = Sentences(Stops(self._wording), has_markup=normalize)
        self._silence = Silence()
        self._fragment: Passage | None = None
        self._is_closed = False

    def push(self, text: str) -> list[Passage]:
        """The passages that have become safe to speak."""
        if self._is_closed:
            raise ValueError("the text has been closed")
        passages: list[Passage] = []
        for piece in self._pieces.push(text):
            passages += self._read(self._layout.push(self._untagged(piece)))
        return passages

    def flush(self) -> list[Passage]:
        """All that is held, now. More text may follow."""
        return self._all_that_is_held(ends_line=False)

    def suggest_end(self) -> list[Passage]:
        """The writer takes the last mark for the end of a sentence, and may be wrong.

        A sentence that plainly ends is given now, however short. One in doubt waits as ever.
        """
        return [*self.push(" "), *self._lone_fragment()]

    def close(self) -> list[Passage]:
        self._is_closed = True
        return self._all_that_is_held(ends_line=True)

    def _all_that_is_held(self, ends_line: bool) -> list[Passage]:
        rest = self._untagged(self._pieces.flush()) + self._tags.flush() + "\n" * ends_line
        passages = list(self._read([*self._layout.push(rest), *self._layout.flush(), Break(0.0)]))
        if seconds := self._silence.take_asked():
            passages.append(Passage("", seconds))
        return passages

    def _untagged(self, piece: str) -> str:
        return self._tags.push(piece) if self._normalize else piece

    def _read(self, parts: Iterable[str | Break]) -> Iterator[Passage]:
        for part in parts:
            if isinstance(part, str):
                for sentence in self._sentences.push(part):
                    yield from self._spoken(sentence)
            else:
                for sentence in self._sentences.flush():
                    yield from self._spoken(sentence)
                yield from self._lone_fragment()
                self._silence.imply(part.pause)

    def _spoken(self, sentence: str) -> Iterator[Passage]:
        if not self._normalize:
            yield from self._passages(sentence, sentence)
            return
        for part in around_marks(plain(sentence)):
            if isinstance(part, str):
                yield from self._passages(self._wording.words(part), part.strip())
            else:
                yield from self._lone_fragment()
                self._silence.ask(part)

    def _passages(self, text: str, written: str) -> Iterator[Passage]:
        if not is_speakable(text):
            return
        if seconds := self._silence.take():
            yield Passage("", seconds)
        if fragment := self._fragment:
            text, written = f"{fragment.text} {text}", f"{fragment.written} {written}"
        passage = Passage(text, written=written)
        self._fragment = passage if _is_fragment(text) else None
        if not self._fragment:
            yield passage

    def _lone_fragment(self) -> Iterator[Passage]:
        fragment, self._fragment = self._fragment, None
        if fragment:
            yield fragment


def _is_fragment(text: str) -> bool:
    """Models garble a lone "No.", so it joins what follows it."""
    start = text[: _WIDEST_FRAGMENT + 1]
    return sum(1 + (east_asian_width(each) in "WF") for each in start) <= _WIDEST_FRAGMENT
