"""Leave out a table of contents or an index that is written as text, under its heading."""

import re
from collections.abc import Mapping, Sequence

from mynah_cluster.audio.timing import letters
from mynah_cluster.book.document import Block, Item, Kind, one_line
from mynah_cluster.book.reading import labels
from mynah_cluster.text.clean import is_speakable

_LONGEST_LINE = 100
_LONGEST_GAP = 200  # characters of other lines between two entries, such as "Page" or "see also"
_SENTENCE_END = re.compile(r"[^\W\d][.!?…。！？]\W*$")
_OWN_NUMBER = re.compile(rf"(?:\d{{1,3}}|{labels.ROMAN})[.):] ")
_PAGE_NUMBER = re.compile(r"[\s.,–-](?:\d{1,4}|[ivx]{1,6})\.?$")


def without_contents(items: Sequence[Item]) -> list[Item]:
    """Drop a heading such as "Contents", and the lines under it as far as the last entry.

    A line is an entry if it is numbered, ends in a page number, or comes again as a later title.
    Anything else may be the book itself, as when verse follows at once.
    """
    last_places = {
        letters(line): at
        for at, item in enumerate(items)
        for line in (item.text.split("\n", 2)[:2] if isinstance(item, Block) else [item.title])
        if len(line) <= _LONGEST_LINE and is_speakable(line)
    }
    kept, end = [], 0
    for at, item in enumerate(items):
        heading = item.text if isinstance(item, Block) and item.kind is Kind.HEADING else ""
        if labels.names_the_contents(one_line(heading)):
            end = _end_of_contents(items, at + 1, last_places)
        if at >= end:
            kept.append(item)
    return kept


def ends_a_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text[-8:]))


def _end_of_contents(items: Sequence[Item], start: int, last_places: Mapping[str, int]) -> int:
    end, gap = start, 0
    for at in range(start, len(items)):
        block = items[at]
        if not isinstance(block, Block) or block.kind is Kind.HEADING or _is_prose(block):
            break
        lines = block.text.split("\n")
        entries = sum(
            _is_numbered(line) or last_places.get(letters(line), at) > at for line in lines
        )
        if 2 * entries >= len(lines):
            end, gap = at + 1, 0
        elif (gap := gap + len(block.text)) > _LONGEST_GAP:
            break
    return end


def _is_numbered(line: str) -> bool:
    return bool(
        labels.is_numbered(line) or _OWN_NUMBER.match(line) or _PAGE_NUMBER.search(line[-9:])
    )


def _is_prose(block: Block) -> bool:
    text, lines = block.text, block.text.split("\n")
    is_numbered = sum(map(labels.is_numbered, lines)) > len(lines) / 2
    is_sentence = ends_a_sentence(text) and not (is_numbered or text.isupper())
    return block.kind is Kind.PARAGRAPH and (is_sentence or max(map(len, lines)) > _LONGEST_LINE)
