"""Decide whether a punctuation mark ends its sentence, with as little lookahead as possible.

The verbalizer's rules already tell "Dr. Oak" from "Elm Dr. Then". So an ambiguous mark ends a
sentence if the spoken words are the same with a cut there as without one.
"""

import re
from functools import lru_cache

import sentencex

from mynah_cluster.text.clean import is_speakable
from mynah_cluster.text.languages import english, international
from mynah_cluster.text.pieces import UNSPACED_STOPS
from mynah_cluster.text.wording import CONTEXT, Verbalizer

_MAX_LOOKAHEAD_WORDS = 3
_WORD = re.compile(rf"[^ {UNSPACED_STOPS}]*+[ {UNSPACED_STOPS}]")
_CLOSES_AN_ASIDE = re.compile(r"""["'”’»)]|^\]""")
_ITEM_NUMBER = re.compile(r"^[*_(]*+\d{1,3}$|: [*_(]*+1$")
_INITIALS = re.compile(r"[^\W\d]|(?:[^\W\d]{1,2}\.)++[^\W\d]{1,2}")
_FINAL_STOP = re.compile(r"""(?:([^\s"(]*)\.|[!?])["')]*$""")
# Trying a cut is slow, so trials are rate-limited by a token bucket that the text's length refills.
# While it is empty, an ambiguous mark does not end a sentence.
_MAX_BUDGET = 16
_CHARACTERS_PER_TRIAL = 100


class BoundaryDetector:
    """Tells sentence ends from the full stops of abbreviations, initials and ordinals."""

    def __init__(self, verbalizer: Verbalizer) -> None:
        self.verbalizer = verbalizer
        self._language = verbalizer.locale.language
        self._budget = float(_MAX_BUDGET)

    def add_budget(self, characters: int) -> None:
        self._budget = min(self._budget + characters / _CHARACTERS_PER_TRIAL, _MAX_BUDGET)

    def ends_sentence(
        self, before: str, mark: str, closers: str, after: str, final: bool
    ) -> bool | None:
        """Whether the mark ends a sentence. None means that more text is needed, unless `final`."""
        if mark == "." and _ITEM_NUMBER.search(before[-CONTEXT:]):
            return False
        entries = self.verbalizer.pronunciations
        rest_of_entry = entries.words_to_come(before + mark) if entries else 0
        is_ambiguous = bool(rest_of_entry) or (mark == "." and self._may_be_abbreviation(before))
        is_ellipsis = mark.endswith(("..", "…"))
        if not (is_ambiguous or is_ellipsis or _CLOSES_AN_ASIDE.search(closers)):
            return True
        if (ahead := self._lookahead(after, rest_of_entry, final)) is None:
            return None
        if next(filter(str.isalnum, ahead), "").islower():
            return False
        return not is_ambiguous or self._try_cut(f"{before}{mark}{closers} ", ahead)

    def _may_be_abbreviation(self, before: str) -> bool:
        """Whether a full stop after this text may belong to its last word."""
        word = _last_word(before)
        if _INITIALS.fullmatch(word.lstrip("0123456789:-")) and not word[-2:-1].isdigit():
            return True
        if self._language != "en":
            tests = (international.may_be_ordinal, international.is_abbreviation)
            is_known = any(test(word, self.verbalizer.locale) for test in tests)
            return is_known or self._sentencex_knows(word)
        return english.ends_in_abbreviation(before.rstrip("*_`~")) or self._sentencex_knows(word)

    def _lookahead(self, after: str, at_least: int, final: bool) -> str | None:
        """Return the next word, and more while they are ambiguous too, as in "Mon. Jan. 5"."""
        end = 0
        for count in range(1, max(at_least, _MAX_LOOKAHEAD_WORDS) + 1):
            if not (word := _WORD.match(after, end)):
                return after if final or len(after) - end > CONTEXT else None
            end = word.end()
            if count >= at_least and is_speakable(word[0]) and not self._ends_ambiguously(word[0]):
                break
        return after[:end]

    def _ends_ambiguously(self, word: str) -> bool:
        stem = word.removesuffix(". ")
        return stem != word and (stem.isdigit() or self._may_be_abbreviation(stem))

    def _try_cut(self, sentence: str, ahead: str) -> bool:
        """Whether a cut before `ahead` leaves the same words, and a finished sentence."""
        if self._budget < 1:
            return False
        self._budget -= 1
        stop = _FINAL_STOP.search(self.verbalizer.said_before_cut(sentence, ahead) or "")
        if not stop:
            return False
        word = stop[1] or ""
        if _INITIALS.fullmatch(word) and self._language != "en":
            return False
        is_abbreviation = _INITIALS.fullmatch(word) or self._sentencex_knows(word)
        return not is_abbreviation or _sentencex_splits(self._language, word, ahead.lstrip("*_`["))

    def _sentencex_knows(self, word: str) -> bool:
        """Whether sentencex lists the word as an abbreviation."""
        # Its English list ignores case, and so would match "me", "OK" and "May".
        if self._language == "en" and (not word.istitle() or word in ("May", "Me", "No", "Ok")):
            return False
        return word.isalpha() and not _sentencex_splits(self._language, word, "Xyz")


def _last_word(text: str) -> str:
    return text.rpartition(" ")[2].lstrip("\"'“‘«([*_`~¿¡").rstrip("*_`~")


@lru_cache(maxsize=1024)
def _sentencex_splits(language: str, word: str, ahead: str) -> bool:
    start = f"Xyz {word}. "
    text = (start + ahead).encode(errors="replace").decode()  # it refuses lone surrogates
    return len(sentencex.segment(language, text)[0]) <= len(start)
