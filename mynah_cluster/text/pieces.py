"""Cut streamed text into pieces of a few words, at positions that depend only on the text."""

import re
from collections.abc import Callable, Iterator

STOPS = ".!?…؟۔।॥։።፧။។"
UNSPACED_STOPS = "。！？｡"  # they end a sentence with no space after them
SENTENCE_END = re.compile(rf"[{STOPS}{UNSPACED_STOPS}]\W{{0,8}}$")

# Whether a piece has ended never depends on a later character.
_PIECE = re.compile(rf"[^\s>{UNSPACED_STOPS}]{{0,199}}+.", re.DOTALL)
# For speed, plain words in the middle of a sentence go several to a piece. No stage waits for them.
_LONG_PIECE = re.compile(rf"(?:[^\W\d_]{{1,30}}+,? ){{0,10}}+{_PIECE.pattern}", re.DOTALL)
_NEEDS_LOOKAHEAD = re.compile(rf"[\n<>{STOPS}]")
_LOOKAHEAD_WORDS = 3


class PieceSplitter:
    """Cuts text into the same pieces however it arrives, and passes each through `tidy`."""

    def __init__(self, tidy: Callable[[str], str]) -> None:
        self._tidy = tidy
        self._buffer = ""
        self._lookahead = _LOOKAHEAD_WORDS
        self._after_return = False
        self._after_space = True

    def push(self, text: str) -> Iterator[str]:
        text, start = self._buffer + text, 0
        while piece := (_PIECE if self._lookahead > 0 else _LONG_PIECE).match(text, start):
            start = piece.end()
            if tidied := self._tidied(piece[0]):
                needs_lookahead = _NEEDS_LOOKAHEAD.search(tidied)
                self._lookahead = _LOOKAHEAD_WORDS if needs_lookahead else self._lookahead - 1
                yield tidied
        self._buffer = text[start:]

    def flush(self) -> str:
        rest, self._buffer = self._buffer, ""
        return rest and self._tidied(rest)

    def _tidied(self, piece: str) -> str:
        """Tidy a piece, and collapse a CRLF or a run of spaces that spans two pieces."""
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
