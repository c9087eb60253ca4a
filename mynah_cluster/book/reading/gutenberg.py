"""Leave out the header and the licence around a Project Gutenberg text."""

import re
from collections.abc import Sequence
from dataclasses import replace

from mynah_cluster.book.document import Block, Item, Metadata, one_line

_START = re.compile(r"^\*{3} ?START OF TH(?:E|IS) PROJECT GUTENBERG", re.IGNORECASE | re.MULTILINE)
_END = re.compile(r"^(?:\*{3} ?)?END OF (?:TH(?:E|IS) )?PROJECT GUTENBERG", re.IGNORECASE)
# In characters. More than this beyond a marker is other text, as in a collection of books.
_LONGEST_HEADER, _LONGEST_LICENCE = 5000, 25_000
_FIELD = re.compile(r"^(Title|Author|Language): (.+)", re.MULTILINE)
_LANGUAGES = {"English": "en", "French": "fr", "German": "de", "Spanish": "es", "Italian": "it"}
_LANGUAGES |= {"Portuguese": "pt", "Dutch": "nl", "Finnish": "fi", "Swedish": "sv", "Chinese": "zh"}


def without_boilerplate(metadata: Metadata, items: list[Item]) -> tuple[Metadata, list[Item]]:
    """Return what lies between the two marker lines, with the metadata that the header adds."""
    texts = [item.text if isinstance(item, Block) else "" for item in items]
    header = _length_through(_START, texts, _LONGEST_HEADER)
    licence = _length_through(_END, texts[::-1], _LONGEST_LICENCE)
    fields = {name: one_line(value) for name, value in _FIELD.findall("\n".join(texts[:header]))}
    metadata = replace(
        metadata,
        title=fields.get("Title", metadata.title),  # a page's own begins "The Project Gutenberg"
        author=metadata.author or fields.get("Author", ""),
        language=metadata.language or _LANGUAGES.get(fields.get("Language", ""), ""),
    )
    return metadata, items[header : len(items) - licence]


def _length_through(marker: re.Pattern[str], texts: Sequence[str], characters: int) -> int:
    """Count the texts up to the last marker that starts within so many characters, or return 0."""
    length = 0
    for count, text in enumerate(texts, 1):
        if characters < 0:
            break
        length = count if marker.search(text) else length
        characters -= len(text)
    return length
