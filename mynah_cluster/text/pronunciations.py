"""The operator's pronunciation list: replacements for words that a model says wrongly."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mynah_cluster.errors import ConfigError, quoted
from mynah_cluster.text.characters import standardized
from mynah_cluster.text.clean import is_speakable
from mynah_cluster.text.files import read_settings

# Thai, Lao, Burmese, Khmer, kana and Han have no spaces, so any character may begin a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# Accents, points and vowel signs belong to their word, though `\w` leaves them out.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff\u200c"
# "1,911" and "don't" are single tokens, so that entries for "911" and "don" leave them alone.
_TOKEN = re.compile(
    rf"(?:[^\W{_UNSPACED}]|[{_MARKS}]|(?<=\d)[.,:](?=\d))++(?:'(?:t|re|ve|ll|d|m)\b)?|.", re.DOTALL
)
_SENTENCE_MARK = re.compile(r"[.!?](?= |$)")
_COMMENT = re.compile(r"^#.*| #(?: .*|$)")


@dataclass
class _Node:
    """A node of a trie of case-folded tokens, so that lookups do not slow as the list grows."""

    children: dict[str, "_Node"] = field(default_factory=dict)
    spoken: dict[str, str] = field(default_factory=dict)  # by the entry as it is written


class Pronunciations:
    """A list of replacements, from written words to spoken ones.

    An entry in lower case matches any case. One with a capital matches only as written.
    """

    def __init__(self, entries: Mapping[str, str]) -> None:
        self._root = _Node()
        # For an entry with a sentence mark, such as "St. John": the words that follow "st.".
        self._lookahead: dict[str, int] = {}
        for written, spoken in entries.items():
            node, key = self._root, _one_line(written)
            for token in _TOKEN.findall(key):
                node = node.children.setdefault(token.casefold(), _Node())
            node.spoken[key] = _one_line(spoken)
            for mark in _SENTENCE_MARK.finditer(key):
                word, rest = _marked_word(key[: mark.end()]), len(key[mark.end() :].split())
                self._lookahead[word] = max(1, rest, self._lookahead.get(word, 0))

    def words_to_come(self, text: str) -> int:
        """Return how many more words are needed to tell if the text's last mark is in an entry."""
        return self._lookahead.get(_marked_word(text), 0) if self._lookahead else 0

    def apply(self, line: str) -> str:
        """Replace whole words and phrases, longest first, in one pass over standardized text."""
        if not self._root.children:
            return line
        tokens: list[str] = _TOKEN.findall(line)
        output: list[str] = []
        start = 0
        while start < len(tokens):
            end, spoken = self._longest_match(tokens, start) or (start + 1, tokens[start])
            output.append(spoken)
            start = end
        return "".join(output)

    def _longest_match(self, tokens: list[str], start: int) -> tuple[int, str] | None:
        node, found = self._root, None
        for end in range(start + 1, len(tokens) + 1):
            if (child := node.children.get(tokens[end - 1].casefold())) is None:
                break
            node, written = child, "".join(tokens[start:end])
            spoken = node.spoken.get(written, node.spoken.get(written.lower()))
            if spoken is not None:
                # An entry such as "&" or ".NET" may touch a neighbouring word.
                before = " " if start and _is_word(tokens[start - 1]) else ""
                after = " " if end < len(tokens) and _is_word(tokens[end]) else ""
                found = end, before + spoken + after
        return found


def read(path: Path) -> dict[str, str]:
    """Parse a file of `written = spoken` lines, reporting every bad one."""
    text = read_settings(path)
    entries: dict[str, str] = {}
    problems = []
    for number, raw in enumerate(re.split("\r\n?|\n", text), 1):
        if not (line := _COMMENT.sub("", _one_line(raw))):
            continue
        parts = line.partition(" = " if " = " in line else "=")
        written, spoken = parts[0].strip(), parts[2].strip()
        if not written or not is_speakable(spoken):
            problems.append(f"{path}, line {number}: {quoted(line)} is not `written = spoken`")
        elif (earlier := entries.setdefault(written, spoken)) != spoken:
            problems.append(
                f"{path}, line {number}: {quoted(written)} is already {quoted(earlier)}"
            )
    if problems:
        raise ConfigError(*problems)
    return entries


def _one_line(text: str) -> str:
    return " ".join(standardized(text).split())


def _marked_word(text: str) -> str:
    """Return the last word with the mark after it, case-folded."""
    return "".join(_TOKEN.findall(text.rpartition(" ")[2])[-2:]).casefold()


def _is_word(token: str) -> bool:
    return token.isalnum() and not re.match(f"[{_UNSPACED}]", token)
