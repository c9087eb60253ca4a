"""Rewrite espeak's IPA in Kokoro's alphabet, where a diphthong or an affricate is one letter."""

import re
from collections.abc import Callable, Iterable, Mapping

from mynah_cluster.engines import espeak
from mynah_cluster.text.markup.ipa import as_espeak_writes

# The accents that the model was trained on, whatever the region asked for.
VOICES = {"es": "es", "fr": "fr", "hi": "hi", "it": "it", "pt": "pt-br"}
# All but Latin, Greek, Cyrillic and Devanagari. espeak would say "Chinese letter" for each.
_OTHER_SCRIPTS = re.compile("[^ -\u024f\u0300-\u045f\u0900-\u097f\u1e00-\u1eff€]")

_ONE_LETTER = {"aɪ": "I", "aʊ": "W", "eɪ": "A", "ɔɪ": "Y", "dʒ": "ʤ", "tʃ": "ʧ"}
# Version 1.0 has a letter of its own for the flap, and none for the glottal stop.
TRAINED_AS = str.maketrans("ɾʔ", "Tt")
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

_ELSEWHERE = _ONE_LETTER | {"oʊ": "O", "əʊ": "Q", "-": "", "ʲ": ""}
_LETTERS = {
    "es": _ELSEWHERE,
    "fr": _ELSEWHERE | {"tʃ": "tʃ", "dʒ": "dʒ"},
    "hi": _ELSEWHERE,
    "it": _ELSEWHERE | {"ts": "ʦ", "dz": "ʣ", "ss": "S", "aʊ": "aʊ"},
    "pt": _ELSEWHERE | {"oʊ": "ow", "ʎ": "lj"},
}
# `misaki` has espeak-ng 1.52, and Piper's later build spells Italian and Portuguese differently.
_TILDE = "\u0303"
_VOWEL = "aeiouɐɛɔɪʊæy"
_NO_VOWEL_FOLLOWS = f"(?![ˈˌ]?[{_VOWEL}jw])"
_AS_IN_1_52 = {
    "it": [(f"(?<![{_VOWEL}rː])ɾ|ɾ{_NO_VOWEL_FOLLOWS}", "r")],
    "pt": [
        ("ʲ", ""),
        (f"(?<=m)([ˈˌ]?)u{_TILDE}ɪ{_TILDE}", r"w\1iŋ"),
        (f"(?<=o{_TILDE})ɪ{_TILDE}", "j"),
        (f"(?<!ˈ)ɐ(?!{_TILDE})", "æ"),
        (f"(?<![{_VOWEL}{_TILDE}ˈˌ])ɪ", "y"),
        (f"(?<=[aeiɛ])w{_NO_VOWEL_FOLLOWS}", "ʊ"),
        (f"(?<={_TILDE})n{_NO_VOWEL_FOLLOWS}", "ŋ"),
        (f"(?:(?<=eɪ)|(?<=[iou]{_TILDE}))[mn](?=[sz]?(?: |$))", "ŋ"),
        (f"e{_TILDE}(?=[mnŋ])", "eɪ"),
        (f"(?<=[io]){_TILDE}(?=[mnŋ])", ""),
        ("(?<=[pbtdkɡfv])ɾ", "r"),
        (f"ɾ(?=$| [^ˈˌ{_VOWEL}])", "r"),
        (f"ɾ(?! ){_NO_VOWEL_FOLLOWS}", "ɾə"),
        (f"(?<![^ ])nɐ{_TILDE}", f"nˌɐ{_TILDE}"),
    ],
}


def _rewriter(table: Mapping[str, str]) -> Callable[[str], str]:
    pattern = re.compile("|".join(map(re.escape, sorted(table, key=len, reverse=True))))
    return lambda ipa: pattern.sub(lambda match: table[match[0]], ipa)


_american, _british = _rewriter(_AMERICAN), _rewriter(_BRITISH)
_others = {language: _rewriter(table) for language, table in _LETTERS.items()}


def english(word: str, is_british: bool) -> str:
    """Phonemise an English word or number, in the lexicon's alphabet."""
    (ipa,) = _read([word], "en" if is_british else "en-us")
    return (_british if is_british else _american)(_SYLLABIC_L.sub("ᵊl", ipa))


def given(transcription: str, language: str, is_british: bool) -> str:
    """Rewrite a user's IPA in the model's alphabet."""
    ipa = as_espeak_writes(transcription).replace("c\u0327", "ç")
    if language != "en":
        return _others[language](ipa) if language in _others else ipa
    # The model has one vowel of "goat" for each accent, whichever way a dictionary writes it.
    ipa = _british(ipa.replace("oʊ", "əʊ")) if is_british else _american(ipa.replace("əʊ", "oʊ"))
    return ipa.translate(TRAINED_AS)


def other(texts: Iterable[str], language: str) -> list[str]:
    """Phonemise each text, in one of the languages of `VOICES`."""
    found = _read(texts, VOICES[language])
    for pattern, replacement in _AS_IN_1_52.get(language, ()):
        found = [re.sub(pattern, replacement, ipa) for ipa in found]
    return list(map(_others[language], found))


def _read(texts: Iterable[str], voice: str) -> list[str]:
    return espeak.ipa([_OTHER_SCRIPTS.sub("", text) for text in texts], voice)
