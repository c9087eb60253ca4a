"""Spell out numbers in every language but English.

Pocket and Magpie cannot read digits, so their languages have a `Vocabulary` or a `Phrasebook`, and
every digit is spelled. In other languages an ambiguous number keeps its digits, which espeak reads
by its own rules.
"""

import re
from functools import partial

from mynah_cluster.text.languages import european, figures
from mynah_cluster.text.languages.european.vocabularies import VOCABULARIES
from mynah_cluster.text.languages.figures import FIGURE
from mynah_cluster.text.languages.phrasebooks import MEASURE, PHRASEBOOKS, SCALE, Phrasebook
from mynah_cluster.text.numerals import Locale

_ORDINAL_FULL_STOP = re.compile("bs|cs|da|et|fi|fo|hr|hu|is|lb|lv|nb|nn|no|pl|sk|sl|sr|tr")
_UNSPACED = re.compile("cmn|ja|ko|lo|km|my|th|yue|zh")

_START = r"(?<!\d)(?<!\d[.,:'٫٬/-])"
_NUMBER = re.compile(rf"{FIGURE}(?:[:/-]{FIGURE})*+")
_INFLECTED = re.compile(r"[-:'][^\W\d]")  # "5-й", "5:e", "2024'te"
_AFTER_ORDINAL = re.compile(r"\. ?\w")
_DAY, _MONTH = r"(?P<day>0?[1-9]|[12]\d|3[01])", r"(?P<month>0?[1-9]|1[0-2])"
_DATES = (
    re.compile(rf"{_START}{_DAY}([./-]|\. ){_MONTH}\2(?P<year>\d{{4}})(?![.,]?\d)"),
    re.compile(rf"{_START}(?P<year>\d{{4}})-{_MONTH}-{_DAY}(?!\d)"),
)
_MINUS = re.compile(r"(?<![^\s(])-(?=\d)")
# Pairs of digits are left alone, since they are said as pairs.
_TELEPHONE = re.compile(
    rf"{_START}(?<!\d )(?:0\d{{1,4}}\)?|\+\d{{1,3}}(?: \d{{1,2}})?)(?:(?: ?/ ?|[ -])\d{{3,}}+)++"
    r"(?:-\d++)?(?![.,]\d)"
)
_MIN_TELEPHONE_DIGITS = 7  # "05/2024" is a month
_BOOK_RANGE = re.compile(
    rf"{_START}({FIGURE}%?)(?:[-–]| ?[~〜] ?)(?=[1-9][\d.,]{{0,9}}+(?![\d/:-]))"
)
_BOOK_TIME = re.compile(
    r"(?<![\d.,:])([01]?\d|2[0-4])(?::|h| h )([0-5]\d)(?![:,.]?\d)"
    r"(?: h\b| बजे| giờ)?"  # the template adds that word
)
_UNSPACED_MINUS = re.compile(r"(?<![0-9A-Za-z])(?<!\d )-(?=\d)")
_AMOUNT = rf"{FIGURE}(?:{SCALE})?"
_MEASURED = re.compile(rf"{_START}({_AMOUNT}) ?({MEASURE})|({MEASURE})(?: ?({_AMOUNT}))?")
_FRACTION = re.compile(rf"{_START}([1-9]\d?)/([1-9]\d{{0,2}})(?![.,/]?\d)")
_JOINING_SIGN = re.compile("[+×÷=&@]")
_ARABIC_SIGNS = str.maketrans("٪٫", "%.")


def in_words(line: str, locale: Locale) -> str:
    """Spell out the numbers and signs of a line."""
    if book := PHRASEBOOKS.get(locale.language):
        return _by_phrasebook(line, locale, book)
    if locale.language in VOCABULARIES:
        return european.in_words(line, locale)
    line = _TELEPHONE.sub(partial(_telephone, locale), line)
    return _NUMBER.sub(partial(_number, locale, None), line)


def begins_with_ordinal(line: str, locale: Locale) -> bool:
    """Whether a line starts with an ordinal, as in "3. Mai", and not with a list item's number."""
    rest = line.partition(". ")[2]
    if locale.language in VOCABULARIES:
        return european.follows_dotted_ordinal(rest, locale)
    return bool(_ORDINAL_FULL_STOP.fullmatch(locale.language)) and rest[:1].islower()


def may_be_ordinal(word: str, locale: Locale) -> bool:
    """Whether a full stop after this word may make it an ordinal, or part of a date."""
    if locale.language in VOCABULARIES and european.may_be_ordinal(word, locale):
        return True
    is_dotted = _ORDINAL_FULL_STOP.fullmatch(locale.language)
    return bool(re.search(r"\d$", word) if is_dotted else re.fullmatch(r"0\d", word))


def is_abbreviation(word: str, locale: Locale) -> bool:
    """Whether some rule may take a full stop after this word as part of it."""
    return locale.language in VOCABULARIES and european.is_abbreviation(word, locale)


def unread_symbols(locale: Locale) -> str:
    """Return the symbols that this module cannot spell, which are left for the model."""
    return "$€£¥₹₽₩₺₴/" + ("" if locale.language in VOCABULARIES else "%‰&+=×÷°@")


def _by_phrasebook(line: str, locale: Locale, book: Phrasebook) -> str:
    """Spell every number and sign by the phrasebook's templates."""
    gap = "" if locale.language in ("ja", "zh") else " "

    def date(match: re.Match[str]) -> str:
        month = int(match["month"])
        name = book.months.split()[month - 1] if book.months else month
        return book.date.format(day=int(match["day"]), month=name, year=match["year"])

    def time(match: re.Match[str]) -> str:
        hour, minute = int(match[1]), int(match[2])
        return book.times[minute > 0].format(hour=book.hours.get(hour, hour), minute=minute)

    def measured(match: re.Match[str]) -> str:
        return book.measures[match[2] or match[3]].format(match[1] or match[4] or "")

    def sign_word(sign: str) -> str:
        return f"{gap}{book.signs[sign]}{gap}"

    line = _TELEPHONE.sub(partial(_telephone, locale), line.translate(_ARABIC_SIGNS))
    for pattern in _DATES:
        line = pattern.sub(date, line)
    line = _BOOK_RANGE.sub(rf"\1{sign_word('~')}", _BOOK_TIME.sub(time, line))
    line = _MEASURED.sub(measured, (_MINUS if gap else _UNSPACED_MINUS).sub(sign_word("-"), line))
    line = _FRACTION.sub(book.fraction.format(above=r"\g<1>", below=r"\g<2>"), line)
    line = _JOINING_SIGN.sub(lambda sign: sign_word(sign[0]), line)
    return _NUMBER.sub(lambda match: _number(locale, book.signs, match).replace(" ", gap), line)


def _telephone(locale: Locale, match: re.Match[str]) -> str:
    groups = re.findall(r"\d+", match[0])
    said = [figures.digits(group, locale) or "" for group in groups]
    is_amount = match[0].startswith("+") and groups[-1] == "000"
    if is_amount or sum(map(len, groups)) < _MIN_TELEPHONE_DIGITS or not all(said):
        return match[0]
    lead = "+" if match[0].startswith("+") else ""
    return lead + ("), " if ")" in match[0] else ", ").join([said[0], ", ".join(said[1:])])


def _number(locale: Locale, signs: dict[str, str] | None, match: re.Match[str]) -> str:
    """Spell a number. Without `signs`, the words for its separators, it may keep its digits."""
    figure, line = match[0], match.string
    before, after = line[match.start() - 1 : match.start()], line[match.end() : match.end() + 3]
    if after[:1] == "年" and len(figure) == 4 and figure.isdigit() and locale.language != "ja":
        words = (figures.digits(figure, locale) or figure).replace(" ", "")  # a year, in Chinese
    elif signs:
        parts = re.split("[:/-]", figure)
        words = " ".join(figures.in_words(each, locale, signs) for each in parts)
    elif _is_ordinal_or_inflected(after, locale):
        return figure
    else:
        words = figures.whole(figure, locale) or figure
    if _UNSPACED.fullmatch(locale.language) or words == figure:
        return words.replace("〇", "零")
    return f"{' ' * before.isalpha()}{words}{' ' * after[:1].isalpha()}"


def _is_ordinal_or_inflected(after: str, locale: Locale) -> bool:
    dotted = _ORDINAL_FULL_STOP.fullmatch(locale.language) and _AFTER_ORDINAL.match(after)
    return bool(_INFLECTED.match(after) or (dotted and not after[-1].isupper()))
