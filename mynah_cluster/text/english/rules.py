"""What a rule is, and the pieces of pattern that rules share.

To keep the time linear, a pattern begins only where a run of digits or letters begins, and never
gives back what a repetition has taken.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from mynah_cluster.text.english.words import Speller

Match = re.Match[str]
Reading = Callable[[Match, Speller], str | None]  # None leaves the match as it is

START = r"(?<!\w)(?<!\d[.,])"
END = r"(?![.,]?\d)"
# Commas group by thousands, or by India's lakhs.
NUMBER = (
    r"(?>(?:[1-9]\d{0,2}(?:,\d\d){0,3}(?:,\d{3}){1,8}(?!\d)|\d++)(?:\.\d++)?|(?<![.!?)])\.\d++)"
)
FRACTION = r"(?:\d{1,4}[ -])?\d{1,2}/(?:1000|\d{1,3})(?![\d/])"

_DENOMINATORS = frozenset([*range(2, 10), 12, 16, 32, 64])
_CONTINUATION = re.compile(
    r" (?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|Eastern|Central|Mountain|Pacific|[A-Z]{2,})"
)
_SENTENCE_START = re.compile(r"[\"')\]]*+(?:$| [\"'(]?[A-Z])")


@dataclass(frozen=True)
class Rule:
    pattern: re.Pattern[str]
    reading: Reading

    def apply(self, line: str, say: Speller) -> str:
        def read(match: Match) -> str:
            if (words := self.reading(match, say)) is None:
                return match[0]
            # Words must not run into their neighbours, as digits and signs may.
            left = before(match, 1).isalnum() and words[:1].isalnum()
            right = after(match, 1).isalnum() and words[-1:].isalnum()
            return f"{' ' * left}{words}{' ' * right}"

        return self.pattern.sub(read, line)


def rule(pattern: str) -> Callable[[Reading], Rule]:
    return lambda reading: Rule(re.compile(pattern), reading)


def rewrite(pattern: str, template: str) -> Rule:
    return Rule(re.compile(pattern), lambda match, _: match.expand(template))


def any_of(*words: str) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})"


def before(match: Match, length: int = 24) -> str:
    return match.string[max(0, match.start() - length) : match.start()]


def after(match: Match, length: int = 24) -> str:
    return match.string[match.end() : match.end() + length]


def full_stop(match: Match) -> str:
    """The full stop of an abbreviation, if it also ends the sentence."""
    following = after(match)
    ends = _SENTENCE_START.match(following) and not _CONTINUATION.match(following)
    return "." if match[0].endswith(".") and ends else ""


def is_common_fraction(top: int, bottom: int) -> bool:
    return (0 < top < bottom and bottom in _DENOMINATORS) or (
        top == 1 and bottom in (10, 100, 1000)
    )


def is_attributive(match: Match) -> bool:
    """Whether an amount describes a noun, and so is singular: "a five dollar bill"."""
    article = re.search(r"\b[Aa]n? $", before(match, 4))
    return bool(article and re.match(r" [a-z]", after(match)))
