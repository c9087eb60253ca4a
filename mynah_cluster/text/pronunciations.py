"""Pronunciation lists, an operator's or a request's, for words that a model says wrongly."""

import logging
import re
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from mynah_cluster.errors import ConfigError, RequestError, quoted
from mynah_cluster.text.characters import standardized
from mynah_cluster.text.clean import is_speakable
from mynah_cluster.text.files import read_settings
from mynah_cluster.text.markup import ipa, placeholders
from mynah_cluster.text.markup.styles import VoiceTraits
from mynah_cluster.text.numerals import Locale

# The limits on a request's own list, in entries and in characters.
MAX_ENTRIES, MAX_WRITTEN, MAX_SPOKEN, MAX_CHARACTERS = 500, 64, 200, 20_000
# Its entries may add this many characters, and twice the text's length. A key is charged by that.
_FREE_GROWTH, _GROWTH = 10_000, 2

# Thai, Lao, Burmese, Khmer, kana and Han have no spaces, so any character may begin a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# Accents, points and vowel signs belong to their word, though `\w` leaves them out.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff\u200c"
# "1,911" and "don't" are single tokens, so that entries for "911" and "don" leave them alone.
_TOKEN = re.compile(
    rf"(?:[^\W{_UNSPACED}]|[{_MARKS}]|(?<=\d)[.,:](?=\d))++(?:'(?:t|re|ve|ll|d|m)\b)?|.", re.DOTALL
)
_INNER_MARK = re.compile(r"\b(?=(\w++[.!?]\w+))")
_SENTENCE_MARK = re.compile(r"[.!?](?= |$)")
_COMMENT = re.compile(r"^#.*| #(?: .*|$)")
_BETWEEN_SLASHES = re.compile(r"/(?P<ipa>[^/]++)/(?: (?P<respelling>[^/]++))?")
_ONLY_IN_IPA = re.compile("[ˈˌːɐɑɒɔəɚɛɜɝɡɪɹɾʁʃʊʌʒ]")

log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    """How a word is said: by a transcription in IPA, by other words, or by either."""

    transcription: str
    respelling: str
    problem: str = ""  # why it is taken as words, though it is clearly meant as IPA


@dataclass
class _Growth:
    """How many more characters a request's entries may add to its text."""

    left: int = _FREE_GROWTH


@dataclass
class _Node:
    """A node of a trie of case-folded tokens, so that lookups do not slow as the list grows."""

    children: dict[str, "_Node"] = field(default_factory=dict)
    entries: dict[str, _Entry] = field(default_factory=dict)  # by how each is written


class Pronunciations:
    """A list of replacements, from written words to spoken ones.

    An entry in lower case matches any case. One with a capital matches only as written.
    """

    def __init__(self, entries: Mapping[str, str]) -> None:
        self._root = _Node()
        self._others: Pronunciations | None = None  # a list that this one overrides
        self._growth: _Growth | None = None
        self._voice = VoiceTraits("")
        # For an entry with a sentence mark, such as "St. John": the words that follow "st.".
        self._lookahead: dict[str, int] = {}
        self._inner_marks: set[str] = set()  # each with the words that it touches: "acme.cloud"
        for written, spoken in entries.items():
            node, key = self._root, _one_line(written)
            for token in _TOKEN.findall(key):
                node = node.children.setdefault(token.casefold(), _Node())
            node.entries[key] = _entry(_one_line(spoken))
            self._inner_marks.update(_INNER_MARK.findall(key.casefold()))
            for mark in _SENTENCE_MARK.finditer(key):
                word, rest = _marked_word(key[: mark.end()]), len(key[mark.end() :].split())
                self._lookahead[word] = max(1, rest, self._lookahead.get(word, 0))

    @classmethod
    def of_request(cls, entries: Mapping[str, str], others: "Pronunciations | None") -> Self:
        """Return a list for one text, whose entries come before the `others` of their length."""
        own = cls(entries)
        own._others, own._growth = others, _Growth()
        return own

    def for_voice(self, voice: VoiceTraits) -> Self:
        """Return the same list, for a voice that may lack some phonemes or take none."""
        view = copy(self)
        view._voice = voice
        return view

    def words_to_come(self, text: str) -> int:
        """Return how many more words are needed to tell if the text's last mark is in an entry."""
        own = self._lookahead.get(_marked_word(text), 0) if self._lookahead else 0
        return max(own, self._others.words_to_come(text)) if self._others else own

    def joins(self, words: str) -> bool:
        """Return whether an entry has two words with only a mark between, as "Acme.Cloud" has."""
        is_own = not self._inner_marks.isdisjoint(_INNER_MARK.findall(words.casefold()))
        return is_own or bool(self._others and self._others.joins(words))

    def apply(self, line: str) -> str:
        """Replace whole words and phrases, longest first, in one pass over standardized text.

        Raises RequestError for a transcription that the voice cannot say.
        """
        if not (self._root.children or self._others):
            return line
        tokens: list[str] = _TOKEN.findall(line)
        output: list[str] = []
        start = 0
        while start < len(tokens):
            end, entry = self._longest_match(tokens, start)
            if entry is None:
                output.append(tokens[start])
            else:
                # An entry such as "&" or ".NET" may touch a neighbouring word.
                before = " " if start and _is_word(tokens[start - 1]) else ""
                after = " " if end < len(tokens) and _is_word(tokens[end]) else ""
                output.append(before + self._spoken("".join(tokens[start:end]), entry) + after)
            start = end
        return self._within_limit(line, "".join(output))

    def _longest_match(self, tokens: list[str], start: int) -> tuple[int, _Entry | None]:
        """Return the end of the longest entry that starts here, or else of this token."""
        node = self._root
        found = self._others._longest_match(tokens, start) if self._others else (start + 1, None)
        for end in range(start + 1, len(tokens) + 1):
            if (child := node.children.get(tokens[end - 1].casefold())) is None:
                break
            node = child
            if node.entries and end >= found[0]:
                written = "".join(tokens[start:end])
                if entry := node.entries.get(written, node.entries.get(written.lower())):
                    found = end, entry
        return found

    def _spoken(self, written: str, entry: _Entry) -> str:
        if not entry.transcription:
            return entry.respelling
        voice = self._voice
        transcription = ipa.for_language(entry.transcription, Locale.parse(voice.language).language)
        if not (lacking := ipa.missing(transcription, voice.phonemes)):
            return placeholders.for_transcription(transcription, written)
        if entry.respelling:
            return entry.respelling
        why = f"lacks the phonemes {quoted(lacking)}" if voice.phonemes else "takes no phonemes"
        raise RequestError(
            f"the pronunciation of {quoted(written)} is in IPA, and {voice.model} {why} in "
            f"{voice.language}; add a respelling after it, as in `/təˈmɑːtoʊ/ tomahto`",
            param="pronunciations",
            code="phonemes_unsupported",
        )

    def _within_limit(self, line: str, replaced: str) -> str:
        if growth := self._growth:
            growth.left += _GROWTH * len(line) - (len(replaced) - len(line))
            if growth.left < 0:
                message = f"pronunciations make the text over {_GROWTH + 1} times as long"
                raise RequestError(message, param="pronunciations", code="input_too_long")
        return replaced


def check_request(entries: Mapping[str, str]) -> None:
    """Raise RequestError if a request's own list is over a limit, or has a bad entry."""

    def refusal(why: str) -> RequestError:
        return RequestError(f"pronunciations {why}", param="pronunciations")

    if (size := sum(map(len, (*entries, *entries.values())))) > MAX_CHARACTERS:
        raise refusal(f"has {size:,} characters, and the limit is {MAX_CHARACTERS:,}")
    for written, spoken in entries.items():
        if not 0 < len(_one_line(written)) <= MAX_WRITTEN:
            raise refusal(f"has the word {quoted(written)}; give 1 to {MAX_WRITTEN} characters")
        if len(spoken) > MAX_SPOKEN or not is_speakable(spoken):
            raise refusal(f"must give {quoted(written)} words of up to {MAX_SPOKEN} characters")
        if problem := _entry(_one_line(spoken)).problem:
            raise refusal(f"has a bad entry for {quoted(written)}: {problem}")


def only_in_ipa(entries: Mapping[str, str]) -> list[str]:
    """Return the words that a model cannot say unless it takes phonemes."""
    return [word for word, spoken in entries.items() if not _entry(_one_line(spoken)).respelling]


def split_entry(line: str) -> tuple[str, str]:
    """Return the two sides of `written = spoken`. Either may be empty."""
    written, _, spoken = line.partition(" = " if " = " in line else "=")
    return written.strip(), spoken.strip()


def read(path: Path) -> dict[str, str]:
    """Parse a file of `written = spoken` lines, reporting every bad one."""
    text = read_settings(path)
    entries: dict[str, str] = {}
    problems = []
    for number, raw in enumerate(re.split("\r\n?|\n", text), 1):
        if not (line := _COMMENT.sub("", _one_line(raw))):
            continue
        written, spoken = split_entry(line)
        if not written or not is_speakable(spoken):
            problems.append(f"{path}, line {number}: {quoted(line)} is not `written = spoken`")
        elif (earlier := entries.setdefault(written, spoken)) != spoken:
            problems.append(
                f"{path}, line {number}: {quoted(written)} is already {quoted(earlier)}"
            )
        elif problem := _entry(spoken).problem:  # not an error, as older lists must still open
            log.warning("%s, line %d: %s; it is read as words", path, number, problem)
    if problems:
        raise ConfigError(*problems)
    return entries


def _entry(spoken: str) -> _Entry:
    """Parse an entry's spoken side."""
    slashed = _BETWEEN_SLASHES.fullmatch(spoken)
    if not (slashed or _ONLY_IN_IPA.search(spoken)):
        return _Entry("", spoken)
    transcription, respelling = slashed.groups("") if slashed else (spoken, "")
    try:
        return _Entry(ipa.parse(transcription), respelling)
    except ValueError as error:
        has_symbol = any(each in ipa.SYMBOLS and not each.isascii() for each in transcription)
        if has_symbol if slashed else re.search("[ˈˌː]", spoken):
            return _Entry("", spoken, f"{quoted(transcription)} is not a transcription: {error}")
    return _Entry("", spoken)


def _one_line(text: str) -> str:
    return " ".join(standardized(text).split())


def _marked_word(text: str) -> str:
    """Return the last word with the mark after it, case-folded."""
    return "".join(_TOKEN.findall(text.rpartition(" ")[2])[-2:]).casefold()


def _is_word(token: str) -> bool:
    return token.isalnum() and not re.match(f"[{_UNSPACED}]", token)
