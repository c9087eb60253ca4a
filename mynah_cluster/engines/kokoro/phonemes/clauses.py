"""Phonemise Spanish, French, Hindi, Italian and Portuguese with espeak, a clause at a time."""

from collections.abc import Sequence
from itertools import groupby

from mynah_cluster.audio import timing
from mynah_cluster.engines.kokoro.phonemes import ipa
from mynah_cluster.engines.kokoro.phonemes.tokens import Token

# A segment has fewer. This bounds espeak's buffers and the alignment, which is quadratic.
_MAX_WORDS = 60


class Clauses:
    """Phonemises one language with espeak. Whole clauses keep their liaisons and weak forms."""

    def __init__(self, language: str) -> None:
        self._language = language

    def read(self, tokens: Sequence[Token]) -> list[str]:
        """Return each token's phonemes."""
        sounds: list[str] = []
        for is_mark, group in groupby(tokens, lambda token: token.kind == "mark"):
            words = [_for_espeak(token) for token in group]
            if is_mark:
                sounds += words
                continue
            for start in range(0, len(words), _MAX_WORDS):
                sounds += self._clause(words[start : start + _MAX_WORDS])
        return sounds

    def _clause(self, words: list[str]) -> list[str]:
        (together,) = ipa.other([" ".join(words)], self._language)
        parts = together.split()
        # espeak joins some words and splits others, so equal counts prove little for odd words.
        if len(parts) == len(words) and all(map(_is_plain, words)):
            return parts
        return _split_by_word(together, ipa.other(words, self._language))


def _for_espeak(token: Token) -> str:
    # espeak spells out capitals, and dots between them can crash it.
    return token.text.replace(".", "-").upper() if token.kind == "initials" else token.text


def _is_plain(word: str) -> bool:
    return word[0].isalpha() and word[1:] == word[1:].lower() and "-" not in word


def _split_by_word(together: str, alone: Sequence[str]) -> list[str]:
    """Cut a clause's phonemes into its words, by aligning them with each word's own."""
    spans = timing.aligned("".join(f"{each} " for each in alone), f"{together} ")
    parts, space, start = [], -1, 0
    for each in alone[:-1]:
        space += len(each) + 1
        end = max(start, round(spans[space][0]))
        parts.append(together[start:end].strip())
        start = end
    return [*parts, together[start:].strip()]
