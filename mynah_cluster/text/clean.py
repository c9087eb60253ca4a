"""Normalise Unicode, line ends and white space, so that text that looks equal is equal."""

import re
import unicodedata
from typing import Literal

_LINE_END = re.compile("\r\n?|[\x85\u2028]")
_PAGE_BREAK = re.compile("[\f\u2029]")
# Soft hyphens, zero-width spaces, direction marks and byte order marks. The two joiners stay:
# they are part of the spelling in Persian and in Indic scripts.
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# With controls, and with lone surrogates, which cannot be encoded for a worker or a tokenizer.
_SPACES = re.compile(r"(?:[^\S\n]|[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff])++")
_BLANK_LINE = re.compile(r"\n ?\n")
# Normalisation sorts a run of combining marks in quadratic time, and no script stacks this many.
# `re` has no class of marks, so symbols count too. NFKC makes marks of two half-width letters.
_MARK = r"[^\w\s\x00-\x7f]"
_LONG_MARK_RUN, _LONG_NFKC_MARK_RUN = (
    re.compile(f"({mark}{{30}}){mark}+({mark})") for mark in (_MARK, f"(?:{_MARK}|[\uff9e\uff9f])")
)
# A row of dashes, for example. Only its two ends can affect the speech.
_LONG_SYMBOL_RUN = re.compile(r"([\W_]{8})[\W_]+([\W_]{8})")


def unicode_form(form: Literal["NFC", "NFD", "NFKC"], text: str) -> str:
    """Normalise Unicode in linear time. A long run of marks keeps its first 30 and its last."""
    long_run = _LONG_NFKC_MARK_RUN if form == "NFKC" else _LONG_MARK_RUN
    return unicodedata.normalize(form, long_run.sub(r"\1\2", text))


def cleaned(text: str) -> str:
    """Return the text in NFC, with single spaces and no invisible characters."""
    if text.isascii() and text.replace("\n", "").isprintable() and "  " not in text:
        return text  # the fast path: nearly all text is clean when it reaches a worker
    text = unicode_form("NFC", _INVISIBLE.sub("", _TERMINAL_COLOUR.sub("", text)))
    return _SPACES.sub(" ", _PAGE_BREAK.sub("\n\n", _LINE_END.sub("\n", text)))


def paragraphs(text: str) -> list[str]:
    """Split at blank lines. Within a paragraph, every run of white space becomes one space."""
    joined = (" ".join(part.split()) for part in _BLANK_LINE.split(cleaned(text)))
    return [_LONG_SYMBOL_RUN.sub(r"\1\2", paragraph) for paragraph in joined if paragraph]


def is_speakable(text: str) -> bool:
    return any(character.isalnum() for character in text)
