"""Recognise the headings that number a chapter or a part, such as "Chapter IV" and "Livre 2"."""

import re
from typing import NamedTuple

_CHAPTERS = """chapter stave canto letter act kapitel chapitre capítulo capitulo capitolo hoofdstuk
rozdział глава"""
_PARTS = "part book volume teil buch band partie livre tome parte libro livro deel boek часть книга"
_SECTIONS = """prologue epilogue preface foreword afterword introduction conclusion appendix prolog
epilog vorwort nachwort einleitung préface épilogue prólogo epílogo prefacio prefácio prologo
epilogo prefazione voorwoord"""
_CONTENTS = (
    "(?:table of )?contents|(?:list of )?illustrations|(?:general )?index|inhalt(?:sverzeichnis)?"
    "|sommaire|table des matières|[ií]ndice|sumário|sommario|inhoud(?:sopgave)?|目次|目录"
)
_NUMBER_WORDS = r"""one two three four five six seven eight nine ten eleven twelve
(?:thir|four|fif|six|seven|eigh|nine)teen(?:th)?
(?:twen|thir|for|fif|six|seven|eigh|nine)t(?:y|ieth)(?:-\w+)?
first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth last
premier première primero primera primo prima primeiro eins"""


def _any(words: str) -> str:
    return "|".join(words.split())


ROMAN = r"(?=[CLXVI])C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})(?<=[CLXVI])"
_NUMBER = rf"\d{{1,4}}|{ROMAN}|(?:the )?(?:{_any(_NUMBER_WORDS)})"
_WORD = rf"{_any(_CHAPTERS)}|{_any(_PARTS)}"
_LABEL = re.compile(
    rf"(?P<word>{_WORD}) (?P<number>{_NUMBER})\b"
    rf"|(?P<ordinal>\d{{1,3}}\.|\w+te[rs]) (?P<noun>kapitel|teil|buch)\b"
    r"|第(?P<numeral>[\d一二三四五六七八九十百千零〇]+)(?P<counter>[章回部卷])",
    re.IGNORECASE,
)
_SECTION = re.compile(rf"(?:{_any(_SECTIONS)})(?: [A-Z\d])?\.?", re.IGNORECASE)
_BARE_NUMBER = re.compile(rf"(?:\d{{1,3}}|{ROMAN})\.?")
_LONGEST_HEADING = 120
_RUNS_ON = re.compile(r",? [a-z]|,|['’]s\b")  # "Chapter 3 explains", which begins a sentence
_CONTENTS_TITLE = re.compile(rf"(?:{_CONTENTS})[.:]?", re.IGNORECASE)
_ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}


class Label(NamedTuple):
    """The numbering at the start of a heading."""

    word: str  # in lower case
    number: str
    rest: str  # of the heading

    @property
    def is_part(self) -> bool:
        return self.word in (*_PARTS.split(), "部", "卷")


def label_of(heading: str) -> Label | None:
    if not (found := _LABEL.match(heading)):
        return None
    word = found["word"] or found["noun"] or found["counter"]
    number = found["number"] or found["ordinal"] or found["numeral"]
    return Label(word.lower(), number, heading[found.end() :])


def label_of_paragraph(paragraph: str) -> Label | None:
    """Return the label of a paragraph that looks like a numbered heading."""
    if len(paragraph) > _LONGEST_HEADING or paragraph[:1].islower():
        return None
    first, *others = paragraph.split("\n")
    label = label_of(first)
    if not label or _RUNS_ON.match(label.rest) or any(map(label_of, others)):
        return None
    return label


def is_bare_number(heading: str) -> bool:
    return bool(_BARE_NUMBER.fullmatch(heading))


def is_numbered(heading: str) -> bool:
    return bool(label_of(heading)) or is_bare_number(heading)


def names_a_section(heading: str) -> bool:
    """Whether a heading is one such as "Preface", which needs no number."""
    return bool(_SECTION.fullmatch(heading))


def names_the_contents(heading: str) -> bool:
    return bool(_CONTENTS_TITLE.fullmatch(heading))


def roman_value(numeral: str) -> int:
    values = [_ROMAN_VALUES[letter] for letter in numeral.upper()]
    return sum(-a if a < b else a for a, b in zip(values, [*values[1:], 0], strict=True))
