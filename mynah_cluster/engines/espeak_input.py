"""Cut any text into parts that espeak-ng can read without overrunning its buffers.

espeak-ng 1.52 copies text into arrays on its stack, often with no check of their size. Each limit
here names the array that it protects. Only a long sentence has several parts; in Korean, whose
syllables espeak spells out, that is one of over 70 syllables.
"""

import re
from collections.abc import Iterator

# `CheckDottedAbbrev` joins the letters of "a.b.c" in 80 bytes. Every dot counts, since espeak
# ignores many characters that may stand beside one.
MAX_DOTS = 16
# `TranslateWord3` has 160 bytes for a word, and 200 for the phonemes of all its affixes.
MAX_WORD_CHARACTERS, MAX_WORD_BYTES = 64, 150
# `TranslateClause` has 800 bytes for a clause with the spaces that it adds, and 300 words.
MAX_PART_BYTES = 700

# U+0001 starts a command, NUL and surrogates cannot be passed, and U+FFFD makes espeak decode the
# rest of the text as an 8-bit code page. `TranslateLetter` has 80 bytes for the name of a letter,
# which is too few for the numbered dots of Braille in some languages.
_UNREADABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2800-\u28ff\ud800-\udfff\ufffd]")
_WORD = re.compile(r"[^ ]+ *| +")
# Kana and Han are written without spaces, and espeak finds their words itself.
_LONG_WORD = re.compile(rf"[^ \u3000-\u9fff\uff01-\uff1f]{{{MAX_WORD_BYTES // 4},}}")
_HANGUL_BYTES = 9  # a syllable is rewritten as up to three letters


def parts(text: str) -> Iterator[str]:
    """Yield the text in parts, each for one call to espeak. Cuts are at spaces where possible."""
    part, size, dots = "", 0, 0
    for word in _WORD.findall(_LONG_WORD.sub(_broken_up, _UNREADABLE.sub(" ", text))):
        for unit in [word] if _fits(_size(word), word.count(".")) else word:
            more_size, more_dots = _size(unit), unit.count(".")
            if not _fits(size + more_size, dots + more_dots):
                yield part
                part, size, dots = "", 0, 0
            part, size, dots = part + unit, size + more_size, dots + more_dots
    yield part


def _fits(size: int, dots: int) -> bool:
    return size <= MAX_PART_BYTES and dots <= MAX_DOTS


def _size(text: str) -> int:
    return sum(map(_character_size, text))


def _character_size(character: str) -> int:
    """Return the bytes that a character may take in a clause, with the spaces that espeak adds."""
    size = len(character.encode())
    if "가" <= character <= "힣":
        return _HANGUL_BYTES + 1
    if character == " " or character.isupper() or "\u3040" < character <= "\ua700":
        return size + 1
    is_in_a_word = character.isalpha() or "\u0900" <= character <= "\u0dff"  # Indic vowel signs
    return size if is_in_a_word else size + 3


def _broken_up(match: re.Match[str]) -> str:
    pieces = [""]
    for character in match[0]:
        longer = pieces[-1] + character
        if len(longer) > MAX_WORD_CHARACTERS or len(longer.encode()) > MAX_WORD_BYTES:
            pieces.append(character)
        else:
            pieces[-1] = longer
    return " ".join(pieces)
