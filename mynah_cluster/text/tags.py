"""HTML and SSML tags, rewritten as the Markdown and pause marks that mean the same.

Words in angle brackets, such as `<your name>` or a `<title>` that nothing closes, are no tags.
"""

import re

from mynah_cluster.text.pieces import UNSPACED_STOPS

LONGEST_WAIT = 4000  # characters, for the end of a tag or of an element
_LONGEST_DOUBT = 400  # characters, about whether something is a tag at all
_MOST_NAMES = 256

_PARAGRAPHS = """address article aside blockquote body center details div dl fieldset figcaption
figure footer form h1 h2 h3 h4 h5 h6 header hr html main nav ol p pre section speak summary table
title ul"""
_LINES = "br caption dd dt li option"
_WITHIN_WORDS = "a abbr b big del em font i ins mark s small span strike strong u wbr"
_MEANING = (
    dict.fromkeys(_PARAGRAPHS.split(), "\n\n")
    | dict.fromkeys(_LINES.split(), "\n- ")
    | dict.fromkeys(_WITHIN_WORDS.split(), "")
    | {"tr": "\n|", "td": " | ", "th": " | "}
)
_NEED_NO_END = re.compile("[abipsu]|[bh]r|[ou]l|d[dt]|div|em|h[1-6]|html|li|span|speak|t[dhr]|wbr")
_VOID = ("br", "hr", "wbr")
_BREAK_STRENGTHS = {"none": 0, "x-weak": 0.1, "weak": 0.25, "strong": 0.75, "x-strong": 1.25}

# A bare word is an attribute only if HTML has such a switch: "a<b and c>d" holds no tag.
_SWITCH = """(?:allowfullscreen|async|autoplay|checked|controls|defer|disabled|download|hidden|loop
    |muted|open|readonly|required|selected)"""
_KEY = r"[\w:.-]++(?<!\.)\s*+"
_QUOTED = r"""(?:"[^"<]*+"|'[^'<]*+')"""
_MARKUP = re.compile(
    rf"""<(?:!doctype|\?xml)[^<>]*+>|<!\[CDATA\[
    |<sub\ alias=["'](?P<alias>[^"'<>]*+)["']>[^<]*+</sub>
    |<sup>(?P<power>\d++)</sup>
    |<(?P<end>/?)(?P<name>[a-z][\w:-]*+)
    (?P<attributes>(?:\s++(?:{_KEY}=\s*+(?:{_QUOTED}|[^\s<>]++)|{_SWITCH}))*+)\s*+/?>""",
    re.IGNORECASE | re.VERBOSE,
)
# What more text may yet make into the above.
_UNFINISHED = re.compile(
    rf"""<(?:!doctype|\?xml)[^<>]*+|<sub\ alias=[^<>]*+>[^<]*+|<sup>\d*+
    |</?[a-z][\w:-]*+
    (?:\s++(?:{_KEY}=\s*+(?:{_QUOTED}|(?!["'])[^\s<>]++)|{_SWITCH}\b(?!\s*+=)))*+
    \s*+(?:{_KEY}(?:=\s*+(?:"(?P<double>[^"<]*+)|'(?P<single>[^'<]*+))?)?)?/?
    |<[^\s<>]{{0,12}}""",
    re.IGNORECASE | re.VERBOSE,
)
_UNREAD = re.compile(r"<!--|<(script|style|head(?=[^<>]*+>\s*+(?:<|$)))(?:\s[^<>]*+)?>", re.I)
_SIGN_OF_CODE = re.compile(r"[{};=<>/]|\d[ ,-]++\d")
_SENTENCE_END = re.compile(rf"[.!?]\S{{0,4}}\s|[{UNSPACED_STOPS}]")
_VALUE = re.compile(
    r"""(?<=\s)(alt|time|strength)\s*=\s*("[^"]*"|'[^']*'|[^\s/]*)""", re.IGNORECASE
)
_SUPERSCRIPT = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")

_Reading = tuple[int, str]  # how many characters were read, and what they mean


class Tags:
    """Holds text back from a `<` until it is plain what that begins."""

    def __init__(self) -> None:
        self._held = ""
        self._before = "\n"  # the last two characters that were read
        self._in_code = self._in_row = False
        self._closed: set[str] = set()  # names that have had an end tag

    def push(self, piece: str) -> str:
        if self._held or "<" in piece or ">" in piece:
            self._held += piece
            return self._rewritten(is_all=False)
        self._pass(piece)
        return piece

    def flush(self) -> str:
        return self._rewritten(is_all=True)

    def _rewritten(self, is_all: bool) -> str:
        rewritten = ""
        while self._held:
            text = self._held.partition("<")[0]
            reading = (len(text), text.replace("]]>", "")) if text else self._read(is_all)
            if reading is None:
                break
            length, meaning = reading
            self._pass(self._held[:length])
            self._held, rewritten = self._held[length:], rewritten + meaning
        return rewritten

    def _pass(self, text: str) -> None:
        line = text
        if "\n" in text or self._before[-1] == "\n":
            line = text.rpartition("\n")[2]
            self._in_code, self._in_row = False, line.startswith("|")
        if "`" in line:
            self._in_code ^= len(re.findall("`+", line)) % 2 == 1
        self._before = (self._before + text)[-2:]

    def _read(self, is_all: bool) -> _Reading | None:
        """What the `<` at the start of the held text begins, or None if more text must tell."""
        if self._in_code:  # a tag that is being talked about
            if code := re.match(r"[^`\n]++(?=`)", self._held):
                return code.end(), code[0]
            if not (is_all or "\n" in self._held or self._holds_up_speech()):
                return None
        if opener := _UNREAD.match(self._held):
            name = opener[1]
            ends = f"(?i)(</{name}>)|<{name}\\b" if name else "(-->)|<!--"
            end = re.compile(ends).search(self._held, opener.end())
            if end and end[1]:
                return end.end(), ""
            is_a_word = name and self._holds_up_speech() and self._stands_as_a_word(opener)
            if not (end or is_all or is_a_word) and self._waits_after(opener.end()):
                return None
        elif not is_all and (unfinished := _UNFINISHED.fullmatch(self._held)):
            value = max(unfinished.start("double"), unfinished.start("single"))
            if self._waits_after(value):
                return None
        if not (markup := _MARKUP.match(self._held)):
            return 1, "<"
        meaning = self._meaning(markup, is_all)
        return None if meaning is None else (markup.end(), meaning)

    def _holds_up_speech(self) -> bool:
        return len(self._held) > _LONGEST_DOUBT or bool(_SENTENCE_END.search(self._held))

    def _waits_after(self, start: int) -> bool:
        """What is never said may be of any length while it looks like code, and is forgotten."""
        if len(self._held) <= LONGEST_WAIT:
            return True
        unsaid = self._held[start:]
        if (
            not 0 < start < LONGEST_WAIT // 2
            or len(_SIGN_OF_CODE.findall(unsaid)) < len(unsaid) / 100
        ):
            return False
        self._held = self._held[:start] + unsaid[-len("</script") :]
        return True

    def _meaning(self, markup: re.Match[str], is_all: bool) -> str | None:
        if markup["power"]:
            return markup["power"].translate(_SUPERSCRIPT)
        if not markup["name"]:
            return markup["alias"] or ""
        name, attributes = markup["name"].lower(), markup["attributes"]
        values = {key.lower(): value.strip("\"'") for key, value in _VALUE.findall(attributes)}
        if markup["end"] and len(self._closed) < _MOST_NAMES:
            self._closed.add(name)
        if name == "break":
            length = values.get("time") or _BREAK_STRENGTHS.get(values.get("strength", ""), 0.5)
            return "" if markup["end"] else f"[pause:{length}]"
        if name == "img":
            return f" {values.get('alt', '')} "
        if name == "s" and markup["end"]:  # a sentence in SSML
            return " "
        if name == "br" and self._in_row:
            return ", "
        if (is_tag := self._is_tag(markup, name, is_all)) is None:
            return None
        return _MEANING.get(name, " ") if is_tag else markup[0]

    def _is_tag(self, markup: re.Match[str], name: str, is_all: bool) -> bool | None:
        """An end tag proves it. Where speech cannot wait for one, its surroundings decide."""
        after = self._held[markup.end() :]
        if re.search("[=/]", markup[0]) or name in self._closed or name in _VOID:
            return True
        needs_no_end = _NEED_NO_END.fullmatch(name)
        if (needs_no_end and not self._follows_a_word()) or re.search(f"(?i)</{name}\\b", after):
            return True
        if not (is_all or self._holds_up_speech()):
            return None
        if self._stands_as_a_word(markup):
            return False
        if needs_no_end:
            return True
        if re.match(r"[\w<*\[]", after):  # no placeholder touches what follows it
            return name in _MEANING or not is_all
        if is_all or not re.match(r" ?\n", after) or self._follows_a_word():
            return False
        return True if name in _PARAGRAPHS.split() or len(self._held) > _LONGEST_DOUBT else None

    def _follows_a_word(self) -> bool:
        return bool(re.fullmatch(r"[\w,] ", self._before))

    def _stands_as_a_word(self, tag: re.Match[str]) -> bool:
        after = self._held[tag.end() : tag.end() + 2]
        return self._follows_a_word() and bool(re.match(r" [a-z]|[.,;:?!]|\s?$", after))
