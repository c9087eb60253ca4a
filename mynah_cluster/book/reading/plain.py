"""Find the paragraphs and headings of plain text."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from mynah_cluster.book.document import Block, Item, Kind
from mynah_cluster.book.reading import contents, labels, outline
from mynah_cluster.book.reading.labels import label_of_paragraph
from mynah_cluster.text.clean import cleaned

_LONGEST_WRAPPED_LINE = 200
_FEWEST_CONTENTS = 3
_FEWEST_NUMBERED_CHAPTERS = 2
_PAGE_NUMBER = re.compile(r"\s*+(?:[Pp]age )?(?:- ?)?\d{1,4}(?: ?-)?\s*+")
# What transcribers put in square brackets: pictures, notes, page numbers and the marks of notes.
_INSERTION = re.compile(
    r"\[(?:Illustration|Footnote|Sidenote)\b(?:[^\[\]]|\[[^\[\]]*+\]){0,8000}+\]"
    r"|\[(?:Pg|Page|p\.) ?\w{1,6}\]"
    r"|(?:(?<=[.,;:!?\"'’”)])|(?<=[^\W\d]{2}))\[(?:\d{1,3}|[A-Z])\](?!\w)"
)
_ITALICS = re.compile(r"(?<![^\W_])_(?=\S)([^_]{1,2000})(?<=\S)_(?![^\W_])")
_BLANK_LINE = re.compile(r"\n\s*\n")
_UNDERLINE = re.compile(r"\n[=-]{3,}$")


def read(text: str) -> list[Item]:
    text = cleaned("".join(_pages(re.sub(r"\r\n?", "\n", text))))
    paragraphs = _without_contents(list(_paragraphs(_INSERTION.sub("", text))))
    levels = list(map(_heading_level, paragraphs))
    numbers = list(map(labels.is_bare_number, paragraphs))
    if not any(map(label_of_paragraph, paragraphs)) and sum(numbers) >= _FEWEST_NUMBERED_CHAPTERS:
        levels = [2 if is_number else x for x, is_number in zip(levels, numbers, strict=True)]
    blocks = [
        Block(_UNDERLINE.sub("", text), Kind.HEADING, level) if level else Block(text)
        for text, level in zip(paragraphs, levels, strict=True)
    ]
    return outline.from_headings(blocks)


def _pages(text: str) -> Iterator[str]:
    """Yield each page between form feeds without its number, after the break that joins it."""
    if "\f" not in text:
        yield text
        return
    for page in text.split("\f"):
        lines = page.strip().split("\n")
        if _PAGE_NUMBER.fullmatch(lines[-1]):
            del lines[-1]
        elif _PAGE_NUMBER.fullmatch(lines[0]):
            del lines[0]
        body = "\n".join(lines).strip()
        yield from ("\n" if body[:1].islower() else "\n\n", body)


def _paragraphs(text: str) -> Iterator[str]:
    """Split at blank lines, and at every line where the lines are too long to be wrapped ones."""
    for part in _BLANK_LINE.split(text):
        lines = [line.strip() for line in _ITALICS.sub(r"\1", part).strip().split("\n")]
        if max(map(len, lines)) > _LONGEST_WRAPPED_LINE:
            yield from lines
        elif lines[0]:
            yield from _split_at_headings(lines)


def _split_at_headings(lines: Sequence[str]) -> Iterator[str]:
    """Join a paragraph's lines, but set apart the headings that have no blank line around them."""
    found = [
        at
        for at, line in enumerate(lines[:-1])
        if label_of_paragraph(line) and (not at or contents.ends_a_sentence(lines[at - 1]))
    ]
    is_list = any(label_of_paragraph(a) and label_of_paragraph(b) for a, b in pairwise(lines))
    cuts = [] if is_list or len(lines) <= 2 else [x for at in found for x in (at, at + 1)]
    spans = pairwise([0, *cuts, len(lines)])
    return ("\n".join(lines[start:end]) for start, end in spans if start < end)


def _heading_level(paragraph: str) -> int:
    if label := label_of_paragraph(paragraph):
        return 1 if label.is_part else 2
    is_underlined = _UNDERLINE.search(paragraph) and paragraph.count("\n") == 1
    is_named = labels.names_a_section(paragraph) or labels.names_the_contents(paragraph)
    return 2 if is_underlined or is_named else 0


def _without_contents(paragraphs: Sequence[str]) -> list[str]:
    """Drop each table of contents: a run of chapter headings, with more headings further on."""
    kept: list[str] = []
    run: dict[str, str] = {}  # by their numbers, since the first chapter may follow at once
    numbered = [
        bool(label_of_paragraph(each)) or labels.is_bare_number(each) for each in paragraphs
    ]
    later = sum(numbered)
    for paragraph, is_numbered in zip((*paragraphs, ""), (*numbered, False), strict=True):
        label = label_of_paragraph(paragraph)
        number = label.number if label and not label.is_part else None
        if number is None or number in run:
            is_titled = bool(kept) and labels.names_the_contents(kept[-1])
            is_contents = len(run) >= _FEWEST_CONTENTS and (is_titled or 2 * later >= len(run))
            kept += () if is_contents else run.values()
            run = {}
        later -= is_numbered
        if number is not None:
            run[number] = paragraph
        elif paragraph:
            kept.append(paragraph)
    return kept
