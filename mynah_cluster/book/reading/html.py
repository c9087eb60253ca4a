"""Turn HTML or XHTML into blocks of text."""

import codecs
import re
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from lxml import etree

from mynah_cluster.audio.timing import letters
from mynah_cluster.book.document import Block, Entry, Item, Kind, Metadata, one_line
from mynah_cluster.book.reading import outline, semantics
from mynah_cluster.book.reading.semantics import Element, text_of
from mynah_cluster.errors import MynahError
from mynah_cluster.text import files
from mynah_cluster.text.clean import cleaned, is_speakable

_PARAGRAPHS = """address article aside blockquote body caption center details div dl fieldset
figcaption figure footer form header hgroup hr html main ol p pre section summary table ul"""
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_LINES = ("li", "dt", "dd", "tr")
_BLOCKS = frozenset([*_PARAGRAPHS.split(), *_HEADINGS, *_LINES])
_STANZAS = frozenset(["stanza", "linegroup", "line-block"])  # classes
_DECLARED_ENCODING = re.compile(
    rb"<(?:\?xml|meta)\s[^<>]*?(?:encoding|charset)=[\"']?([\w-]+)", re.I
)
_DROP_CAP = re.compile(r"drop[-_]?cap|lettrine|initial", re.IGNORECASE)  # in a class
_CHARACTER_DATA = re.compile(r"<!\[CDATA\[((?:[^<\]]|<(?!!\[)|\](?!\]>))*+)\]\]>")
_LONGEST_LINK = 200  # characters; more is prose
_SUPERSCRIPT = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SPACE = re.compile(r"\s+")
_BLANK_LINE = re.compile(r"\n\s*\n")


def decode(data: bytes, source: str, encoding: str | None) -> str:
    """Decode a page in `encoding`, or else in the legacy encoding that it declares."""
    if not encoding and (declared := _DECLARED_ENCODING.search(data, 0, 1024)):
        name = declared[1].decode().lower()
        if not (name.startswith("utf") or "ascii" in name or data.startswith(codecs.BOM_UTF8)):
            encoding = "cp1252" if name == "iso-8859-1" else name  # as in a browser
    return files.decode(data, source, encoding)


def parse(text: str, source: str) -> Element:
    """Parse a page. Many an EPUB's XHTML is not well-formed, so it is read as HTML too."""
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    # A parser leaves what follows this tag outside the tree.
    text = re.sub(r"(?i)</html\s*>|\0", "", text)
    text = _CHARACTER_DATA.sub(lambda data: escape(data[1]), text)  # a comment to HTML's parser
    root: Element | None = etree.fromstring(text.encode(errors="replace") or b" ", parser)
    if fatal := parser.error_log.filter_from_fatals():
        raise MynahError(f"cannot parse {source}: {fatal[0].message.partition(',')[0]}")
    return etree.Element("html") if root is None else root


def read(text: str, source: str) -> tuple[Metadata, list[Item]]:
    """Read a book that is one page. Its headings are its table of contents."""
    root = parse(text, source)
    meta = {x.get("name", "").lower(): one_line(x.get("content", "")) for x in root.iter("meta")}
    metadata = Metadata(
        title=meta.get("dc.title") or one_line(root.findtext("head/title") or ""),
        author=meta.get("author") or meta.get("dc.creator", ""),
        language=root.get("lang") or root.get("xml:lang") or meta.get("dc.language", ""),
    )
    return metadata, outline.from_headings(items(root, {}))


def items(root: Element, entries: Mapping[str, Sequence[Entry]]) -> list[Item]:
    """Return a page's blocks, with `entries` before the elements that have their keys as ids."""
    collector = _Collector(entries)
    walk = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        if event == "end":
            collector.end(element)
        elif not collector.start(element):
            walk.skip_subtree()
    return collector.finish()


class _Context(NamedTuple):
    """What the elements around a text make of it."""

    kind: Kind = Kind.PARAGRAPH
    level: int = 0
    is_link: bool = False  # to another place in the book
    keeps_lines: bool = False


class _Collector:
    """Gathers text into blocks, as elements start and end."""

    def __init__(self, entries: Mapping[str, Sequence[Entry]]) -> None:
        self._unplaced = dict(entries)
        self._items: list[Item] = [*self._unplaced.pop("", ())]
        self._contexts = [_Context()]
        self._parts: list[str] = []  # of the current block; the first is not blank
        self._is_all_links = True
        self._follows_initial = False  # whether the block so far is a drop cap that stood apart
        self._next_entries: list[Entry] = []  # they point into the current block, and follow it
        self._item_numbers: dict[Element, int] = {}  # the last of each numbered list
        self._item_number = ""  # for the next block

    def start(self, element: Element) -> bool:
        """Take an element's start, and return whether its children are to be read."""
        tag = element.tag
        if _is_line_of_verse(element):
            self._add("\n")
        elif tag in _BLOCKS and not self._follows_initial:
            self._end_block()
        self._contexts.append(self._context_in(element))
        is_silent = semantics.is_silent(element, self._parts[-1] if self._parts else "")
        replacement = "" if is_silent else self._replacement(element)
        for each in [element] if replacement is None else element.iter():
            self._place_entries(each)
        if replacement is not None:
            self._add(replacement)
            return False
        if tag == "hr":
            self._items.append(Block("", Kind.SCENE_BREAK))
        elif tag in ("td", "th") and self._parts:
            self._parts[-1] = self._parts[-1].rstrip()
            self._add(" " if self._parts[-1][-1:] in ",.;:!?" else ", ")
        elif tag == "li":
            self._number(element)
        self._add_text(element.text)
        return True

    def end(self, element: Element) -> None:
        if _is_initial(element):
            self._parts = ["".join(self._parts).rstrip()] if self._parts else []
            self._follows_initial = True
        elif element.tag in _BLOCKS and not (_is_line_of_verse(element) or self._follows_initial):
            self._end_block()
        self._contexts.pop()
        self._add_text(element.tail)

    def finish(self) -> list[Item]:
        self._end_block()
        # A reading system opens a link whose target is missing at the start of its file.
        lost = [entry for each in self._unplaced.values() for entry in each if entry.starts_file]
        return [*lost, *self._items]

    def _context_in(self, element: Element) -> _Context:
        tag, context = element.tag, self._contexts[-1]
        if tag in _BLOCKS:  # a link that was never closed holds all the paragraphs after it
            context = context._replace(is_link=False)
        if tag == "hgroup":  # a heading and its subtitles
            level = next((_HEADINGS[x.tag] for x in element if x.tag in _HEADINGS), len(_HEADINGS))
            return context._replace(kind=Kind.HEADING, level=level)
        if tag in _HEADINGS:
            return context._replace(kind=Kind.HEADING, level=_HEADINGS[tag])
        if tag in _LINES:
            return context._replace(kind=Kind.LINE)
        if tag == "pre":
            return context._replace(keeps_lines=True)
        return context._replace(is_link=True) if semantics.is_internal_link(element) else context

    def _replacement(self, element: Element) -> str | None:
        """Return the text that stands for a whole element, or None if it is read as it is."""
        match element.tag:
            case "br":
                return "\n"
            case "img":  # only a picture of text is read: a decorated initial, or a heading
                text = element.get("alt", "").strip()
                is_initial = len(text.strip("\"'“‘")) == 1 and not self._parts
                return text if is_initial or _is_whole_heading(element) else ""
            case "sup" if not len(element) and (element.text or "").isdecimal():
                is_numerator = (element.tail or "").startswith(("/", "⁄"))
                return (
                    f" {element.text}" if is_numerator else text_of(element).translate(_SUPERSCRIPT)
                )
            case "math" | "m:math" | "mml:math":
                return element.get("alttext")
        return None

    def _number(self, item: Element) -> None:
        if (parent := item.getparent()) is not None and parent.tag == "ol":
            start = parent.get("start", "")
            first = int(start) if start.isdecimal() and len(start) < 10 else 1
            self._item_numbers[parent] = self._item_numbers.get(parent, first - 1) + 1
            self._item_number = f"{self._item_numbers[parent]}. "

    def _place_entries(self, element: Element) -> None:
        for name in filter(None, (element.get("id"), element.get("name"))):
            if entries := self._unplaced.pop(name, None):
                is_in_heading = self._contexts[-1].kind is Kind.HEADING
                if not is_in_heading and "".join(self._parts[-2:]).rstrip(" ").endswith("\n"):
                    self._end_block()
                if self._parts and not is_in_heading:
                    self._next_entries += entries
                else:
                    self._items += entries

    def _add_text(self, text: str | None) -> None:
        if text:
            self._add(text if self._contexts[-1].keeps_lines else _SPACE.sub(" ", text))

    def _add(self, text: str) -> None:
        if self._follows_initial and not text.strip():
            return
        self._follows_initial = False
        if text.strip() or (text and self._parts):
            self._parts.append(text)
            is_link = self._contexts[-1].is_link and len(text) <= _LONGEST_LINK
            self._is_all_links &= is_link or not is_speakable(text)

    def _end_block(self) -> None:
        if self._parts:
            kind, level, *_ = self._contexts[-1]
            text = cleaned("".join(self._parts))
            if not self._is_navigation(text, kind):
                parts = _BLANK_LINE.split(self._item_number + text.strip())
                self._items += (Block(part.strip(), kind, level) for part in parts)
            self._item_number = ""
        self._items += self._next_entries
        self._parts, self._is_all_links, self._next_entries = [], True, []

    def _is_navigation(self, text: str, kind: Kind) -> bool:
        """Whether a block is only links. A chapter's title often links back to the contents."""
        if kind is Kind.HEADING or not (self._is_all_links and is_speakable(text)):
            return False
        last = self._items[-1] if self._items else None
        return not (isinstance(last, Entry) and letters(text) in letters(last.title))


def _is_line_of_verse(element: Element) -> bool:
    """Whether an element is a line of a stanza, whose sentence may run on into the next."""
    parent = element.getparent() if element.tag in ("div", "p") else None
    return parent is not None and not _STANZAS.isdisjoint(parent.get("class", "").split())


def _is_initial(element: Element) -> bool:
    """Whether an element is a drop cap in a block of its own, before the rest of its paragraph."""
    is_marked = element.tag in ("div", "p") and _DROP_CAP.search(element.get("class", ""))
    rest = element.getnext() if is_marked else None
    return rest is not None and rest.tag == "p" and len(letters(text_of(element))) == 1


def _is_whole_heading(image: Element) -> bool:
    parent = image.getparent()
    return (
        parent is not None and parent.tag in _HEADINGS and len(parent) == 1 and not text_of(parent)
    )
