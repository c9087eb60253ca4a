"""Cut arriving text into pieces of a few words, at places that depend on the text alone."""

import re
from collections.abc import Callable, Iterator

STOPS = ".!?…؟۔।॥։።፧။។"
UNSPACED_STOPS = "。！？｡"  # they end a sentence with no space after them

# Whether a piece has ended never depends on a later character.
_PIECE = re.compile(rf"[^\s>{UNSPACED_STOPS}]{{0,199}}+.", re.DOTALL)
# Nothing waits on plain words in the middle of a sentence, so they go several at a time, for speed.
_LONG_PIECE = re.compile(rf"(?:[^\W\d_]{{1,30}}+,? ){{0,10}}+{_PIECE.pattern}", re.DOTALL)
_MAY_BEGIN_A_WAIT = re.compile(rf"[\n<>{STOPS}]")
_WORDS_AWAITED = 3


class Pieces:
    def __init__(self, tidy: Callable[[str], str]) -> None:
        self._tidy = tidy
        self._held = ""
        self._awaited = _WORDS_AWAITED
        self._after_return = False
        self._after_space = True

    def push(self, text: str) -> Iterator[str]:
        text, start = self._held + text, 0
        while piece := (_PIECE if self._awaited > 0 else _LONG_PIECE).match(text, start):
            start = piece.end()
            if tidied := self._tidied(piece[0]):
                is_eventful = _MAY_BEGIN_A_WAIT.search(tidied)
                self._awaited = _WORDS_AWAITED if is_eventful else self._awaited - 1
                yield tidied
        self._held = text[start:]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held and self._tidied(held)

    def _tidied(self, piece: str) -> str:
        """With one line feed for CRLF, and one space for several."""
        completes_crlf = self._after_return and piece == "\n"
        self._after_return = piece[-1] == "\r"
        if completes_crlf:
            return ""
        if not (piece.isascii() and piece.isprintable()):
            piece = self._tidy(piece)
        if self._after_space:
            piece = piece.lstrip(" ")
        if piece:
            self._after_space = piece[-1] in " \n"
        return piece
