"""A book's text and metadata, whatever format they came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from mynah_cluster.text.clean import cleaned


class Kind(Enum):
    """What a block of text is."""

    PARAGRAPH = auto()
    HEADING = auto()
    LINE = auto()  # a list item or a table row
    SCENE_BREAK = auto()  # it has no words


class Block(NamedTuple):
    """A stretch of text with no markup. It may have line breaks."""

    text: str
    kind: Kind = Kind.PARAGRAPH
    level: int = 0  # of a heading, from 1


class Entry(NamedTuple):
    """An entry of the table of contents. It stands just before the block that it points to."""

    title: str
    level: int  # from 1
    starts_file: bool = False  # whether it is the first that points into its file of an EPUB


Item = Block | Entry


class Cover(NamedTuple):
    """A JPEG or PNG image."""

    data: bytes
    codec: str  # FFmpeg's name
    width: int
    height: int


@dataclass(frozen=True)
class Metadata:
    """What is known about a book. A missing text is empty."""

    title: str = ""
    author: str = ""
    language: str = ""
    cover: Cover | None = None


class Chapter(NamedTuple):
    """One chapter of the audiobook."""

    number: int  # from 1, in the whole book
    title: str
    blocks: Sequence[Block]


def one_line(text: str) -> str:
    """Return a title or a name with single spaces, and no control or invisible characters."""
    return " ".join(cleaned(text).split())
