"""Make text that reads the same be the same, however it was typed or saved."""

import re
import unicodedata

_LINE_END = re.compile("\r\n?|[\x85\u2028]")
_PAGE_BREAK = re.compile("[\f\u2029]")
# Soft hyphens, zero-width spaces, direction marks and byte order marks. The two joiners stay:
# they are part of the spelling in Persian and in Indic scripts.
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_GAP = re.compile(r"(?:[^\S\n]|[\x00-\x09\x0b-\x1f\x7f-\x9f])++")
_BLANK_LINE = re.compile(r"\n ?\n")
# Composing sorts a run of combining marks in quadratic time, and no script stacks this many.
_LONG_STACK = re.compile(r"([^\w\s\x00-\x7f]{30})[^\w\s\x00-\x7f]+([^\w\s\x00-\x7f])")
# A long run with nothing to say, such as a row of dashes. Only its two ends can matter.
_LONG_RULE = re.compile(r"([\W_]{8})[\W_]+([\W_]{8})")


def cleaned(text: str) -> str:
    """Composed text without invisible characters, singly spaced."""
    if text.isascii() and text.replace("\n", "").isprintable() and "  " not in text:
        return text  # as nearly all is by the time that a worker has it
    text = _INVISIBLE.sub("", _TERMINAL_COLOUR.sub("", text))
    text = unicodedata.normalize("NFC", _LONG_STACK.sub(r"\1\2", text))
    return _GAP.sub(" ", _PAGE_BREAK.sub("\n\n", _LINE_END.sub("\n", text)))


def paragraphs(text: str) -> list[str]:
    """Split at blank lines. Within a paragraph, every run of white space becomes one space."""
    joined = (" ".join(part.split()) for part in _BLANK_LINE.split(cleaned(text)))
    return [_LONG_RULE.sub(r"\1\2", paragraph) for paragraph in joined if paragraph]


def is_speakable(text: str) -> bool:
    return any(character.isalnum() for character in text)
