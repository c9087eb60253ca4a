"""Tell whether a sentence mark ends its sentence, from as little of the sequel as will do.

The rules that put text into words already know "Dr. Oak" from "Elm Dr. Then". So in doubt, a mark
ends a sentence if the words are the same with a cut there as without one.
"""

import re
from functools import lru_cache

import sentencex

from mynah_cluster.text import english, international
from mynah_cluster.text.clean import is_speakable
from mynah_cluster.text.pieces import UNSPACED_STOPS
from mynah_cluster.text.wording import CONTEXT, Wording

_MOST_WORDS_AHEAD = 3
_WORD = re.compile(rf"[^ {UNSPACED_STOPS}]*+[ {UNSPACED_STOPS}]")
_CLOSES_AN_ASIDE = re.compile(r"""["'”’»)]|^\]""")
_ITEM_NUMBER = re.compile(r"^[*_(]*+\d{1,3}$|: [*_(]*+1$")
_INITIALS = re.compile(r"[^\W\d]|(?:[^\W\d]{1,2}\.)++[^\W\d]{1,2}")
_SAID_STOP = re.compile(r"""(?:([^\s"(]*)\.|[!?])["')]*$""")
# Trying a cut is dear, so a text earns its trials. Without one, a mark in doubt ends nothing.
_MOST_TRIALS = 16
_CHARACTERS_A_TRIAL = 100


class Stops:
    def __init__(self, wording: Wording) -> None:
        self.wording = wording
        self._language = wording.locale.language
        self._trials = float(_MOST_TRIALS)

    def earn(self, characters: int) -> None:
        self._trials = min(self._trials + characters / _CHARACTERS_A_TRIAL, _MOST_TRIALS)

    def ends_sentence(
        self, before: str, mark: str, closers: str, after: str, is_all: bool
    ) -> bool | None:
        """None until enough has come after the mark, unless that `is_all` there will be."""
        if mark == "." and _ITEM_NUMBER.search(before[-CONTEXT:]):
            return False
        entries = self.wording.pronunciations
        rest_of_entry = entries.words_to_come(before + mark) if entries else 0
        is_doubtful = bool(rest_of_entry) or (mark == "." and self._may_go_on(before))
        trails_off = mark.endswith(("..", "…"))
        if not (is_doubtful or trails_off or _CLOSES_AN_ASIDE.search(closers)):
            return True
        if (sequel := self._sequel(after, rest_of_entry, is_all)) is None:
            return None
        if next(filter(str.isalnum, sequel), "").islower():
            return False
        return not is_doubtful or self._ends_before(f"{before}{mark}{closers} ", sequel)

    def _may_go_on(self, before: str) -> bool:
        word = _last_word(before)
        if _INITIALS.fullmatch(word.lstrip("0123456789:-")) and not word[-2:-1].isdigit():
            return True
        if self._language != "en":
            is_ordinal = international.may_be_ordinal(word, self.wording.locale)
            return is_ordinal or self._is_listed(word)
        return english.ends_in_abbreviation(before.rstrip("*_`~")) or self._is_listed(word)

    def _sequel(self, after: str, at_least: int, is_all: bool) -> str | None:
        """The next word, and more while they settle nothing, as in "Mon. Jan. 5"."""
        end = 0
        for count in range(1, max(at_least, _MOST_WORDS_AHEAD) + 1):
            if not (word := _WORD.match(after, end)):
                return after if is_all or len(after) - end > CONTEXT else None
            end = word.end()
            if count >= at_least and is_speakable(word[0]) and not self._is_cut_short(word[0]):
                break
        return after[:end]

    def _is_cut_short(self, word: str) -> bool:
        stem = word.removesuffix(". ")
        return stem != word and (stem.isdigit() or self._may_go_on(stem))

    def _ends_before(self, sentence: str, sequel: str) -> bool:
        if self._trials < 1:
            return False
        self._trials -= 1
        stop = _SAID_STOP.search(self.wording.said_before_cut(sentence, sequel) or "")
        if not stop:
            return False
        word = stop[1] or ""
        if _INITIALS.fullmatch(word) and self._language != "en":
            return False
        is_short = _INITIALS.fullmatch(word) or self._is_listed(word)
        return not is_short or _library_cuts(self._language, word, sequel.lstrip("*_`["))

    def _is_listed(self, word: str) -> bool:
        """The library's English list ignores case, and so takes in "me", "OK" and "May"."""
        if self._language == "en" and (not word.istitle() or word in ("May", "Me", "No", "Ok")):
            return False
        return word.isalpha() and not _library_cuts(self._language, word, "Xyz")


def _last_word(text: str) -> str:
    return text.rpartition(" ")[2].lstrip("\"'“‘«([*_`~¿¡").rstrip("*_`~")


@lru_cache(maxsize=1024)
def _library_cuts(language: str, word: str, sequel: str) -> bool:
    start = f"Xyz {word}. "
    text = (start + sequel).encode(errors="replace").decode()  # it refuses lone surrogates
    return len(sentencex.segment(language, text)[0]) <= len(start)
