"""The IPA tokenizer, for English, Spanish, German, Portuguese and Hindi.

A word in the dictionary becomes its phonemes, and any other word its letters.
"""

import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from mynah_cluster.engines.magpie.text.recipe import (
    PUNCTUATION,
    RESERVED,
    SPACE,
    Case,
    ReadFile,
    TokenizerSpec,
    Transcribe,
    cased,
    composed,
    nemo_class,
)
from mynah_cluster.engines.magpie.text.tables import Table, TableStore
from mynah_cluster.errors import quoted
from mynah_cluster.text.clean import unicode_form

_Locale = Literal["en-US", "es-ES", "de-DE", "pt-BR", "hi-IN"]
_OWN_PUNCTUATION: dict[_Locale | None, str] = {
    "es-ES": "«»‹›¿¡",
    "de-DE": "«»‹›„“‚‘‒–—",
    "pt-BR": "«»‹›“”‘’–—…",
    "hi-IN": "।॥",
}
# What NeMo takes for a letter: Latin-1, six Indic scripts without the dandas, and Hangul.
_LETTERS = (
    "A-Za-zÀ-ÖØ-öø-ÿ"
    "\u0900-\u0963\u0966-\u09ff\u0a80-\u0aff\u0b80-\u0cff"
    "\u1100-\u11ff\u3130-\u318f\uac00-\ud7a3"
)
_LETTER_OR_DIGIT = re.compile(rf"[{_LETTERS}\d]")
_ENTRY = re.compile(f"[{_LETTERS}']")  # any other line of a dictionary is skipped
_VARIANT_NUMBER = re.compile(r"\([0-9]+\)")
_WITHOUT_STRESS = str.maketrans("", "", "ˈˌ")
_STRAIGHT_QUOTES = str.maketrans("’“”", '\'""')
_AMBIGUOUS = ""  # marks a word that is listed, but must be given as letters


def _runs(letters: str) -> re.Pattern[str]:
    """Compile a pattern that matches a word, symbols between bars, or the text between those."""
    return re.compile(rf"([{letters}](?:[{letters}'-]*[{letters}])?)|\|([^|]*)\||([^{letters}|]+)")


_ENGLISH_RUNS, _OTHER_RUNS = _runs("A-Za-z"), _runs(_LETTERS)


class _G2p(Struct, frozen=True):
    """The `g2p` section of the tokenizer's config."""

    phoneme_dict: str | list[str]
    locale: _Locale | None = "en-US"
    heteronyms: str | None = None
    ignore_ambiguous_words: bool = True
    use_chars: bool = False
    use_stresses: bool | None = True
    phoneme_probability: float | None = None  # below 1 for training only, but it implies use_chars
    grapheme_case: Case = "upper"
    grapheme_prefix: str = ""
    apply_to_oov_word: None = None

    @property
    def dictionaries(self) -> list[str]:
        return [self.phoneme_dict] if isinstance(self.phoneme_dict, str) else self.phoneme_dict

    def spelt(self, letters: Iterable[str]) -> list[str]:
        return [self.grapheme_prefix + letter for letter in letters]


class Ipa(TokenizerSpec, frozen=True, kw_only=True, tag=nemo_class("IPATokenizer")):
    """NeMo's IPATokenizer."""

    g2p: _G2p
    locale: _Locale | None = "en-US"
    locale_specific_punct: bool = True
    apostrophe: bool = False
    fixed_vocab: None = None

    def files(self) -> list[str]:
        return [*self.g2p.dictionaries, *filter(None, [self.g2p.heteronyms])]

    def compile(self, read: ReadFile, store: TableStore) -> list[str]:
        g2p = self.g2p
        sounds, symbols = _lexicon(_entries(map(read, g2p.dictionaries)), g2p)
        heteronyms = _lines(read(g2p.heteronyms) if g2p.heteronyms else "")
        store.put("sounds", sounds)
        store.put("heteronyms", {cased(word, g2p.grapheme_case): 1 for word in heteronyms})

        own = _OWN_PUNCTUATION.get(self.locale, "") if self.locale_specific_punct else ""
        return [*sorted(symbols.union(self.marks(PUNCTUATION + own))), SPACE, *RESERVED]

    def transcriber(self, store: TableStore) -> Transcribe:
        words = _Words(self.g2p, store.table("sounds"), store.table("heteronyms"))
        prepared = _without_accents if self.locale == "en-US" else composed
        return lambda text: words.transcribe(prepared(text))

    def spaced(self, symbols: list[str]) -> list[str]:
        """Trim and pad the ends. Unlike NeMo's other tokenizers, this one keeps runs of spaces."""
        return self.with_ends(symbols)


def _lines(text: str) -> Iterator[str]:
    return (line.rstrip() for line in io.StringIO(text, newline=None))


def _entries(dictionaries: Iterable[str]) -> dict[str, list[str]]:
    """Parse dictionaries into each word's pronunciations. Every character is one symbol."""
    entries = defaultdict(list)
    for dictionary in dictionaries:
        for line in filter(_ENTRY.match, _lines(unicodedata.normalize("NFC", dictionary))):
            word, *sounds = line.split()
            if not sounds:
                raise ValueError(f"its dictionary has no pronunciation for {quoted(word)}")
            entries[_VARIANT_NUMBER.sub("", word)].append("".join(sounds))
    return entries


def _lexicon(entries: dict[str, list[str]], g2p: _G2p) -> tuple[dict[str, str], set[str]]:
    """Choose one pronunciation for each word, and collect the symbols of all of them."""
    lexicon: dict[str, str] = {}
    characters: set[str] = set()
    symbols: set[str] = set()
    for listed, variants in entries.items():
        word = cased(listed, g2p.grapheme_case)
        if not g2p.use_stresses:
            variants = [each.translate(_WITHOUT_STRESS) for each in variants]
        characters.update(word)
        symbols.update(*variants)
        is_ambiguous = g2p.ignore_ambiguous_words and len(variants) > 1
        lexicon[word] = _AMBIGUOUS if is_ambiguous else variants[0]
        if g2p.grapheme_case == "mixed":
            lexicon[word.upper()] = lexicon[word]
    if g2p.use_chars or g2p.phoneme_probability is not None:
        symbols.update(g2p.spelt(filter(_LETTER_OR_DIGIT.match, characters)))
    return lexicon, symbols


def _without_accents(text: str) -> str:
    decomposed = unicode_form("NFD", text.translate(_STRAIGHT_QUOTES))
    bare = "".join(each for each in decomposed if unicodedata.category(each) != "Mn")
    return unicode_form("NFC", bare)


@dataclass(frozen=True)
class _Words:
    """Converts words to symbols, by dictionary look-up with a fallback to letters."""

    g2p: _G2p
    sounds: Table
    heteronyms: Table

    def transcribe(self, text: str) -> Iterator[str]:
        is_english = self.g2p.locale == "en-US"
        for word, given, between in (_ENGLISH_RUNS if is_english else _OTHER_RUNS).findall(text):
            if run := (word.lower() if is_english else word) or between:
                yield from self._run(cased(run, self.g2p.grapheme_case))
            else:
                yield from self.g2p.spelt(given.split(" "))

    def _run(self, run: str) -> list[str]:
        if known := self._known(run):
            return known
        parts = (
            self._known(part) or self.g2p.spelt(self._headword(part)) for part in run.split("-")
        )
        return [symbol for part in parts for symbol in ("-", *part)][1:]

    def _known(self, word: str) -> list[str]:
        """Return a word's symbols, or an empty list if it is not in the dictionaries."""
        if not _LETTER_OR_DIGIT.search(word):
            return list(word)
        if word in self.heteronyms:
            return self.g2p.spelt(word)  # the model has the context to tell which is meant
        sounds = self.sounds.get(self._headword(word))
        if sounds is None and self.g2p.locale == "en-US":
            sounds = self._with_s(word)
        return list(sounds or "")

    def _headword(self, word: str) -> str:
        """Return the dictionary key for a word. An entry in capitals matches any other case."""
        return word.upper() if word not in self.sounds and word.upper() in self.sounds else word

    def _with_s(self, word: str) -> str | None:
        """Derive an English possessive or plural from its stem. Only a t devoices the ending."""
        for suffix in ("'s", "s"):
            stem = word[: -len(suffix)]
            if word.lower().endswith(suffix) and (sounds := self.sounds.get(self._headword(stem))):
                endings = {"t": "s", "s": "ɪz" if suffix == "'s" else "z"}
                return f"{sounds}{endings.get(stem[-1].lower(), 'z')}"
        return None
