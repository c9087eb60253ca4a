"""Raise and lower the stress of an English word. A stress mark stands just before its vowel."""

import re

PRIMARY, SECONDARY = "ˈ", "ˌ"
VOWELS = "AIOQWYaiuæɐɑɒɔəɛɜɪʊʌᵻ"

_FIRST_VOWEL = re.compile(f"(?=[{VOWELS}])")


def lowered(phonemes: str) -> str:
    """Turn the primary stress into a secondary one."""
    if PRIMARY not in phonemes:
        return phonemes
    return phonemes.replace(SECONDARY, "").replace(PRIMARY, SECONDARY)


def at_least_secondary(phonemes: str) -> str:
    if PRIMARY in phonemes or SECONDARY in phonemes:
        return phonemes
    return _FIRST_VOWEL.sub(SECONDARY, phonemes, count=1)


def primary(phonemes: str) -> str:
    """Ensure a primary stress, by promoting the last stressed vowel if there is none."""
    if PRIMARY in phonemes:
        return phonemes
    return PRIMARY.join(at_least_secondary(phonemes).rsplit(SECONDARY, 1))


def compound(parts: list[str]) -> str:
    """Join parts into one word. If most are stressed, lower the stress of the shorter half."""
    if sum(PRIMARY in part for part in parts) <= (len(parts) + 1) // 2:
        return "".join(parts)
    ranked = sorted(range(len(parts)), key=lambda at: (PRIMARY in parts[at], _length(parts[at])))
    weak = ranked[: len(parts) // 2]
    return "".join(lowered(part) if at in weak else part for at, part in enumerate(parts))


def _length(phonemes: str) -> int:
    return len(phonemes) + sum(phoneme in "AIOQWYʤʧ" for phoneme in phonemes)
