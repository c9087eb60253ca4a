"""Normalise streamed text into passages: sentences that a model can speak, and pauses.

The text is first cut into pieces that depend only on the text, and every later stage sees one piece
at a time. So the passages are the same however the text was split across pushes. Each stage buffers
a bounded amount:

    pieces -> tags -> styles -> layout -> sentences -> wording -> pauses
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from unicodedata import east_asian_width

from mynah_cluster.text import events
from mynah_cluster.text.breaks import word_ends
from mynah_cluster.text.characters import standardized
from mynah_cluster.text.clean import cleaned, is_speakable
from mynah_cluster.text.layout import Break, LayoutParser, PlainLayoutParser
from mynah_cluster.text.markdown import plain
from mynah_cluster.text.markup import ipa, placeholders
from mynah_cluster.text.markup.styles import PLAIN, Style, VoiceTraits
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

    text: str  # only words, transcribed words and punctuation; empty for a pause
    pause: float = 0.0  # seconds of silence after it
    # The same sentence without its markup, but with numbers and abbreviations as they were written.
    written: str = field(default="", compare=False)
    style: Style = PLAIN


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
        traits_of: Callable[[Style], VoiceTraits | None] | None = None,
        inline_ipa: bool = False,
    ) -> None:
        """A sentence of fewer than `shortest_segment` spoken words waits, and joins the next.

        `traits_of` describes the voice of each style, in place of the other arguments. If it gives
        None, the reader stops with `is_waiting` set, and takes nothing more until `resume`.
        With `inline_ipa`, a text that is not normalised keeps its transcribed words.
        """
        locale = Locale.parse(language)
        own = VoiceTraits(language, shortest_segment, keeps_events)
        self.is_waiting = False
        self._work: Iterator[Passage | None] = iter(())
        self._traits_of = traits_of or (
            lambda style: own._replace(
                language=style.language or style.default_language or language
            )
        )
        self._normalize = normalize
        self._inline_ipa = inline_ipa
        self._pronunciations = pronunciations if normalize else None
        self._pieces = PieceSplitter(standardized if normalize else cleaned)
        self._tags = TagRewriter()
        self._markup = self._tags.interpreter
        is_listed = pronunciations.joins if pronunciations else None
        self._layout = LayoutParser(locale, is_listed) if normalize else PlainLayoutParser()
        self._style = PLAIN
        self._read_for(self._traits_of(PLAIN) or own)
        self._pause = PendingPause()
        self._fragment: Passage | None = None
        self._is_closed = False

    @property
    def ignored(self) -> list[str]:
        """The names of the markup so far that has had no effect, such as "prosody.pitch"."""
        return self._markup.ignored

    @property
    def is_skipping(self) -> bool:
        """Whether the text has got to an element of which nothing is spoken, or kept."""
        return self._tags.is_skipping

    def push(self, text: str) -> list[Passage]:
        """Add text, and return the passages that no later text can change."""
        return self._start(self._pushed(text))

    def resume(self) -> list[Passage]:
        """Go on with the call that had to wait, and return its further passages."""
        passages, self.is_waiting = [], False
        for passage in self._work:
            if passage is None:
                self.is_waiting = True
                break
            passages.append(passage)
        return passages

    def flush(self) -> list[Passage]:
        """Return all buffered text as passages. More text may follow."""
        return self._start(self._drain(ends_line=False))

    def suggest_end(self) -> list[Passage]:
        """Hint that the last punctuation mark ends a sentence, and return the finished passages.

        A sentence that clearly ends is returned now, however short. An ambiguous one still waits,
        since the hint may be wrong.
        """
        return self._start(chain(self._pushed(" "), self._flush_fragment()))

    def close(self) -> list[Passage]:
        """End the text, and return its remaining passages."""
        self._is_closed = True
        return self._start(self._drain(ends_line=True))

    def _start(self, work: Iterator[Passage | None]) -> list[Passage]:
        if self.is_waiting:
            raise ValueError("the reader is waiting for a voice")
        self._work = work
        return self.resume()

    def _pushed(self, text: str) -> Iterator[Passage | None]:
        if self._is_closed:
            raise ValueError("the text has been closed")
        for piece in self._pieces.push(text):
            yield from self._styled(self._untagged(piece))

    def _drain(self, ends_line: bool) -> Iterator[Passage | None]:
        rest = (
            self._untagged(self._pieces.flush())
            + self._tags.flush(not ends_line)
            + "\n" * ends_line
        )
        yield from self._styled(rest)
        yield from self._end_sentence()
        if seconds := self._pause.take_explicit():
            yield Passage("", seconds, style=self._style)

    def _styled(self, text: str) -> Iterator[Passage | None]:
        for part in self._markup.styles.split(text):
            if isinstance(part, str):
                yield from self._read(self._layout.push(part))
            elif part != self._style:
                yield from self._change_style(part)

    def _change_style(self, style: Style) -> Iterator[Passage | None]:
        while (traits := self._traits_of(style)) is None:
            yield None
        old = self._traits, self._style.rate, self._style.volume
        if (traits, style.rate, style.volume) != old:
            yield from self._end_sentence()
            self._style = style
            if traits != self._traits:
                self._read_for(traits)

    def _read_for(self, traits: VoiceTraits) -> None:
        """Set up the stages that depend on the voice."""
        self._traits = traits
        entries = self._pronunciations and self._pronunciations.for_voice(traits)
        self._verbalizer = Verbalizer(Locale.parse(traits.language), entries)
        self._sentences = SentenceSplitter(
            BoundaryDetector(self._verbalizer), self._normalize, traits.shortest_segment
        )

    def _end_sentence(self) -> Iterator[Passage]:
        return self._read([*self._layout.flush(), Break(0.0)])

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
            symbols = self._traits.phonemes if self._inline_ipa else ""
            yield from self._passages(ipa.without_bad_brackets(sentence, symbols), sentence)
            return
        keeps_events = self._traits.keeps_events
        protect, restore = (events.protected, events.restored) if keeps_events else (str, str)
        for part in split_at_pause_marks(plain(protect(sentence))):
            if isinstance(part, str):
                yield from self._passages(*map(restore, self._spoken_and_written(part)))
            else:
                yield from self._flush_fragment()
                self._pause.add_explicit(part)

    def _spoken_and_written(self, line: str) -> tuple[str, str]:
        verbalizer, phonemes = self._verbalizer, self._traits.phonemes
        line, written = self._markup.spans.take(line, verbalizer, phonemes)
        spoken = verbalizer.verbalize(line).translate(ipa.WITHOUT_BRACKETS)
        if phonemes:
            spoken = placeholders.with_transcriptions(spoken, verbalizer.locale.language)
        return spoken, written.strip()

    def _passages(self, text: str, written: str) -> Iterator[Passage]:
        if not is_speakable(text):
            return
        if seconds := self._pause.take():
            yield Passage("", seconds, style=self._style)
        if fragment := self._fragment:
            text, written = f"{fragment.text} {text}", f"{fragment.written} {written}"
        passage = Passage(text, written=written, style=self._style)
        self._fragment = passage if _is_fragment(text, self._traits.shortest_segment) else None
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
