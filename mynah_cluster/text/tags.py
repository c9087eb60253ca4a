"""Find HTML and SSML tags, and rewrite them as Markdown, pause marks and the interpreter's marks.

Words in angle brackets, such as `<your name>` or a `<title>` that is never closed, are not tags.
"""

import html
import re

from mynah_cluster.text.characters import standardized
from mynah_cluster.text.markup.elements import Interpreter, Tag
from mynah_cluster.text.pieces import UNSPACED_STOPS

LONGEST_WAIT = 4000  # characters to buffer while waiting for the end of a tag or an element
_MAX_LOOKAHEAD = 400  # characters to buffer while deciding whether something is a tag
_MAX_TAG_NAMES = 256

_BLOCK_TAGS = """address article aside blockquote body center details div dl fieldset figcaption
figure footer form h1 h2 h3 h4 h5 h6 header hr html main nav ol p pre section speak summary table
title ul"""
_LINE_TAGS = "br caption dd dt li option"
_INLINE_TAGS = "a abbr b big del em font i ins mark s small span strike strong u wbr"
_REPLACEMENTS = (
    dict.fromkeys(_BLOCK_TAGS.split(), "\n\n")
    | dict.fromkeys(_LINE_TAGS.split(), "\n- ")
    | dict.fromkeys(_INLINE_TAGS.split(), "")
    | {"tr": "\n|", "td": " | ", "th": " | "}
)
_END_OPTIONAL = re.compile("[abipsu]|[bh]r|[ou]l|d[dt]|div|em|h[1-6]|html|li|span|speak|t[dhr]|wbr")
_VOID = ("br", "hr", "wbr")
_BREAK_STRENGTHS = {"none": 0, "x-weak": 0.1, "weak": 0.25, "strong": 0.75, "x-strong": 1.25}

# Only HTML's boolean attributes may lack a value, so that "a<b and c>d" is not a tag.
_FLAG = """(?:allowfullscreen|async|autoplay|checked|controls|defer|disabled|download|hidden|loop
    |muted|open|readonly|required|selected)"""
_KEY = r"[\w:.-]++(?<!\.)\s*+"
_QUOTED = r"""(?:"[^"<]*+"|'[^'<]*+')"""
_MARKUP = re.compile(
    rf"""<(?:!doctype|\?xml)[^<>]*+>|<!\[CDATA\[
    |<sub\ alias=["'](?P<alias>[^"'<>]*+)["']>[^<]*+</sub>
    |<(?P<end>/?)(?P<name>[a-z][\w:-]*+)
    (?P<attributes>(?:\s++(?:{_KEY}=\s*+(?:{_QUOTED}|[^\s<>]++)|{_FLAG}))*+)\s*+/?>""",
    re.IGNORECASE | re.VERBOSE,
)
# A prefix of something that `_MARKUP` could match.
_UNFINISHED = re.compile(
    rf"""<(?:!doctype|\?xml)[^<>]*+|<sub\ alias=[^<>]*+>[^<]*+
    |</?[a-z][\w:-]*+
    (?:\s++(?:{_KEY}=\s*+(?:{_QUOTED}|(?!["'])[^\s<>]++)|{_FLAG}\b(?!\s*+=)))*+
    \s*+(?:{_KEY}(?:=\s*+(?:"(?P<double>[^"<]*+)|'(?P<single>[^'<]*+))?)?)?/?
    |<[^\s<>]{{0,12}}""",
    re.IGNORECASE | re.VERBOSE,
)
_SILENT = re.compile(r"<!--|<(script|style|head(?=[^<>]*+>\s*+(?:<|$)))(?:\s[^<>]*+)?>", re.I)
_CODE_CHARACTER = re.compile(r"[{};=<>/]|\d[ ,-]++\d")
_SENTENCE_END = re.compile(rf"[.!?]\S{{0,4}}\s|[{UNSPACED_STOPS}]")
_VALUE = re.compile(r"""(?<=\s)([\w:.-]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s/]*+))""")
_THINKING = ("think", "thinking")  # a language model's notes to itself
_NAMES_A_TAG = re.compile(r" (?:tag|block|element|token)s?\b")
# Articles, prepositions and verbs that make the tag after them a noun: "wrap it in <think>".
_BEFORE_A_MENTION = re.compile(
    r"(?i)\b(?:a|an|the|as|between|called|in|inside|like|of|or|tags?|use|uses|using|with|within"
    r"|das|de[mnr]|mit|balise|dans|el|etiqueta|con|il|com|het|met) $"
)
_LONGEST_END_TAG = 40
_LOOKBEHIND = 12  # characters
# A flush that falls inside one of these tags leaves it for the text that follows.
_KEPT_WHOLE = """break emotion lang phoneme prosody say-as speak speed spell think thinking
voice volume"""
_LAST_TAG = re.compile(r"</?([a-z-]*+)(\s[^<>]{0,400}+)?$", re.IGNORECASE)

_Parsed = tuple[int, str | Tag]  # the number of characters consumed, and what they stand for


class TagRewriter:
    """A streaming rewriter, which buffers from a `<` until it knows whether that starts a tag."""

    def __init__(self) -> None:
        self.interpreter = Interpreter()
        self._skipped: list[str] = []  # the open elements of which nothing is spoken
        self._buffer = ""
        self._before = "\n"  # the last characters that were read
        self._in_code = self._in_row = False
        self._closed: set[str] = set()  # names that have had an end tag

    @property
    def is_skipping(self) -> bool:
        return bool(self._skipped)

    def push(self, piece: str) -> str:
        if self._buffer or self._skipped or "<" in piece or ">" in piece:
            self._buffer += piece
            return self._rewrite_buffer(final=False)
        self._track(piece)
        return self.interpreter.text(piece)

    def flush(self, more_may_follow: bool = False) -> str:
        cut = _start_of_unfinished_tag(self._buffer) if more_may_follow else len(self._buffer)
        self._buffer, kept = self._buffer[:cut], self._buffer[cut:]
        rewritten = self._rewrite_buffer(final=True)
        self._buffer += kept
        return rewritten + self.interpreter.flush()

    def _rewrite_buffer(self, final: bool) -> str:
        rewritten = ""
        while self._buffer and (not self._skipped or self._skip()):
            text = self._buffer.partition("<")[0]
            parsed = (len(text), text.replace("]]>", "")) if text else self._parse_markup(final)
            if parsed is None:
                break
            length, found = parsed
            replacement = self._rewritten(found)
            self._track(self._buffer[:length])
            self._buffer, rewritten = self._buffer[length:], rewritten + replacement
        return rewritten

    def _skip(self) -> bool:
        """Discard the buffer up to the end of the skipped element. False if no text follows yet."""
        name, end = self._skipped[0], 0
        for tag in re.finditer(rf"(?i)(</{name}\s{{0,20}}>)|<{name}[\s>]", self._buffer):
            end = tag.end()
            if tag[1]:
                self._skipped.pop()
            elif name not in _THINKING and len(self._skipped) < _MAX_TAG_NAMES:
                self._skipped.append(name)
            if not self._skipped:
                self._buffer = " " + self._buffer[end:]
                return True
        self._buffer = self._buffer[end:][-_LONGEST_END_TAG:]
        return False

    def _track(self, text: str) -> None:
        """Note whether the text leaves us inside inline code or a table row."""
        line = text
        if "\n" in text or self._before[-1] == "\n":
            line = text.rpartition("\n")[2]
            self._in_code, self._in_row = False, line.startswith("|")
        if "`" in line:
            self._in_code ^= len(re.findall("`+", line)) % 2 == 1
        self._before = (self._before + text)[-_LOOKBEHIND:]

    def _parse_markup(self, final: bool) -> _Parsed | None:
        """Parse what the `<` at the start of the buffer begins, or return None to wait."""
        if self._in_code:  # a tag in backticks is spoken
            if code := re.match(r"[^`\n]++(?=`)", self._buffer):
                return code.end(), code[0]
            if not (final or "\n" in self._buffer or self._lookahead_is_spent()):
                return None
        if opener := _SILENT.match(self._buffer):
            name = opener[1]
            ends = f"(?i)(</{name}>)|<{name}\\b" if name else "(-->)|<!--"
            end = re.compile(ends).search(self._buffer, opener.end())
            if end and end[1]:
                return end.end(), ""
            is_a_word = name and self._lookahead_is_spent() and self._is_used_as_a_word(opener)
            if not (end or final or is_a_word) and self._keep_waiting(opener.end()):
                return None
        elif not final and (unfinished := _UNFINISHED.fullmatch(self._buffer)):
            value = max(unfinished.start("double"), unfinished.start("single"))
            if self._keep_waiting(value):
                return None
        if not (markup := _MARKUP.match(self._buffer)):
            return 1, "<"
        found = self._tag_or_text(markup, final)
        return None if found is None else (markup.end(), found)

    def _lookahead_is_spent(self) -> bool:
        """Whether waiting longer would delay a finished sentence, or buffer too much."""
        return len(self._buffer) > _MAX_LOOKAHEAD or bool(_SENTENCE_END.search(self._buffer))

    def _keep_waiting(self, start: int) -> bool:
        """Whether to go on waiting for the end of silent content that begins at `start`.

        Past the limit, the wait continues only while the content looks like code, and the content
        is discarded.
        """
        if len(self._buffer) <= LONGEST_WAIT:
            return True
        silent = self._buffer[start:]
        if (
            not 0 < start < LONGEST_WAIT // 2
            or len(_CODE_CHARACTER.findall(silent)) < len(silent) / 100
        ):
            return False
        self._buffer = self._buffer[:start] + silent[-len("</script") :]
        return True

    def _tag_or_text(self, markup: re.Match[str], final: bool) -> str | Tag | None:
        if not markup["name"]:
            return markup["alias"] or ""
        name, values = markup["name"].lower(), _VALUE.findall(markup["attributes"])
        attributes = {key.lower(): html.unescape("".join(value)).strip() for key, *value in values}
        tag = Tag(name, attributes, bool(markup["end"]), markup[0].endswith("/>"))
        if tag.is_end and len(self._closed) < _MAX_TAG_NAMES:
            self._closed.add(name)
        if name in ("break", "img"):
            return tag
        if name in _THINKING and not re.search("[=/]", markup[0]):
            is_tag = self._starts_thinking(markup, name, final)
        else:
            is_tag = self._is_tag(markup, name, final)
        return None if is_tag is None else tag if is_tag else markup[0]

    def _rewritten(self, found: str | Tag) -> str:
        if isinstance(found, str):
            return self.interpreter.text(found)
        is_thinking = found.name in _THINKING and not (found.is_end or found.is_empty)
        if is_thinking or found.starts_note:
            self._skipped.append(found.name)
            return self.interpreter.text(" ")  # which releases a sentence that has just ended
        return self.interpreter.tag(found, self._layout_of(found))

    def _layout_of(self, tag: Tag) -> str:
        """Return the Markdown or the pause mark that has a tag's effect on the layout."""
        if tag.name == "break":
            strength = _BREAK_STRENGTHS.get(tag.attributes.get("strength", ""), 0.5)
            return "" if tag.is_end else f"[pause:{_one_line(tag, 'time') or strength}]"
        if tag.name == "img":
            return f" {_one_line(tag, 'alt')} "
        if tag.name == "s" and tag.is_end:  # a sentence in SSML
            return " "
        if tag.name == "br" and self._in_row:
            return ", "
        return _REPLACEMENTS.get(tag.name, " ")

    def _starts_thinking(self, markup: re.Match[str], name: str, final: bool) -> bool | None:
        """Tell a `<think>` block from a mention of that tag, or return None to wait."""
        after = self._buffer[markup.end() :]
        if not after.strip():
            return True if final or "\n" in after else None
        if _NAMES_A_TAG.match(after):
            return False
        is_a_noun = _BEFORE_A_MENTION.search(self._before) or after[0] in ".,;:?!"
        may_be_a_word = is_a_noun and self._is_used_as_a_word(markup)
        if not may_be_a_word or re.search(f"(?i)</{name}\\b", after):
            return True
        return False if final or len(after) > LONGEST_WAIT else None

    def _is_tag(self, markup: re.Match[str], name: str, final: bool) -> bool | None:
        """Tell a tag from a word in angle brackets, or return None to wait.

        An end tag proves it. If none comes within the lookahead, the surrounding text decides.
        """
        after = self._buffer[markup.end() :]
        if re.search("[=/]", markup[0]) or name in self._closed or name in _VOID:
            return True
        end_is_optional = _END_OPTIONAL.fullmatch(name)
        if (end_is_optional and not self._follows_a_word()) or re.search(f"(?i)</{name}\\b", after):
            return True
        if not (final or self._lookahead_is_spent()):
            return None
        if self._is_used_as_a_word(markup):
            return False
        if end_is_optional:
            return True
        if re.match(r"[\w<*\[]", after):  # a placeholder would have a space after it
            return name in _REPLACEMENTS or not final
        if final or not re.match(r" ?\n", after) or self._follows_a_word():
            return False
        return True if name in _BLOCK_TAGS.split() or len(self._buffer) > _MAX_LOOKAHEAD else None

    def _follows_a_word(self) -> bool:
        return bool(re.fullmatch(r"[\w,] ", self._before[-2:]))

    def _is_used_as_a_word(self, tag: re.Match[str]) -> bool:
        after = self._buffer[tag.end() : tag.end() + 2]
        return self._follows_a_word() and bool(re.match(r" [a-z]|[.,;:?!]|\s?$", after))


def _start_of_unfinished_tag(text: str) -> int:
    """Return where a tag that must be kept whole begins at the end of the text, or else the end."""
    if (tag := _LAST_TAG.search(text)) and _UNFINISHED.fullmatch(tag[0]):
        name, known = tag[1].lower(), _KEPT_WHOLE.split()
        if name in known or (not tag[2] and any(each.startswith(name) for each in known)):
            return tag.start()
    return len(text)


def _one_line(tag: Tag, attribute: str) -> str:
    """Return a value that is to be text again. An entity in it may have been any character."""
    return " ".join(standardized(tag.attributes.get(attribute, "")).split())
