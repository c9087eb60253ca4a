"""Parse transcriptions in the International Phonetic Alphabet, and carry them within text.

In a passage, and so in a worker request, a transcribed word is written `⦃ɹəf⦄`. Only the
reader writes these brackets or lets them through, and only for a model whose card has the
symbols.
"""

import re
import unicodedata

from mynah_cluster.errors import quoted
from mynah_cluster.text.clean import unicode_form

MAX_WORD_SYMBOLS = 64  # so that a word fits in a segment of any model
_MAX_CARRIED_SYMBOLS = MAX_WORD_SYMBOLS + 3  # with an added stress and a possessive

_LETTERS = "abcdefhijklmnopqrstuvwxyzæðøħŋœβθχᵻⱱ" + "".join(map(chr, range(0x250, 0x2B0)))
# Stress, length and diacritics. A model that lacks one still says the word.
_MARKS = "ˈˌːˑʰʲʷˠˤ˞ᵊ\u0303\u030a\u031d\u031e\u0325\u0327\u0329\u032a"
SYMBOLS = _LETTERS + _MARKS
VOWELS = "aeiouyæøœɐɑɒɔɘəɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻ"

TRANSCRIBED = re.compile(r"⦃([^⦃⦄\s]*+)⦄?")  # a cut in a very long word may take the end off
WITHOUT_BRACKETS = str.maketrans("⦃⦄", "()")

_BRACKETED = re.compile(r"⦃([^⦃⦄\s]*+)⦄|[⦃⦄]")
_SPELLINGS = str.maketrans(
    {"'": "ˈ", ":": "ː", "g": "ɡ", "ɫ": "l", "ε": "ɛ", "ǝ": "ə"}
    | {"ʧ": "tʃ", "ʤ": "dʒ", "ʦ": "ts", "ʣ": "dz"}
    | dict.fromkeys(".-·‿()\u032f\u035c\u0361", "")  # syllable breaks, optional sounds, ties
)
_FULL_VOWEL = re.compile(rf"(?![əɚɐ])[{VOWELS}]")
_EARLY_STRESS = re.compile(rf"([ˈˌ])([^{VOWELS}ˈˌ]++)(?=[{VOWELS}])")
_DRESS_VOWEL = re.compile("e(?![ɪəː])")  # as British dictionaries write it


def parse(written: str) -> str:
    """Return a transcription in one spelling. Raises ValueError, with the reason, for a bad one."""
    written = written.strip().removeprefix("/").removesuffix("/").strip("[]")
    words = unicode_form("NFD", written).translate(_SPELLINGS).split()
    if wrong := next((each for word in words for each in word if each not in SYMBOLS), None):
        raise ValueError(f"{quoted(wrong)} is not an IPA symbol")
    if not words or not all(set(word) - set(_MARKS) for word in words):
        raise ValueError("it has a word with no sounds")
    if max(map(len, words)) > MAX_WORD_SYMBOLS:
        raise ValueError(f"it has a word of over {MAX_WORD_SYMBOLS} symbols")
    transcription = " ".join(words)
    # Dictionaries leave out the stress of a single syllable, which a model would then swallow.
    has_stress = "ˈ" in transcription or "ˌ" in transcription
    return transcription if has_stress else _FULL_VOWEL.sub(r"ˈ\g<0>", transcription, count=1)


def for_language(transcription: str, language: str) -> str:
    """Replace the broad symbols of English dictionaries with those that models are trained on."""
    if language != "en":
        return transcription
    return _DRESS_VOWEL.sub("ɛ", transcription).replace("r", "ɹ")


def missing(transcription: str, symbols: str) -> str:
    """Return the transcription's letters that are not among a model's symbols."""
    return "".join(dict.fromkeys(x for x in transcription if x in _LETTERS and x not in symbols))


def without_bad_brackets(text: str, symbols: str) -> str:
    """Keep the transcribed words that a model can say, and make parentheses of other brackets."""

    def checked(found: re.Match[str]) -> str:
        word = unicode_form("NFD", found[1] or "")
        has_sounds = not set(word).isdisjoint(_LETTERS)
        is_valid = has_sounds and len(word) <= _MAX_CARRIED_SYMBOLS and set(word) <= set(SYMBOLS)
        is_sayable = is_valid and not missing(word, symbols)
        return f"⦃{word}⦄" if is_sayable else found[0].translate(WITHOUT_BRACKETS)

    return _BRACKETED.sub(checked, text)


def among(vocabulary: str) -> str:
    """Return the IPA symbols that a model's vocabulary has, for its card."""
    known = set(unicodedata.normalize("NFD", vocabulary))
    return "".join(each for each in SYMBOLS if each in known)


def possessive(transcription: str) -> str:
    """Add an English 's."""
    last = transcription[-1]
    return transcription + ("ɪz" if last in "szʃʒ" else "s" if last in "ptkfθ" else "z")


def as_espeak_writes(transcription: str) -> str:
    """Respell a transcribed word for a model that was trained on espeak's phonemes."""
    decomposed = unicode_form("NFD", transcription).replace("ɝ", "ɜː").replace("ːː", "ː")
    return _EARLY_STRESS.sub(r"\2\1", decomposed)


def stand_in(transcription: str) -> str:
    """Return a plain word to take its place, so that the word before gets its right weak form."""
    return "Ata" if transcription.lstrip("ˈˌ")[:1] in VOWELS else "Tata"
