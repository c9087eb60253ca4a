"""Normalise Unicode, line ends and white space, so that text that looks equal is equal."""

import re
import unicodedata

_LINE_END = re.compile("\r\n?|[\x85\u2028]")
_PAGE_BREAK = re.compile("[\f\u2029]")
# Soft hyphens, zero-width spaces, direction marks and byte order marks. The two joiners stay:
# they are part of the spelling in Persian and in Indic scripts.
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_SPACES = re.compile(r"(?:[^\S\n]|[\x00-\x09\x0b-\x1f\x7f-\x9f])++")
_BLANK_LINE = re.compile(r"\n ?\n")
# NFC sorts a run of combining marks in quadratic time, and no script stacks this many.
_LONG_COMBINING_RUN = re.compile(r"([^\w\s\x00-\x7f]{30})[^\w\s\x00-\x7f]+([^\w\s\x00-\x7f])")
# A row of dashes, for example. Only its two ends can affect the speech.
_LONG_SYMBOL_RUN = re.compile(r"([\W_]{8})[\W_]+([\W_]{8})")


def cleaned(text: str) -> str:
    """Return the text in NFC, with single spaces and no invisible characters."""
    if text.isascii() and text.replace("\n", "").isprintable() and "  " not in text:
        return text  # the fast path: nearly all text is clean when it reaches a worker
    text = _INVISIBLE.sub("", _TERMINAL_COLOUR.sub("", text))
    text = unicodedata.normalize("NFC", _LONG_COMBINING_RUN.sub(r"\1\2", text))
    return _SPACES.sub(" ", _PAGE_BREAK.sub("\n\n", _LINE_END.sub("\n", text)))


def paragraphs(text: str) -> list[str]:
    """Split at blank lines. Within a paragraph, every run of white space becomes one space."""
    joined = (" ".join(part.split()) for part in _BLANK_LINE.split(cleaned(text)))
    return [_LONG_SYMBOL_RUN.sub(r"\1\2", paragraph) for paragraph in joined if paragraph]


def is_speakable(text: str) -> bool:
    return any(character.isalnum() for character in text)
