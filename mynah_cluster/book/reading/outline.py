"""Divide a book's blocks into chapters, by its table of contents or its headings."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from mynah_cluster.audio.timing import letters
from mynah_cluster.book.document import Block, Chapter, Entry, Item, Kind, one_line
from mynah_cluster.book.reading import labels
from mynah_cluster.book.reading.contents import without_contents
from mynah_cluster.text.clean import is_speakable

_LONGEST_CHAPTER = 54_000  # characters, or about an hour
_LONGEST_TITLE = 200
_FEWEST_UNMARKED_HEADINGS = 2
_LEADING_ROMAN = re.compile(rf"{labels.ROMAN}(?=$|[.:](?!\S)| ?[—–]|\n)")


@dataclass
class _Section:
    """An entry of the table of contents, and the blocks up to the next entry."""

    entry: Entry
    blocks: list[Block] = field(default_factory=list)
    parent: "_Section | None" = None
    size: int = 0  # in characters, with the sections under it


def from_headings(items: Iterable[Item]) -> list[Item]:
    """Make a table of contents from the headings, in place of any other."""
    result: list[Item] = []
    untitled: Entry | None = None  # the entry of the last block, if that is only "Chapter 3"
    for block in _with_unmarked_headings([item for item in items if isinstance(item, Block)]):
        title = one_line(block.text) if block.kind is Kind.HEADING else ""
        if not is_speakable(title):
            untitled = None
        elif untitled and not labels.is_numbered(title):
            result[-2] = untitled._replace(title=f"{untitled.title.rstrip('.:')}: {title}")
            untitled = None
        else:
            result.append(entry := Entry(title, block.level))
            label = labels.label_of(title)
            is_number = not is_speakable(label.rest) if label else labels.is_bare_number(title)
            untitled = entry if is_number and not (label and label.is_part) else None
        result.append(block)
    return result


def title(items: Sequence[Item]) -> str:
    """Return the first heading, if it stands above all others."""
    entries = [item for item in items if isinstance(item, Entry)]
    if entries and entries[0] is items[0] and not labels.is_numbered(entries[0].title):
        return entries[0].title * all(each.level > entries[0].level for each in entries[1:])
    return ""


def chapters(items: Iterable[Item], title: str, depth: int | None = None) -> list[Chapter]:
    """Return the chapters that have words. Any before the first entry get the book's title."""
    front, *sections = _sections(
        _with_numbers(without_contents(list(_with_headings(items)))), title
    )
    levels = Counter(section.entry.level for section in sections)
    # A level with one entry is the book's title.
    top = min((level for level, count in levels.items() if count > 1), default=1)

    def starts_chapter(section: _Section) -> bool:
        entry, parent = section.entry, section.parent
        if depth is not None:
            return entry.level < top + depth
        is_in_long_one = parent is not None and parent.size > _LONGEST_CHAPTER
        is_labelled = labels.label_of(entry.title) is not None
        return entry.level <= top or entry.starts_file or is_labelled or is_in_long_one

    starts = [front]
    for section in sections:
        if starts_chapter(section):
            starts.append(section)
        else:
            starts[-1].blocks += section.blocks
    spoken = (each for each in starts if any(is_speakable(block.text) for block in each.blocks))
    return [
        Chapter(number, each.entry.title[:_LONGEST_TITLE] or str(number), each.blocks)
        for number, each in enumerate(spoken, 1)
    ]


def _with_unmarked_headings(blocks: list[Block]) -> list[Block]:
    """In a book that marks at most one heading, find others by their words, as in plain text."""
    if sum(block.kind is Kind.HEADING for block in blocks) > 1:
        return blocks
    found = [x.kind is Kind.PARAGRAPH and labels.label_of_paragraph(x.text) for x in blocks]
    if sum(map(bool, found)) < _FEWEST_UNMARKED_HEADINGS:
        return blocks
    return [
        Block(block.text, Kind.HEADING, 2 if label.is_part else 3) if label else block
        for block, label in zip(blocks, found, strict=True)
    ]


def _sections(items: Iterable[Item], title: str) -> list[_Section]:
    sections, enclosing = [_Section(Entry(title, 0))], list[_Section]()
    for item in items:
        if isinstance(item, Entry):
            enclosing = [each for each in enclosing if each.entry.level < item.level]
            sections.append(_Section(item, parent=enclosing[-1] if enclosing else None))
            enclosing.append(sections[-1])
        else:
            sections[-1].blocks.append(item)
            for section in enclosing:
                section.size += len(item.text)
    return sections


def _with_headings(items: Iterable[Item]) -> Iterator[Item]:
    """Make a heading of each paragraph that only repeats the entry before it."""
    entry: Entry | None = None
    for item in items:
        if isinstance(item, Block) and entry and item.kind is Kind.PARAGRAPH:
            is_title = is_speakable(item.text) and letters(item.text) == letters(entry.title)
            yield Block(item.text, Kind.HEADING, entry.level) if is_title else item
        else:
            yield item
        entry = item if isinstance(item, Entry) else None


def _with_numbers(items: Sequence[Item]) -> Iterator[Item]:
    """Write the Roman numerals that number headings as digits, which every language can read.

    A bare "I", "C" or "CV" may be a word, so it counts only in a book that also has a "II".
    """
    headings = (item for item in items if isinstance(item, Block) and item.kind is Kind.HEADING)
    has_bare = any((x := _LEADING_ROMAN.match(each.text)) and x[0] == "II" for each in headings)
    for item in items:
        if isinstance(item, Block) and item.kind is Kind.HEADING:
            text, label = item.text, labels.label_of(item.text)
            if label and re.fullmatch(labels.ROMAN, label.number, re.IGNORECASE):
                word = text[: len(label.word)]
                text = f"{word} {labels.roman_value(label.number)}{label.rest}"
            elif has_bare and (numeral := _LEADING_ROMAN.match(text)):
                text = f"{labels.roman_value(numeral[0])}{text[numeral.end() :]}"
            item = item._replace(text=text)
        yield item
