"""Cut chapters into units: the normalised texts that are each spoken by one request.

A unit is a paragraph, or part of a long one. Its limits depend only on the text near them, and its
audio only on its own words, so an edit leaves the other units as they were.
"""

import re
import zlib
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple

from mynah_cluster.book.document import Block, Chapter, Kind
from mynah_cluster.text.clean import is_speakable
from mynah_cluster.text.markup import ipa
from mynah_cluster.text.markup.styles import VoiceTraits
from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.text.reader import Passage, Reader
from mynah_cluster.text.tex import without_tex

LONGEST_UNIT = 800  # characters, or about a minute

# Seconds of silence.
CHAPTER_START_PAUSE, CHAPTER_END_PAUSE = 0.5, 2.0
_SENTENCE_PAUSE = 0.2
_PAUSE_BEFORE = {Kind.HEADING: 1.2, Kind.SCENE_BREAK: 1.8}
_PAUSE_AFTER = {Kind.PARAGRAPH: 0.6, Kind.HEADING: 0.9, Kind.LINE: 0.4}

_SHORT_SENTENCE = 40  # characters; a model may need to join it to its neighbour
_SENTENCE_END = re.compile(r"[.!?…。！？]\W*$")
_CLAUSE_END = re.compile(r"[.!?…。！？,;:—]\W*$")
_LINE_BREAK_IN_PROSE = re.compile(r"(?<!\w-)\n(?! ?(?:[-*•]|\d{1,2}[.)]) )")
_CHARACTERS_PER_SECOND = 16
_SYLLABLE = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")  # about three letters long
# What the text pipeline would take for Markdown, HTML or TeX. It decodes entities after those.
_MARKUP = re.compile(
    r"[<>#_`~|\\&]|\$(?=[A-Za-z\\$])|\](?=[(:]|\[\D)"
    r"|\*(?! ?\d)|(?<!\d)(?<!\d )\*"  # but not the star of "2 * 3"
    r"|^[-+=–—]|(?:(?<=^\d)|(?<=^\d\d))[.)](?= )",  # the start of a list's item
    re.MULTILINE,
)


class Unit(NamedTuple):
    """Consecutive sentences with no pause among them, and the silence before them."""

    passages: Sequence[Passage]
    pause: float

    @property
    def text(self) -> str:
        """The words that are said."""
        return " ".join(passage.text for passage in self.passages)


Plan = Sequence[tuple[Chapter, Sequence[Unit]]]


@dataclass(frozen=True)
class Planner:
    """Normalises a book's text, in a language such as "en" or "de-CH"."""

    language: str
    pronunciations: Pronunciations | None = None
    phonemes: str = ipa.SYMBOLS  # those that the model takes
    model: str = "this model"

    def units(self, chapter: Chapter) -> list[Unit]:
        units: list[Unit] = []
        pause = 0.0
        for block in chapter.blocks:
            kind = block.kind if is_speakable(block.text) else Kind.SCENE_BREAK
            pause, count = max(pause, _PAUSE_BEFORE.get(kind, 0.0)), len(units)
            for run, pause_after in self._runs(block):
                for part in _parts(run):
                    units.append(Unit(part, pause if units else CHAPTER_START_PAUSE))
                    pause = _SENTENCE_PAUSE
                pause = pause_after or pause
            if len(units) > count:
                pause = max(pause, _PAUSE_AFTER[kind])
        return units

    def _runs(self, block: Block) -> Iterator[tuple[list[Passage], float]]:
        """Yield a block's runs of sentences, each with the pause that its text puts after it."""
        text = block.text
        if block.kind is Kind.HEADING:
            text = text.replace("\n", "\n\n")
        elif _CLAUSE_END.search(text[-8:]):  # prose or verse, and not an address or a list
            text = _LINE_BREAK_IN_PROSE.sub(" ", text)
        escaped = _MARKUP.sub(lambda sign: f"&#{ord(sign[0])};", without_tex(text))
        run: list[Passage] = []
        traits = VoiceTraits(self.language, phonemes=self.phonemes, model=self.model)
        reader = Reader(self.language, self.pronunciations, traits_of=lambda _: traits)
        for passage in reader.push(escaped) + reader.close():
            if passage.text:
                run.append(passage)
            if passage.pause:
                yield run, passage.pause
                run = []
        yield run, 0.0


def divided(plan: Plan, texts: Container[str | None]) -> Plan:
    """Replace each unit that has one of these texts with a unit for each of its sentences."""
    return [
        (
            chapter,
            [x for each in units for x in (_sentences(each) if each.text in texts else [each])],
        )
        for chapter, units in plan
    ]


def _sentences(unit: Unit) -> list[Unit]:
    """Divide a unit. A short sentence stays with its neighbour."""
    groups: list[list[Passage]] = [[]]
    for passage in unit.passages:
        groups[-1].append(passage)
        if sum(len(each.text) for each in groups[-1]) >= _SHORT_SENTENCE:
            groups.append([])
    groups[-2:] = [list(chain(*groups[-2:]))]
    return [Unit(each, _SENTENCE_PAUSE if n else unit.pause) for n, each in enumerate(groups)]


def estimated_seconds(chapter: Chapter, speed: float = 1.0) -> float:
    """Estimate a chapter's length from its written text."""
    letters = sum(len(x.text) + 2 * len(_SYLLABLE.findall(x.text)) for x in chapter.blocks)
    pauses = sum(_PAUSE_AFTER.get(block.kind, 0.0) for block in chapter.blocks)
    return (letters / _CHARACTERS_PER_SECOND + pauses + CHAPTER_END_PAUSE) / speed


def _parts(run: Sequence[Passage]) -> Iterator[Sequence[Passage]]:
    """Cut a run until its parts are short enough, each time before the sentence of least hash.

    Cutting by length instead would move every later cut when a sentence is added.
    """
    offsets = list(accumulate((len(passage.text) + 1 for passage in run), initial=0))

    def rank(cut: int) -> tuple[bool, bool, int]:
        before, after = run[cut - 1].text, run[cut].text
        is_short = min(len(before), len(after)) < _SHORT_SENTENCE
        return not _SENTENCE_END.search(before[-8:]), is_short, zlib.crc32(after.encode())

    ranks = {cut: rank(cut) for cut in range(1, len(run))}
    spans = [(0, len(run))] if run else []
    while spans:
        start, end = spans.pop()
        if end - start == 1 or offsets[end] - offsets[start] <= LONGEST_UNIT:
            yield run[start:end]
        else:  # among repeats of a sentence, the middle one keeps the time linear
            cut = min(range(start + 1, end), key=lambda at: (ranks[at], abs(start + end - 2 * at)))
            spans += [(cut, end), (start, cut)]
