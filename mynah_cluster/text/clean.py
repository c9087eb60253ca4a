"""Make text that reads the same be the same, however it was typed or saved."""

import re
import unicodedata

_LINE_END = re.compile("\r\n?|[\x85\u2028]")
_PARAGRAPH_BREAK = re.compile("\n[^\\S\n]*\n|[\f\u2029]")
# Soft hyphens, zero-width spaces, direction marks and byte order marks. The two joiners stay:
# they are part of the spelling in Persian and in Indic scripts.
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
# A long run with nothing to say, such as a row of dashes. Only its two ends can matter.
_LONG_RULE = re.compile(r"([\W_]{8})[\W_]+([\W_]{8})")


def paragraphs(text: str) -> list[str]:
    """Split at blank lines. Within a paragraph, every run of white space becomes one space."""
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", _TERMINAL_COLOUR.sub("", text)))
    parts = _PARAGRAPH_BREAK.split(_LINE_END.sub("\n", text))
    joined = (" ".join(_CONTROL.sub(" ", part).split()) for part in parts)
    return [_LONG_RULE.sub(r"\1\2", paragraph) for paragraph in joined if paragraph]


def is_speakable(text: str) -> bool:
    return any(character.isalnum() for character in text)
