"""The Mandarin tokenizer: words by jieba, syllables by pypinyin, phonemes from the archive."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from msgspec import Struct

from mynah_cluster.engines import cjk
from mynah_cluster.engines.magpie.text.extras import CHINESE
from mynah_cluster.engines.magpie.text.recipe import (
    PUNCTUATION,
    RESERVED,
    SPACE,
    Case,
    ReadFile,
    TokenizerSpec,
    Transcribe,
    ascii_letters,
    cased,
    nemo_class,
)
from mynah_cluster.engines.magpie.text.tables import Table, TableStore
from mynah_cluster.errors import quoted

_PUNCTUATION = "，。？！；：、‘’“”（）【】「」《》" + PUNCTUATION
_TONES = "12345"


class _G2p(Struct, frozen=True):
    """The `g2p` section of the tokenizer's config."""

    phoneme_dict: str
    word_segmenter: Literal["jieba"]
    phoneme_prefix: str | None = "#"
    phoneme_case: Case = "upper"
    tone_prefix: str | None = "#"
    ascii_letter_prefix: str | None = ""
    ascii_letter_case: Case = "lower"

    def tones(self) -> dict[str, str]:
        return _prefixed(self.tone_prefix, _TONES)

    def letters(self) -> dict[str, str]:
        return _prefixed(self.ascii_letter_prefix, ascii_letters(self.ascii_letter_case))


class Chinese(TokenizerSpec, frozen=True, kw_only=True, tag=nemo_class("ChinesePhonemesTokenizer")):
    """NeMo's ChinesePhonemesTokenizer. It needs the `zh` extra."""

    extra = CHINESE

    g2p: _G2p

    def files(self) -> list[str]:
        return [self.g2p.phoneme_dict]

    def compile(self, read: ReadFile, store: TableStore) -> list[str]:
        g2p = self.g2p
        syllables = dict(_syllables(read(g2p.phoneme_dict), g2p))
        store.put("syllables", syllables)
        if CHINESE.versions():
            store.put("words", cjk.jieba_word_counts())
        sounds = sorted({sound for each in syllables.values() for sound in each.split()})
        others = [*g2p.tones().values(), *g2p.letters().values(), *self.marks(_PUNCTUATION)]
        return [SPACE, *sounds, *others, *RESERVED]

    def transcriber(self, store: TableStore) -> Transcribe:
        in_pinyin, syllables = _romanizer(store.table("words")), store.table("syllables")
        tones, letters = self.g2p.tones(), self.g2p.letters()

        def transcribe(text: str) -> Iterator[str]:
            for item in in_pinyin(cased(text, self.g2p.ascii_letter_case)):
                if item[-1] not in tones:
                    yield letters.get(item[-1], item)
                elif sounds := syllables.get(item[:-1]):
                    yield from (*sounds.split(), tones[item[-1]])

        return transcribe


def _prefixed(prefix: str | None, symbols: Iterable[str]) -> dict[str, str]:
    return {symbol: (prefix or "") + symbol for symbol in symbols}


def _syllables(dictionary: str, g2p: _G2p) -> Iterator[tuple[str, str]]:
    for line in io.StringIO(dictionary, newline=None):
        if line.strip() and not line.startswith(";;;"):
            syllable, *columns = line.split("\t")
            if not columns:
                raise ValueError(f"its dictionary has no pronunciation for {quoted(line.strip())}")
            sounds = cased(columns[0], g2p.phoneme_case).split()
            yield syllable.lower(), " ".join((g2p.phoneme_prefix or "") + each for each in sounds)


def _romanizer(counts: Table) -> Callable[[str], Iterator[str]]:
    """Return a function that yields pinyin ("zhong1") for Chinese characters, and others as is."""
    from pypinyin import Style, lazy_pinyin
    from pypinyin_dict.pinyin_data import cc_cedict

    cc_cedict.load()
    segmenter = cjk.jieba_segmenter(counts)
    one_by_one: Any = list  # pypinyin's types do not say that it takes a list from this

    def in_pinyin(text: str) -> Iterator[str]:
        for word in segmenter.cut(text):
            yield from lazy_pinyin(
                word, Style.TONE3, errors=one_by_one, neutral_tone_with_five=True
            )

    return in_pinyin
