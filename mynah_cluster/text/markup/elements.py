"""Act on the tags that the tag rewriter finds: set styles, and gather the content of spans."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from mynah_cluster.text.markup import superscripts
from mynah_cluster.text.markup.spans import Spans
from mynah_cluster.text.markup.styles import Styles
from mynah_cluster.text.pieces import STOPS

MAX_CONTENT = 500  # characters of a span. A longer one is taken to lack its end tag
_MAX_IGNORED = 32
_CONTEXT = 24  # characters before a superscript that tell what it is

_NOTE = re.compile(r"(?:doc-)?(?:foot|end|rear|side|margin)-?note[\w-]*|note")
_NOTE_REFERENCE = re.compile(
    r"(?:doc-)?noteref|(?:foot|end)note-?ref(?:erence)?|fn-?(?:ref|anchor)"
)
# SSML's and vendors' elements that no model here can honour. Their content is spoken.
_UNSUPPORTED = re.compile(r"emphasis|emotion|lexicon|lookup|(?:amazon|google|mstts):[a-z-]{1,30}")
_UNSUPPORTED_WITH = {"audio": "src", "mark": "name", "bookmark": "mark", "w": "role"}
_UNSUPPORTED_WITH |= {"token": "role"}


class Tag(NamedTuple):
    """A start tag, an end tag, or an empty element such as `<break/>`."""

    name: str
    attributes: Mapping[str, str]
    is_end: bool = False
    is_empty: bool = False

    @property
    def starts_note(self) -> bool:
        """Whether it starts a footnote's text. Any other `<aside>` is part of the work."""
        return self.name == "aside" and self.has_role(_NOTE)

    def has_role(self, roles: re.Pattern[str]) -> bool:
        given = (self.attributes.get(each, "") for each in ("epub:type", "role", "class"))
        return not self.is_empty and any(map(roles.fullmatch, " ".join(given).lower().split()))


@dataclass
class _Gathering:
    """An open element that is rewritten as a whole, and its content so far."""

    tag: Tag
    is_note_reference: bool
    content: str = ""


class _Names(list[str]):
    """Distinct names, up to a number that fits a header."""

    def add(self, name: str) -> None:
        if name not in self and len(self) < _MAX_IGNORED:
            self.append(name)


class Interpreter:
    """Rewrites text and tags as text with placeholders and style marks."""

    def __init__(self) -> None:
        self.ignored = _Names()  # of the markup that had no effect
        self.styles, self.spans = Styles(self.ignored.add), Spans(self.ignored.add)
        self._gathering: _Gathering | None = None
        self._before = ""
        self._after_link = False

    def text(self, text: str) -> str:
        """Take text, and return what is ready of it."""
        if gathering := self._gathering:
            gathering.content += text
            if len(gathering.content) <= MAX_CONTENT:
                return ""
            if gathering.tag.name in ("say-as", "phoneme"):
                self.ignored.add(gathering.tag.name)
            text, self._gathering = gathering.content, None
        if text:
            self._before, self._after_link = (self._before + text)[-_CONTEXT:], False
        return text

    def tag(self, tag: Tag, replacement: str) -> str:
        """Take a tag, and the text that stands for it in the layout. Return what is ready."""
        if tag.name == "spell":  # Cartesia's
            tag = tag._replace(name="say-as", attributes={"interpret-as": "characters"})
        name = tag.name
        is_link = name == "a" and "href" in tag.attributes
        if gathering := self._gathering:
            if tag.is_end and name == gathering.tag.name:
                return self._finish()
            if not (replacement.strip(" ") or name in Styles.ELEMENTS):
                gathering.is_note_reference |= gathering.tag.name == "sup" and is_link
                return ""
        ready = self.flush() if name == "break" else self._finish()
        if name in ("say-as", "phoneme", "sup") or tag.has_role(_NOTE_REFERENCE):
            return ready + self._start_gathering(tag)
        if name in Styles.ELEMENTS or _UNSUPPORTED.fullmatch(name):
            return ready + self._style(tag, replacement)
        if _UNSUPPORTED_WITH.get(name) in tag.attributes:
            self.ignored.add(name)
        if name == "sub" and self._before.endswith(("/", "&frasl;")):
            replacement = ""  # it is a fraction's denominator
        ready += self._passed(replacement)
        self._after_link |= is_link
        return ready

    def flush(self) -> str:
        """Return the content that has been gathered. A `say-as` or a note's mark stays open."""
        gathering, ready = self._gathering, self._finish()
        if gathering and (gathering.tag.name == "say-as" or gathering.is_note_reference):
            self._gathering = _Gathering(gathering.tag, gathering.is_note_reference)
        return ready

    def _passed(self, text: str) -> str:
        gathering, self._gathering = self._gathering, None
        text, self._gathering = self.text(text), gathering
        return text

    def _start_gathering(self, tag: Tag) -> str:
        if tag.is_end:
            return ""
        is_linked = tag.name == "sup" and self._after_link
        self._gathering = _Gathering(tag, is_linked or tag.has_role(_NOTE_REFERENCE))
        return self._finish() if tag.is_empty else ""

    def _finish(self) -> str:
        gathering, self._gathering = self._gathering, None
        if gathering is None or gathering.is_note_reference:
            return ""
        name, attributes, content = gathering.tag.name, gathering.tag.attributes, gathering.content
        if name == "sup":
            return self.text(superscripts.rewritten(self._before, content))
        return self.text(self.spans.add(name, attributes, content))

    def _style(self, tag: Tag, replacement: str) -> str:
        if tag.name not in Styles.ELEMENTS:
            self.ignored.add(tag.name)
        elif tag.is_end:
            self.styles.end(tag.name)
        elif not tag.is_empty or tag.name in ("speed", "volume"):
            self.styles.start(tag.name, tag.attributes)
        elif tag.attributes:
            self.ignored.add(tag.name)
        if tag.name == "s" and not tag.is_end and "xml:lang" not in tag.attributes:
            return replacement  # it may be HTML's, within a word
        # The mark stands for a space. After a stop, a real one releases the sentence at once.
        if replacement == " " and not self._before.endswith(tuple(STOPS)):
            replacement = ""
        return self.text(replacement) + self.styles.mark()
