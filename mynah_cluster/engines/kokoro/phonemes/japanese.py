"""Phonemise Japanese: Open JTalk's words and kana, in IPA with no pitch accent."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mynah_cluster.engines import cjk, tables
from mynah_cluster.engines.kokoro.phonemes.languages import misaki_file
from mynah_cluster.engines.kokoro.phonemes.tokens import Token, read_in_runs

_WORDS = "words-ja.sqlite"
_MAX_MORPHEMES = 6  # in one word

_VOWELS = "aiɯeo"
_ROWS = {
    "": "アイウエオ",
    "k": "カキクケコ",
    "ɡ": "ガギグゲゴ",
    "s": "サシスセソ",
    "ʣ": "ザジズゼゾ",
    "t": "タチツテト",
    "d": "ダヂヅデド",
    "n": "ナニヌネノ",
    "h": "ハヒフヘホ",
    "b": "バビブベボ",
    "p": "パピプペポ",
    "m": "マミムメモ",
    "ɾ": "ラリルレロ",
}
_IRREGULAR = (
    "シɕi ジʥi チʨi ヂʥi ニɲi ヒçi スsɨ ズzɨ ツʦɨ ヅzɨ フɸɯ ヤja ユjɯ ヨjo ワβa ヰi ヱe ヲo ヴvɯ "
    "ヮβa ヵka ヶke ッʔ ーː ンɴ ァa ィi ゥɯ ェe ォo ャja ュjɯ ョjo "
    "イェje ウィβi ウェβe ウォβo トゥtɯ ドゥdɯ"
)
_KANA = {
    kana: consonant + ("ʲi" if consonant and vowel == "i" else vowel)
    for consonant, row in _ROWS.items()
    for kana, vowel in zip(row, _VOWELS, strict=True)
} | dict(re.findall(r"([ァ-ー]+)(\S+)", _IRREGULAR))
_GLIDES = {"ャ": "a", "ュ": "ɨ", "ョ": "o"}
_PALATAL = ("ʲ", "ɕ", "ʥ", "ʨ", "ɲ", "ç")
_MORA = re.compile("[ッーン]|[ァ-ヶ][ァィゥェォャュョ]?")
# Within a word, ン takes the place of the consonant after it.
_NASALS = {"m": "mpb", "ŋ": "kɡ", "ɲ": "ɲʨʥ", "n": "ntdɾz"}
_NASAL_BEFORE = {after: nasal for nasal, afters in _NASALS.items() for after in afters}
_NASAL = re.compile("ɴ(?=(.))")
_INSIDE_A_WORD = re.compile(" (?=[ʔː])|(?<=ʔ) ")


def write(folder: Path) -> None:
    """Write `misaki`'s list of words, which says which morphemes are joined with no space."""
    path = misaki_file("ja_words.txt")
    words = path.read_text("utf-8").split() if path else []
    tables.write(folder / _WORDS, dict.fromkeys(words, 1))


class Japanese:
    """Phonemises Japanese. It needs the `ja` extra."""

    def __init__(self, folder: Path) -> None:
        self._analyse = cjk.open_jtalk()
        self._listed = tables.Table(folder / _WORDS)

    def read(self, tokens: Sequence[Token]) -> list[str]:
        """Return each token's phonemes."""
        return read_in_runs(tokens, self._run)

    def _run(self, text: str) -> str:
        morphemes = self._analyse(text)
        words = self._words([each["string"] for each in morphemes])
        kana = ("".join(each["pron"] for each in morphemes[word]) for word in words)
        return _INSIDE_A_WORD.sub("", " ".join(filter(None, map(from_kana, kana))))

    def _words(self, morphemes: list[str]) -> Iterator[slice]:
        """Group morphemes into words, taking the longest listed word at each position."""
        start = 0
        while start < len(morphemes):
            ends = range(min(start + _MAX_MORPHEMES, len(morphemes)), start + 1, -1)
            listed = (end for end in ends if "".join(morphemes[start:end]) in self._listed)
            end = next(listed, start + 1)
            yield slice(start, end)
            start = end


def from_kana(katakana: str) -> str:
    """Convert one word's katakana to phonemes."""
    phonemes = "".join(map(_mora, _MORA.findall(katakana)))
    return _NASAL.sub(lambda match: _NASAL_BEFORE.get(match[1], "ɴ"), phonemes)


def _mora(kana: str) -> str:
    if kana in _KANA:
        return _KANA[kana]
    first, small = kana[0], kana[1]
    consonant = _KANA[first][:-1]
    if first in "クグ" and small not in _GLIDES:
        return f"{consonant}ᵝ{_KANA[small]}"
    if (small in _GLIDES or small == "ィ") and not consonant.endswith(_PALATAL):
        consonant += "ʲ" if consonant else "j"
    return consonant + _GLIDES.get(small, _KANA[small])
