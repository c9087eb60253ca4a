"""The `Rule` class, and the patterns and helpers that rules share.

To keep matching linear, a pattern starts only at the start of a run of digits or letters, and its
repetitions are possessive.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from mynah_cluster.text.languages.english.words import Speller

Match = re.Match[str]
Reading = Callable[[Match, Speller], str | None]  # None leaves the match as it is

START = r"(?<!\w)(?<!\d[.,])"
END = r"(?![.,]?\d)"
# Commas group by thousands, or by India's lakhs.
NUMBER = (
    r"(?>(?:[1-9]\d{0,2}(?:,\d\d){0,3}(?:,\d{3}){1,8}(?!\d)|\d++)(?:\.\d++)?|(?<![.!?)])\.\d++)"
)
FRACTION = r"(?:\d{1,4}[ -])?\d{1,2}/(?:1000|\d{1,3})(?![\d/])"
WEEKDAY = r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"

_DENOMINATORS = frozenset([*range(2, 10), 12, 16, 32, 64])
_WEEKDAY_OR_TIME_ZONE = re.compile(rf" (?:{WEEKDAY}|Eastern|Central|Mountain|Pacific|[A-Z]{{2,}})")
_SENTENCE_START = re.compile(r"[\"')\]]*+(?:$| [\"'(]?[A-Z])")


@dataclass(frozen=True)
class Rule:
    """A pattern, and a function that gives the words for each match."""

    pattern: re.Pattern[str]
    reading: Reading

    def apply(self, line: str, say: Speller) -> str:
        def read(match: Match) -> str:
            if (words := self.reading(match, say)) is None:
                return match[0]
            # Digits and signs may touch a neighbouring word, but their spelling must not.
            left = before(match, 1).isalnum() and words[:1].isalnum()
            right = after(match, 1).isalnum() and words[-1:].isalnum()
            return f"{' ' * left}{words}{' ' * right}"

        return self.pattern.sub(read, line)


def rule(pattern: str) -> Callable[[Reading], Rule]:
    """Decorate a function to make it the `Rule` for a pattern."""
    return lambda reading: Rule(re.compile(pattern), reading)


def rewrite(pattern: str, template: str) -> Rule:
    """Make a `Rule` that substitutes a template, as `re.sub` does."""
    return Rule(re.compile(pattern), lambda match, _: match.expand(template))


def any_of(*words: str) -> str:
    """Return a pattern that matches any of the words, longest first."""
    return f"(?:{'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})"


def before(match: Match, length: int = 24) -> str:
    return match.string[max(0, match.start() - length) : match.start()]


def after(match: Match, length: int = 24) -> str:
    return match.string[match.end() : match.end() + length]


def full_stop(match: Match) -> str:
    """Return "." if an abbreviation's full stop also ends the sentence, and else ""."""
    following = after(match)
    ends = _SENTENCE_START.match(following) and not _WEEKDAY_OR_TIME_ZONE.match(following)
    return "." if match[0].endswith(".") and ends else ""


def is_common_fraction(top: int, bottom: int) -> bool:
    return (0 < top < bottom and bottom in _DENOMINATORS) or (
        top == 1 and bottom in (10, 100, 1000)
    )


def is_attributive(match: Match) -> bool:
    """Whether an amount describes a noun, and so is singular: "a five dollar bill"."""
    article = re.search(r"\b[Aa]n? $", before(match, 4))
    return bool(article and re.match(r" [a-z]", after(match)))
