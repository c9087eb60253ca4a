"""Give text in capitals its usual case, so that rules and models do not take it for acronyms."""

import re
from collections.abc import Callable

from mynah_cluster.text.languages.rules import Match, Words, after, before

_CAPITAL = "A-ZÀ-ÖØ-ÞŒ"
_RUN = re.compile(rf"(?<![\w'])(?:[{_CAPITAL}][ '])?[{_CAPITAL}]{{2}}[^a-zß-öø-ÿœ]*(?!\w)")
_WORD = re.compile(rf"(?<!\w)(?<!\b\w\.)[{_CAPITAL}]++(?!\w|\.\w\b)")
_LONGEST_SHORT_WORD = 3
# A Roman numeral, letters that make no syllable, or one of the acronyms that look like words.
_NOT_A_WORD = re.compile(
    "[IVXL]+$|[B-DF-HJ-NP-TV-XZ]+$|(?![BCDFGKPTV][HLR]|S[CHKLMNPQTWZ]|[DTZ]W|[GK]N|P[FNS]|W[HR]|LL)"
    "[B-DF-HJ-NP-TV-XZ]{2}"
    "|(?:ADAC|ADHD|AIDS|ASAP|ESPN|IEEE|NAACP|NASA|NATO|NYPD|NYSE|OECD|UCLA|UNESCO|USDA|YMCA)$"
)


def recased(line: str, short_words: Words, known: Callable[[str], str | None], nouns: bool) -> str:
    """Lower the words of each run of capitals, except for what may be an acronym.

    A word of up to three letters must be among `short_words`, or be `known`, which gives the usual
    spelling of names and abbreviations. With `nouns`, other long words keep their first capital.
    """

    def usual(word: Match) -> str:
        written = word[0]
        if spelling := known(written):
            return spelling
        if (before(word, 1) == "'" and len(written) <= 2) or after(word, 2) == "'T":  # "DON'T"
            return written.lower()
        if written in short_words and (len(written) > 1 or re.match(r"[ ']\w", after(word))):
            return written.lower()
        if len(written) <= _LONGEST_SHORT_WORD or _NOT_A_WORD.match(written):
            return written
        return written.title() if nouns else written.lower()

    def respelled(word: Match) -> str:
        spelling = usual(word)
        # After a full stop comes a name or a sentence, but not in "MAIN ST. IN BOSTON".
        ended = re.search(r"(\w*)[.!?]\W+$", before(word, 12))
        is_capital = ended and not (word[0] in short_words and known(ended[1]))
        return spelling[0].upper() + spelling[1:] if is_capital else spelling

    def read(run: Match) -> str:
        words = [word for word in _WORD.finditer(run[0]) if usual(word) != word[0]]
        is_whole = not re.search(r"[^\W\d]", before(run) + after(run))
        has_known = " " in run[0].strip() and any(known(word[0]) for word in words)
        if len(words) < (3 if not is_whole else 1 if has_known else 2):
            return run[0]
        text = _WORD.sub(respelled, run[0])
        return text if re.search(r"\w", before(run, 3)) else text[0].upper() + text[1:]

    return _RUN.sub(read, line)
