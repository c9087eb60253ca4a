"""Tell telephone numbers and codes from amounts, by their shape and the words around them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import dropwhile, takewhile

from mynah_cluster.text.languages.rules import Match, Words, words_after, words_before

DIGIT_GROUPS = (
    r"(?<![\w$€£¥+])(?<![\d$€£][ .,:'/-])(?=[\d(+][\d ()./-]{3})[(+]?+\d++"
    r"(?:(?:\)? ?[/-] ?|\) ?| \(?|\.)\d++(?![,:]\d))*+(?![\w°]|[,:]\d| ?[%€$£])"
)
# A UUID, a hash, a serial number or an IBAN.
SERIAL = (
    r"(?<!\w)(?:(?i:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})|[\da-f]{7,}+|[\dA-Z]{8,}+"
    r"|[A-Z]{2}\d\d [\dA-Z]{4}(?: \d{4}){2,6}(?: \d{1,3})?)(?!\w)"
)
MIN_CODE_DIGITS = 4

_TELEPHONE_DIGITS = range(7, 16)
_YEARS = re.compile(r"(?:1[1-9]|20)\d\d ?[-/] ?(?:1[1-9]|20)\d\d")
_ROUND = re.compile(r".*000|[1-9]\d*0 ?- ?[1-9]\d*00")
_DECIMAL_OR_MILLIONS = re.compile(r"\d+\.\d+|[1-9]\d?(?:[ .]\d{3})+")
_MARKS = Words(": # - = ( \" '")


@dataclass(frozen=True)
class IdentifierCues:
    """One language's words that announce a telephone number or a code."""

    telephone: Words = field(default_factory=Words)  # anywhere just before: "call"
    code: Words = field(default_factory=Words)  # "PIN"
    holder: Words = field(default_factory=Words)  # has a number, but also amounts: "account"
    number: Words = field(default_factory=Words)
    link: Words = field(default_factory=Words)  # between a cue and its digits: "is"
    ending: Words = field(default_factory=Words)  # as in "the card ending in"

    def is_telephone(self, match: Match) -> bool:
        """Whether a cue makes a match of `DIGIT_GROUPS` a telephone number."""
        digits = sum(map(str.isdigit, match[0]))
        is_amount = any(each.fullmatch(match[0]) for each in (_YEARS, _ROUND, _DECIMAL_OR_MILLIONS))
        if digits not in _TELEPHONE_DIGITS or is_amount:
            return False
        earlier, later = words_before(match), words_after(match)
        if self.telephone.any_of(earlier) or next(dropwhile(self._is_link, earlier)) in self.number:
            return True
        return later[0] in self.link and (self.telephone.any_of(later) or self.number.any_of(later))

    def is_code(self, match: Match) -> bool:
        """Whether a cue makes a match of `DIGIT_GROUPS` a code."""
        digits = sum(map(str.isdigit, match[0]))
        if digits < MIN_CODE_DIGITS or re.search("[./]", match[0]) or _YEARS.fullmatch(match[0]):
            return False
        earlier, later = words_before(match), words_after(match)
        cue = next(each for each in earlier if not (self._is_link(each) or each in self.number))
        between = earlier[: earlier.index(cue)]
        is_numbered = self.number.any_of(earlier) or "#" in between
        if cue in self.code or (self.ending.any_of(earlier[:3]) and self._has_holder(earlier[:6])):
            return True
        if match[0].endswith("00") and not (cue in self.holder and self.number.any_of(between)):
            return False
        if cue in self.holder:
            return is_numbered or (digits > MIN_CODE_DIGITS and not between)
        phrase = list(takewhile(lambda each: not each.isdecimal(), earlier))  # a cue serves once
        if self.code.any_of(phrase) or (is_numbered and self.holder.any_of(phrase)):
            return bool(between)
        return later[0] in self.link and self.code.any_of(later[:8])

    def _is_link(self, word: str) -> bool:
        return word in self.link or word in _MARKS

    def _has_holder(self, words: list[str]) -> bool:
        return any(each.any_of(words) for each in (self.holder, self.number, self.telephone))


def serial(text: str, digits: Callable[[str], str]) -> str | None:
    """Spell a match of `SERIAL` by characters, if it alternates between letters and digits."""
    if len(re.findall(r"\d+|\D+", text)) < 3:
        return None
    groups = re.split("[ -]", text.upper())
    return ", ".join(" ".join(digits(c) if c.isdecimal() else c for c in each) for each in groups)
