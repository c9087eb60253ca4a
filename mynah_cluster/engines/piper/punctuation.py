"""Rewrite punctuation that implies a pause into marks at which a Piper voice does pause.

espeak drops brackets, ellipses and most dashes, and after an ellipsis it joins the two words.
It passes a colon on, but some voices were not trained to pause at one.
"""

import re
from collections.abc import Iterable

# The silence after a sentence, beyond the 0.1 to 0.2 s that the voices leave themselves.
SENTENCE_PAUSE = 0.26

_ELLIPSIS = r"\.{3,}+|…"
# A hyphen, or an en dash, with no space beside it makes a compound or a range.
_DASH = r"[—―]|-{2,}+|(?<=\s)–|–(?=\s)|(?<=\s)-(?!\S)"
_DROPPED = re.compile(rf"{_ELLIPSIS}|{_DASH}|:(?=\s)|[()\[\]]")
_INTONED = re.compile(r"[!?]+")
_BETWEEN_WORDS = re.compile(
    # Not pauses: "item(s)", "(s)he" and "3 - 5".
    r"(?P<kept>(?<=\w)[(\[]\w{0,12}+[)\]]|[(\[]\w{1,12}+[)\]](?=\w)|(?<=\d) ?[-–—] ?(?=\d))"
    rf"""|(?:{_ELLIPSIS}|{_DASH}|[.,:](?!\d)|[\s!?;)\]"'“”‘’«»]|[(\[](?!\w{{1,12}}+[)\]]\w))++"""
)


def with_audible_pauses(text: str) -> str:
    """Replace each dash, ellipsis, bracket and colon with a semicolon."""
    return _BETWEEN_WORDS.sub(_rewritten, text)


def with_firm_pauses(phonemes: Iterable[str]) -> list[str]:
    """Put a comma before each semicolon, since the voices often ignore a single mark."""
    return [each for phoneme in phonemes for each in (",;" if phoneme == ";" else [phoneme])]


def _rewritten(match: re.Match[str]) -> str:
    marks = match[0]
    if match["kept"] or not _DROPPED.search(marks):
        return marks
    if match.start() == 0:
        return ""
    is_last = match.end() == len(match.string)
    if intoned := _INTONED.search(marks):
        mark = intoned[0]
    elif is_last and ("." in marks or "…" in marks):
        mark = "."
    else:
        mark = ";"
    return mark if is_last else f"{mark} "
