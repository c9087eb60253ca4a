"""Phonemise Mandarin: words by jieba, syllables by pypinyin, and an arrow for each tone.

This is the front end of version 1.0, which leaves tone sandhi to the model.
"""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mynah_cluster.engines import cjk, tables
from mynah_cluster.engines.kokoro.phonemes.english import English
from mynah_cluster.engines.kokoro.phonemes.tokens import Token, read_in_runs, tokenize
from mynah_cluster.text.numerals import Locale, spelled

_COUNTS = "words-zh.sqlite"


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in text.split())


_INITIALS = _pairs(
    "b=p p=pʰ m=m f=f d=t t=tʰ n=n l=l g=k k=kʰ h=x j=ʨ q=ʨʰ x=ɕ zh=ꭧ ch=ꭧʰ sh=ʂ r=ɻ z=ʦ c=ʦʰ s=s"
)
# In pinyin's full spellings, with "v" for "ü". The tone goes before a final "n" or "ŋ".
_FINALS = _pairs(
    "a=a ai=ai an=an ang=aŋ ao=au e=ɤ ei=ei en=ən eng=əŋ er=ɚ o=wo ou=ou ong=ʊŋ "
    "i=i ia=ja ian=jɛn iang=jaŋ iao=jau ie=je in=in ing=iŋ io=jɔ iong=jʊŋ iou=jou "
    "u=u ua=wa uai=wai uan=wan uang=waŋ uei=wei uen=wən ueng=wəŋ uo=wo v=y ve=ɥe van=ɥɛn vn=yn"
)
_INTERJECTIONS = _pairs("o=ɔ ê=ɛ m=m n=n ng=ŋ hm=hm hng=hŋ")
_SHORT_FINALS = _pairs("iu=iou ui=uei un=uen")
_TONES = {"1": "→", "2": "↗", "3": "↓", "4": "↘"}
_SYLLABLE = re.compile(r"([zcs]h|[bpmfdtnlgkhjqxrzcs]|)([a-zê]*)([1-5])")
_NUCLEUS_AND_CODA = re.compile("(.+?)([nŋ]?)")

_HAN = re.compile("([\u3007\u3400-\u9fff\U00020000-\U0003ffff]+)")
_NUMBER = re.compile(r"([0-9]+(?:,[0-9]{3})*)(?:\.([0-9]+))?(%)?(?=(年)?)")
_DIGITS = str.maketrans("0123456789", "零一二三四五六七八九")


def write(folder: Path) -> None:
    """Write jieba's word counts, which it would otherwise build in every process."""
    tables.write(folder / _COUNTS, cjk.jieba_word_counts())


class Mandarin:
    """Phonemises Mandarin, and words in Latin letters as English. It needs the `zh` extra."""

    def __init__(self, folder: Path, english: English) -> None:
        from pypinyin import Style, lazy_pinyin

        self._segmenter = cjk.jieba_segmenter(tables.Table(folder / _COUNTS))
        self._pinyin = partial(lazy_pinyin, style=Style.TONE3, neutral_tone_with_five=True)
        self._english = english

    def read(self, tokens: Sequence[Token]) -> list[str]:
        """Return each token's phonemes."""
        return read_in_runs(tokens, self._run)

    def _run(self, text: str) -> str:
        words: list[str] = []
        for part in _HAN.split(_NUMBER.sub(_in_characters, text)):
            if _HAN.match(part):
                for word in self._segmenter.cut(part):
                    words.append("".join(map(from_pinyin, self._pinyin(word))))
            else:
                words += self._english.read(tokenize(part))
        return " ".join(filter(None, words))


def from_pinyin(syllable: str) -> str:
    """Convert a syllable such as "zhong1" to phonemes. Anything else gives an empty string."""
    if not (match := _SYLLABLE.fullmatch(syllable)):
        return ""
    initial, final, tone = match[1], match[2], _TONES.get(match[3], "")
    if initial + final in _INTERJECTIONS:
        return _INTERJECTIONS[initial + final] + tone
    if final == "i" and initial in ("zh", "ch", "sh", "r", "z", "c", "s"):
        return f"{_INITIALS[initial]}ɨ{tone}"
    if not (sounds := _NUCLEUS_AND_CODA.fullmatch(_FINALS.get(_in_full(initial, final), ""))):
        return ""
    return _INITIALS.get(initial, "") + sounds[1] + tone + sounds[2]


def _in_full(initial: str, final: str) -> str:
    """Undo pinyin's spelling rules for "y", "w" and "ü", and its short finals."""
    if final.startswith("y"):
        return re.sub("^yi?", "i", re.sub("^yu", "v", final))
    if final.startswith("w"):
        return re.sub("^wu?", "u", final)
    if initial in ("j", "q", "x") and final.startswith("u"):
        return f"v{final[1:]}"
    return _SHORT_FINALS.get(final, final)


def _in_characters(match: re.Match[str]) -> str:
    digits = match[1].replace(",", "")
    is_quantity = len(digits) < 13 and digits[0] != "0" and not (match[4] and len(digits) == 4)
    whole = spelled(int(digits), Locale("zh", "")) if is_quantity else None
    number = (whole or digits) + (f"点{match[2]}" if match[2] else "")
    return ("百分之" if match[3] else "") + number.translate(_DIGITS)
