"""Rewrite espeak's IPA in Kokoro's alphabet, where a diphthong or an affricate is one letter."""

import re
from collections.abc import Callable, Mapping

_ONE_LETTER = {"aɪ": "I", "aʊ": "W", "eɪ": "A", "ɔɪ": "Y", "dʒ": "ʤ", "tʃ": "ʧ"}
_SYLLABIC = "\u0329"

_ENGLISH = _ONE_LETTER | {
    "e": "A",
    "o": "ɔ",
    "ɐ": "ə",
    "ɚ": "əɹ",
    "r": "ɹ",
    "x": "k",
    "ç": "k",
    "ɬ": "l",
    "ʲ": "",
    "ʲo": "jɔ",
    "ʲə": "jə",
    "\u0303": "",
    f"ʔn{_SYLLABIC}": "ʔn",
    f"ʔˌn{_SYLLABIC}": "ʔn",
    **{f"{consonant}{_SYLLABIC}": f"ᵊ{consonant}" for consonant in "lmn"},
}
_AMERICAN = _ENGLISH | {
    "oʊ": "O",
    "ʲoʊ": "jO",
    "ɜː": "ɜɹ",
    "ɜːɹ": "ɜɹ",
    "ɪə": "iə",
    "ɚɹ": "əɹ",
    "ː": "",
}
_BRITISH = _ENGLISH | {"əʊ": "Q", "ʲəʊ": "jQ", "eə": "ɛː", "iə": "ɪə", "æ": "a"}
# The "l" of "little", which espeak writes as it does the "el" of "elect".
_SYLLABIC_L = re.compile(r"(?<=[^\saeiouæɐɑɒɔəɛɜɪʊʌˈˌː])əl(?![aeiouæɐɑɒɔəɛɜɪʊʌˈˌ])")

_ELSEWHERE = _ONE_LETTER | {"oʊ": "O", "əʊ": "Q", "-": ""}
_ITALIAN = _ELSEWHERE | {"ts": "ʦ", "dz": "ʣ", "ss": "S"}


def _rewriter(table: Mapping[str, str]) -> Callable[[str], str]:
    pattern = re.compile("|".join(map(re.escape, sorted(table, key=len, reverse=True))))
    return lambda ipa: pattern.sub(lambda match: table[match[0]], ipa)


_american, _british, _italian, _elsewhere = map(
    _rewriter, (_AMERICAN, _BRITISH, _ITALIAN, _ELSEWHERE)
)


def english(ipa: str, is_british: bool) -> str:
    """English in the phonemes of the lexicon."""
    return (_british if is_british else _american)(_SYLLABIC_L.sub("ᵊl", ipa))


def other(ipa: str, language: str) -> str:
    """Spanish, French, Hindi, Italian or Portuguese."""
    return (_italian if language == "it" else _elsewhere)(ipa)
