"""The `Rule` class, and the helpers with which a rule looks at the words around its match.

To keep matching linear, a pattern starts only at the start of a run of digits or letters, and its
repetitions are possessive.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Match = re.Match[str]
Say = TypeVar("Say")  # a language's speller

LETTERS = r"[^\W\d_]++"

_REACH = 48  # characters; no rule looks further to either side
_TOKEN = re.compile(rf"{LETTERS}'?|\d++|\S")
_NEXT_WORD = re.compile(rf" ({LETTERS})")
_ENDED = re.compile(r".*\D[.!?;] (?![\da-z]|$)")


@dataclass(frozen=True)
class Rule(Generic[Say]):
    """A pattern, and a function that gives the words for each match, or None to leave it."""

    pattern: re.Pattern[str]
    reading: Callable[[Match, Say], str | None]

    def apply(self, line: str, say: Say) -> str:
        def read(match: Match) -> str:
            if (words := self.reading(match, say)) is None:
                return match[0]
            # Digits and signs may touch a neighbouring word, but their spelling must not.
            left = before(match, 1).isalnum() and words[:1].isalnum()
            right = after(match, 1).isalnum() and words[-1:].isalnum()
            return f"{' ' * left}{words}{' ' * right}"

        return self.pattern.sub(read, line)


def rule(pattern: str) -> Callable[[Callable[[Match, Say], str | None]], Rule[Say]]:
    """Decorate a function to make it the `Rule` for a pattern."""
    return lambda reading: Rule(re.compile(pattern), reading)


def rewrite(pattern: str, template: str) -> Rule[Any]:
    """Make a `Rule` that substitutes a template, as `re.sub` does."""
    return Rule(re.compile(pattern), lambda match, _: match.expand(template))


def applied(rules: Iterable[Rule[Say]], line: str, say: Say) -> str:
    for each in rules:
        line = each.apply(line, say)
    return line


class Words:
    """A set of words that ignores case. An entry such as "*ung" is every word with that ending."""

    def __init__(self, listed: str = "") -> None:
        entries = listed.lower().split()
        self._whole = frozenset(each for each in entries if each[0] != "*")
        self._endings = tuple(each[1:] for each in entries if each[0] == "*")

    def __contains__(self, word: str) -> bool:
        word = word.lower()
        return word in self._whole or word.endswith(self._endings)

    def any_of(self, words: Iterable[str]) -> bool:
        return any(word in self for word in words)

    def closeness(self, word: str) -> int:
        """Return the length of the longest ending that matches, or more for the whole word."""
        word = word.lower()
        if word in self._whole:
            return _REACH
        return max((len(each) for each in self._endings if word.endswith(each)), default=0)


def any_of(*words: str) -> str:
    """Return a pattern that matches any of the words, longest first."""
    return f"(?:{'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})"


def before(match: Match, length: int = 24) -> str:
    return match.string[max(0, match.start() - length) : match.start()]


def after(match: Match, length: int = 24) -> str:
    return match.string[match.end() : match.end() + length]


def words_before(match: Match) -> list[str]:
    """Return the words, numbers and marks of the sentence so far, nearest first, and then ""."""
    text = before(match, _REACH)
    ended = _ENDED.match(text)
    return [*reversed(_TOKEN.findall(text, ended.end() if ended else 0)), ""]


def words_after(match: Match) -> list[str]:
    """Return the words, numbers and marks that follow, and then ""."""
    return [*_TOKEN.findall(after(match, _REACH)), ""]


def word_before(match: Match) -> str:
    """Return the word, number or mark just before, or else ""."""
    text = before(match).rstrip()
    tokens = _TOKEN.findall(text, text.rfind(" ") + 1)
    return tokens[-1] if tokens else ""


def word_after(match: Match) -> str:
    """Return the word after the next space, or "" if anything else follows."""
    word = _NEXT_WORD.match(after(match, _REACH))
    return word[1] if word else ""


def is_common_fraction(top: int, bottom: int) -> bool:
    is_proper = 0 < top < bottom and (bottom < 10 or bottom in (12, 16, 32, 64))
    return is_proper or (top == 1 and bottom in (10, 100, 1000))
