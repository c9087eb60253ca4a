"""Recognise the HTML elements that are not read aloud: page numbers, notes and navigation."""

import re
from itertools import islice

from lxml import etree

from mynah_cluster.book.document import one_line

Element = etree._Element

_TAGS = """head title script style template noscript nav svg audio video object iframe canvas
button select textarea del rt rp epub:case"""
# The values of epub:type, and ARIA's roles without their "doc-".
_TYPES = """pagebreak noteref backlink footnote footnotes endnote endnotes rearnote rearnotes toc
annotation annoref toc-brief landmarks page-list pagelist loi lot loa lov index navigation
pageheader pagefooter"""
_SILENT_TAGS, _SILENT_TYPES = frozenset(_TAGS.split()), frozenset(_TYPES.split())
# As Project Gutenberg, DocBook, Sphinx, Pandoc, InDesign, Word and MediaWiki write them.
_SILENT_CLASS = re.compile(
    r"(?:x-ebookmaker-)?(?:page|line)[-_]?(?:no|num|number)|lnum|fnanchor|noteref|(?:foot|end)notes?"
    r"|(?:foot|end)note[-_]?(?:ref|reference|link|anchor)|_id(?:foot|end)note(?:s|link)?"
    r"|mso(?:foot|end)note(?:text|reference)|toc|toctree-wrapper|nav(?:header|footer|bar)"
    r"|headerlink|mw-editsection|pg-boilerplate",
    re.IGNORECASE,
)
_HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
# Word writes a list's bullets as letters of these fonts.
_BULLETS = {"Wingdings": frozenset("§Øüvq"), "Courier New": frozenset("o")}
_FONT = re.compile("|".join(_BULLETS))
_MARK = r"(?:\d{1,4}|[A-Za-z]|[ivx]{2,5})"
_BRACKETED_MARK = re.compile(rf"\[{_MARK}\]|\(\d{{1,3}}\)|\{{\d{{1,4}}\}}|[*†‡§↩↑\ufe0e]+")
_RAISED_MARK = re.compile(_MARK)
_EXTERNAL = re.compile(r"[A-Za-z][\w+.-]*:|//")
_BEFORE_A_NOTE = re.compile(r"(?:[.,;:!?\"'’”»]|[^\W\d]{4})$")  # not "x", "km" or "10"
_BEFORE_A_LINKED_NOTE = re.compile(r"[^\W\d]|[.,;:!?\"’”»)]")  # not the space of "see chapter 3"
_LISTS = ("ul", "ol", "dl", "table")
_FEWEST_ROWS, _LONGEST_ROW = 3, 200
_DEEPEST_LIST = 3  # that is checked, since each check reads all the lists within it


def text_of(element: Element) -> str:
    return one_line("".join(map(str, element.itertext())))


def types_of(element: Element) -> set[str]:
    declared = f"{element.get('epub:type', '')} {element.get('role', '')}"
    return {name.removeprefix("doc-") for name in declared.split()}


def is_silent(element: Element, before: str) -> bool:
    """Whether nothing in an element is spoken. `before` is the text just before it."""
    if element.tag in _SILENT_TAGS:
        return True
    if element.attrib and _is_marked_silent(element):
        return True
    if element.tag == "span" and not before and (font := _FONT.search(element.get("style", ""))):
        return text_of(element) in _BULLETS[font[0]]
    if element.tag in ("a", "sup"):
        return _is_note_mark(element, before)
    return element.tag in _LISTS and _is_list_of_links(element)


def is_internal_link(element: Element) -> bool:
    href = element.get("href")
    return element.tag == "a" and href is not None and not _EXTERNAL.match(href)


def _is_marked_silent(element: Element) -> bool:
    if element.tag in ("html", "body"):  # whose classes and styles describe the page
        return not _SILENT_TYPES.isdisjoint(types_of(element))
    return bool(
        element.get("hidden") is not None
        or _HIDDEN.search(element.get("style", ""))
        or not _SILENT_TYPES.isdisjoint(types_of(element))
        or any(map(_SILENT_CLASS.fullmatch, element.get("class", "").split()))
    )


def _is_note_mark(element: Element, before: str) -> bool:
    """Recognise a note's mark that is not declared as one, by its form and its place."""
    if len(element) > 2 or not (element.tag == "sup" or is_internal_link(element)):
        return False
    text = text_of(element)
    if _BRACKETED_MARK.fullmatch(text):
        return True
    if not _RAISED_MARK.fullmatch(text):
        return False
    if element.tag == "a":
        follows_at_once = bool(_BEFORE_A_LINKED_NOTE.match(before[-1:]))
        return element.find(".//sup") is not None or (text.isdecimal() and follows_at_once)
    is_link = any(map(is_internal_link, element.iter("a")))
    return is_link or (text.isdecimal() and bool(_BEFORE_A_NOTE.search(before[-4:])))


def _is_list_of_links(element: Element) -> bool:
    """Whether a list or a table is one of contents: short rows that link into the book."""
    if len(list(islice(element.iterancestors(*_LISTS), _DEEPEST_LIST))) == _DEEPEST_LIST:
        return False
    rows = element.xpath("li | dt | tr | tbody/tr")
    if not isinstance(rows, list) or len(rows) < _FEWEST_ROWS:
        return False
    return sum(_is_contents_row(row) for row in rows if isinstance(row, Element)) >= 0.8 * len(rows)


def _is_contents_row(row: Element) -> bool:
    """Whether a row is mostly links, or is a title with a link for its number or its page."""
    links = [link for link in row.iter("a") if is_internal_link(link) and not is_silent(link, "")]
    if not links:
        return False
    text, linked = text_of(row), list(map(text_of, links))
    has_number = row.tag == "tr" and any(
        _RAISED_MARK.fullmatch(x.strip(".").lower()) for x in linked
    )
    return 2 * sum(map(len, linked)) > len(text) or (has_number and len(text) <= _LONGEST_ROW)
