"""Cut any text into words, numbers, symbols and the punctuation that Kokoro has ids for.

Every other character is dropped here, so none reaches espeak, SQLite or Open JTalk.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from mynah_cluster.text.clean import unicode_form
from mynah_cluster.text.markup import ipa

Kind = Literal["word", "initials", "number", "symbol", "mark"]

# espeak keeps a word in a buffer of fixed size.
_LONGEST_WORD = 40
# Open JTalk has one for its whole input.
_TOKENS_PER_RUN = 12

_SPELLINGS = str.maketrans(
    dict.fromkeys("‘’‚‛ʼ´`", "'")
    | dict.fromkeys("„‟«‹「『《〈【", "“")
    | dict.fromkeys("»›」』》〉】", "”")
    | dict.fromkeys("[{", "(")
    | dict.fromkeys("]}", ")")
    | dict.fromkeys("‐‑‒−", "-")
    | dict.fromkeys("–―〜", "—")
    | dict.fromkeys("。।॥", ".")
    | {"、": ",", "،": ",", "؟": "?", "¿": "", "¡": "", "\u200c": "", "\u200d": "", "\u00ad": ""}
)
# `\w` lacks combining marks, and Devanagari writes its vowels with them.
_LETTER = r"(?:[^\W\d_]|[\u0300-\u036f\u0900-\u0903\u093a-\u094f\u0951-\u0957\u0962\u0963])"
_TOKEN = re.compile(
    r"(?P<initials>(?:[A-Za-z]\.){1,12}[A-Za-z](?!\w)(?:\.?'s\b)?)"
    r"|(?P<number>[0-9]{1,15}(?:[.,:][0-9]{1,15}){0,4}(?:(?:st|nd|rd|th|s)\b)?)"
    rf"|(?P<word>{_LETTER}+(?:['-]{_LETTER}+)*)"
    r"|(?P<symbol>[%&+@=$€£¥°×÷]|(?<=\w)\.(?=[a-z])|^-(?=[0-9]))"
    r"""|(?P<mark>\.{1,3}|[;:,!?—"“”()]|--+|^-$"""
    r"|^'(?=\w)(?!(?:em|til|tis|cause|n)\b)|(?<=[\w.,!?])'(?!\w))"
)
_ABBREVIATION = re.compile("[A-HJ-Z]|Mrs?|Ms|Dr|Prof|St|vs")
_OPENERS = ("(", "“", "—")
_FOREIGN_DIGIT = re.compile(r"[^\D0-9]")


@dataclass(frozen=True, slots=True)
class Token:
    """A run of text that is read as a unit, or a punctuation mark in Kokoro's spelling."""

    text: str
    kind: Kind
    word: int  # its place in `text.split()`
    spaced: bool  # whether a space comes before its phonemes
    transcription: str = ""  # in IPA, if it was given so. `text` is then only a stand-in


def tokenize(text: str) -> list[Token]:
    tokens: list[Token] = []
    is_quoting = False  # inside 'single quotes', where a last apostrophe is the closing one
    for index, word in enumerate(text.split()):
        for written, kind, start, transcription in _parts(word):
            last = tokens[-1] if tokens else None
            is_first = last is None or last.word != index
            if kind == "mark":
                if written == "'":
                    if start and not is_quoting:
                        continue
                    is_quoting = not start
                opens = is_first or (last is not None and last.text in _OPENERS)
                written = _mark(written, opens)
                if last and last.text == written and not is_first:
                    continue
            # Chinese and Japanese write no spaces around marks, but their phonemes have them.
            may_start = kind != "mark" or written in ("“", "(")
            spaced = is_first or (may_start and last is not None and last.text not in _OPENERS)
            tokens.append(Token(written, kind, index, spaced, transcription))
    return _without_dots_of_abbreviations(tokens)


def read_in_runs(tokens: Sequence[Token], read: Callable[[str], str]) -> list[str]:
    """Return each token's phonemes, for a language that is written without spaces.

    What stands between marks and spaces is read as one text, and its first token gets it all.
    """
    sounds: list[str] = []
    for (is_mark, _), group in groupby(tokens, lambda token: (token.kind == "mark", token.word)):
        texts = [token.text for token in group]
        for start in range(0, len(texts), _TOKENS_PER_RUN):
            run = texts[start : start + _TOKENS_PER_RUN]
            sounds += run if is_mark else [read("".join(run)), *[""] * (len(run) - 1)]
    return sounds


def _parts(word: str) -> Iterator[tuple[str, Kind, int, str]]:
    """Yield each token's text, kind, offset and transcription."""
    for index, part in enumerate(ipa.TRANSCRIBED.split(word)):
        if index % 2:
            yield ipa.stand_in(part), "word", index, part
        else:
            yield from ((text, kind, index + start, "") for text, kind, start in _plain_parts(part))


def _plain_parts(word: str) -> Iterator[tuple[str, Kind, int]]:
    if not word.isascii():
        # Before NFKC, which would turn an acute used as an apostrophe into a space.
        word = unicode_form("NFKC", word.translate(_SPELLINGS))
        word = _FOREIGN_DIGIT.sub(lambda digit: str(int(digit[0])), word)
    for match in _TOKEN.finditer(word.translate(_SPELLINGS)):
        kind: Kind = match.lastgroup  # type: ignore[assignment]
        step = _LONGEST_WORD if kind == "word" else len(match[0])
        for start in range(0, len(match[0]), step):
            yield match[0][start : start + step], kind, match.start() + start


def _mark(written: str, opens: bool) -> str:
    if written in ('"', "'"):
        return "“" if opens else "”"
    return "—" if written[0] == "-" else written


def _without_dots_of_abbreviations(tokens: list[Token]) -> list[Token]:
    """Drop the dots in "the U.S. economy" and "Dr. J. Smith", unless they end the text."""
    return [
        token
        for place, token in enumerate(tokens)
        if token.text != "."
        or token.kind != "mark"
        or not (0 < place < len(tokens) - 1 and _is_abbreviation(tokens[place - 1]))
        or tokens[place + 1].text in ("”", ")")
    ]


def _is_abbreviation(token: Token) -> bool:
    return token.kind == "initials" or bool(_ABBREVIATION.fullmatch(token.text))
