"""Phonemise text by its language's rules, and return the ids and each word's range in them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from mynah_cluster.engines import cache, cjk, espeak, espeak_input, tables
from mynah_cluster.engines.kokoro.phonemes import clauses, ipa, japanese, lexicon, mandarin
from mynah_cluster.engines.kokoro.phonemes.english import English
from mynah_cluster.engines.kokoro.phonemes.languages import EXTRAS, missing_extras, version
from mynah_cluster.engines.kokoro.phonemes.tokens import Token, tokenize
from mynah_cluster.text.markup.ipa import among
from mynah_cluster.text.numerals import Locale

log = logging.getLogger(__name__)

_BRITISH_REGIONS = frozenset({"GB", "UK", "IE", "AU", "NZ", "ZA", "IN"})
_PACKAGES = ("misaki", "piper-tts", *(name for names in EXTRAS.values() for name in names))


class Reader(Protocol):
    """One language's grapheme-to-phoneme rules."""

    def read(self, tokens: Sequence[Token]) -> list[str]:
        """Return each token's phonemes. Punctuation is returned as it is."""


@dataclass(frozen=True)
class Encoded:
    """A text as the model's input."""

    ids: list[int]  # without the zero at each end
    words: list[range]  # for each of `text.split()`, the places in `ids` at which it sounds


def write_tables(folder: Path) -> None:
    """Write the dictionaries that a `Phonemizer` opens."""
    lexicon.write(folder)
    missing = missing_extras()
    if "ja" not in missing:
        japanese.write(folder)
    if "zh" not in missing:
        mandarin.write(folder)


def identity() -> str:
    """Return a cache key that changes whenever the phonemes of some text could."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return cache.digest(*sources, cjk, espeak, espeak_input, tables, *map(version, _PACKAGES))


def ipa_symbols(vocabulary: Mapping[str, int]) -> tuple[tuple[str, str], ...]:
    """Return the languages in which a word may be given in IPA, each with its symbols."""
    symbols = among("".join(vocabulary) + "ɝ")
    return tuple((language, symbols) for language in ("en", *ipa.VOICES))


class Phonemizer:
    """Encodes text in any of Kokoro's languages, given the folder from `write_tables`."""

    def __init__(self, vocabulary: Mapping[str, int], folder: Path) -> None:
        self._vocabulary = vocabulary
        self._folder = folder
        self._american, self._british = English(folder, False), English(folder, True)
        self._readers: dict[str, Reader] = {name: clauses.Clauses(name) for name in ipa.VOICES}
        if self._american.lexicon.is_empty():
            log.warning(
                "Kokoro's English lexicon is absent, so espeak reads every word, less well: "
                "pip install misaki"
            )

    def encode(self, text: str, language: str) -> Encoded:
        """Encode any text. Raises ValueError for a language that is not served."""
        tokens = tokenize(text)
        vocabulary = self._vocabulary
        space = [vocabulary[" "]] if " " in vocabulary else []
        ids: list[int] = []
        sounding: dict[int, range] = {}
        for token, phonemes in zip(tokens, self._reader(language).read(tokens), strict=True):
            if token.transcription:
                base, region = Locale.parse(language)
                phonemes = ipa.given(token.transcription, base, region in _BRITISH_REGIONS)
            if not (found := [vocabulary[each] for each in phonemes if each in vocabulary]):
                continue
            if ids and token.spaced:
                ids += space
            if token.kind != "mark":
                start = sounding[token.word].start if token.word in sounding else len(ids)
                sounding[token.word] = range(start, len(ids) + len(found))
            ids += found
        words, end = [], 0
        for index in range(len(text.split())):
            words.append(sounding.get(index, range(end, end)))
            end = words[-1].stop
        return Encoded(ids, words)

    def _reader(self, language: str) -> Reader:
        base, region = Locale.parse(language)
        if base == "en":
            return self._british if region in _BRITISH_REGIONS else self._american
        if base not in self._readers:
            if base not in EXTRAS:
                raise ValueError(f"Kokoro does not speak {language!r}")
            if base in missing_extras():
                raise ValueError(f"{base} needs more packages: pip install 'mynah-cluster[{base}]'")
            # On first use, since their dictionaries would cost every worker memory.
            self._readers[base] = (
                japanese.Japanese(self._folder)
                if base == "ja"
                else mandarin.Mandarin(self._folder, self._american)
            )
        return self._readers[base]
