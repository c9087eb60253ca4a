"""Phonemise a text in which some words are given in IPA."""

import re
from collections.abc import Callable, Iterable, Sequence

from mynah_cluster.text.markup import ipa

_ENDS_A_WORD = frozenset(" .,;:!?")
_STARTS_WITH_A_PAUSE = re.compile(r"""["')]*+[.,;:!?]++["')]*+(?:\s|$)""")
_BEFORE = ipa.stand_in("t")


def phonemized(
    text: str, phonemize: Callable[[str], list[str]], clusters: Iterable[Sequence[str]]
) -> list[str]:
    """Return the phonemes of a text, given a function that knows only plain text.

    `clusters` are the runs of vowels that the voice takes as one phoneme.

    The text between two transcriptions is phonemised between two plain words, which are then cut
    off. Alone, it would lose its first mark, and an "a" at its end would be read as the letter.
    """
    parts = ipa.TRANSCRIBED.split(text)
    if len(parts) == 1:
        return phonemize(text)
    words = [ipa.as_espeak_writes(word) for word in parts[1::2]]
    merged = sorted(map("".join, clusters), key=len, reverse=True)
    symbol = re.compile("|".join([*map(re.escape, merged), "."]))
    phonemes: list[str] = []
    for index, part in enumerate(parts[::2]):
        before = _BEFORE if index else ""
        after = ipa.stand_in(words[index]) if index < len(words) else ""
        gap = "" if _STARTS_WITH_A_PAUSE.match(part) else " "
        found = phonemize(f"{before}{gap}{part} {after}".strip())
        found = _without_first(found, phonemize(before)) if before else found
        found = _without_first(found[::-1], phonemize(after))[::-1] if after else found
        phonemes += [*found, *symbol.findall(words[index])] if after else found
    return phonemes


def _without_first(phonemes: list[str], alone: Sequence[str]) -> list[str]:
    """Drop as many words as `alone` has. In some languages espeak spells a foreign word out."""
    ends = [place for place, phoneme in enumerate(phonemes) if phoneme in _ENDS_A_WORD]
    inner = sum(phoneme in _ENDS_A_WORD for phoneme in alone)
    return phonemes[ends[inner] :] if inner < len(ends) else []
