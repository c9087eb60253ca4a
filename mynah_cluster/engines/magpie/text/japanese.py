"""The Japanese tokenizer: Open JTalk's katakana, with a low or high pitch before each mora."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from mynah_cluster.engines import cjk
from mynah_cluster.engines.magpie.text.extras import JAPANESE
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
from mynah_cluster.engines.magpie.text.tables import TableStore
from mynah_cluster.text.clean import unicode_form

Word = Mapping[str, Any]  # as Open JTalk describes it

_LOW, _HIGH = "0", "1"
_KATAKANA = [kana for kana in map(chr, range(ord("ァ"), ord("ヶ") + 1)) if kana not in "ヰヱ"]
_PUNCTUATION = sorted(
    [
        *PUNCTUATION,
        *"«»‹›【】…‥「」『』〜。、ー〃〔〕｟｠〈〉《》〖〗〘〙〚〛•◦﹅﹆※＊〽〓〒！？・",
        "・・・",
    ]
)
_MORA = re.compile("[ア-ンヴ][ャュョァィゥェォヮ]?|[ァヵヶー]")
_SYMBOL, _FILLER, _ALPHABET = ("記号", "補助記号"), "フィラー", "アルファベット"
_WARM_UP = "何人の方が来ますか。"  # makes Open JTalk load its second dictionary


class _G2p(Struct, frozen=True):
    """The `g2p` section of the tokenizer's config."""

    ascii_letter_case: Case = "lower"
    phoneme_dict: None = None  # only NeMo's other Japanese front end has one


class Japanese(
    TokenizerSpec, frozen=True, kw_only=True, tag=nemo_class("JapanesePhonemeTokenizer")
):
    """NeMo's JapanesePhonemeTokenizer. It needs the `ja` extra."""

    extra = JAPANESE

    g2p: _G2p

    def compile(self, read: ReadFile, store: TableStore) -> list[str]:
        sounds, letters = [_LOW, _HIGH, *_KATAKANA, "ー"], ascii_letters(self.g2p.ascii_letter_case)
        return [SPACE, *sounds, *letters, *self.marks(_PUNCTUATION), *RESERVED]

    def transcriber(self, store: TableStore) -> Transcribe:
        analyse = cjk.open_jtalk()
        analyse(_WARM_UP)
        case = self.g2p.ascii_letter_case
        return lambda text: symbols(analyse(cased(text.lower(), case)), ascii_letters(case))


def symbols(words: Sequence[Word], letters: str) -> Iterator[str]:
    phrase: list[Word] = []  # the words that share one accent
    for index, word in enumerate(words):
        written = unicode_form("NFKC", word["string"])
        is_spelt = word["pos"] == _FILLER and written and set(written) <= set(letters)
        if is_spelt or (word["pos"] in _SYMBOL and word["pos_group1"] != _ALPHABET):
            yield from _accented(phrase)
            yield from written if is_spelt else [written if written in _PUNCTUATION else SPACE]
            phrase = []
        elif word["pron"] and word["mora_size"]:
            phrase.append(word)
            if not any(map(_is_chained, words[index + 1 : index + 2])):
                yield from _accented(phrase)
                phrase = []
        elif written.strip():
            yield SPACE
    yield from _accented(phrase)


def _is_chained(word: Word) -> bool:
    return bool(word["chain_flag"] == 1)


def _accented(phrase: Sequence[Word]) -> Iterator[str]:
    """Yield each mora after its pitch, which rises after the first and falls after the accent."""
    if not phrase:
        return
    accent = next((word for word in phrase if not _is_chained(word)), phrase[0])["acc"]
    moras = (mora for word in phrase for mora in _MORA.findall(word["pron"]))
    for place, mora in enumerate(moras, 1):
        is_high = accent == 1 if place == 1 else accent == 0 or place <= accent
        yield from (_HIGH if is_high else _LOW, *mora)
