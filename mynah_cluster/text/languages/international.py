"""Spell out numbers in every language but English.

Pocket and Magpie cannot read digits, so their languages have a `Vocabulary` or a `Phrasebook`, and
every digit is spelled. In other languages an ambiguous number keeps its digits, which espeak reads
by its own rules.
"""

import re
from functools import partial

from mynah_cluster.text.languages.arithmetic import with_operators
from mynah_cluster.text.languages.european.agreement import with_agreement
from mynah_cluster.text.languages.european.vocabularies import (
    GERMAN_MONTH,
    VOCABULARIES,
    Vocabulary,
)
from mynah_cluster.text.languages.phrasebooks import MEASURE, PHRASEBOOKS, SCALE, Phrasebook
from mynah_cluster.text.numerals import CARDINAL, YEAR, Locale, spelled

_DECIMAL_POINT = re.compile(
    "(?:am|ar|cmn|cy|fa|fil|ga|he|hi|ja|km|ko|ms|mt|my|ne|sw|ta|th|tl|yue|zh|zu)-.*"
    "|es-(?:419|DO|GT|HN|MX|NI|PA|PE|PR|SV|US)|(?:de|it)-(?:CH|LI)"
)
_ORDINAL_FULL_STOP = re.compile("bs|cs|da|et|fi|fo|hr|hu|is|lb|lv|nb|nn|no|pl|sk|sl|sr|tr")
_UNSPACED = re.compile("cmn|ja|ko|lo|km|my|th|yue|zh")
_MAX_PLAIN_DIGITS = 9  # a longer number without separators is read digit by digit

_DIGIT = re.compile(r"\d")
_START = r"(?<!\d)(?<!\d[.,:'٫٬/-])"
_FIGURE = r"(?:[1-9]\d{0,2}(?: \d{3}){1,4}(?!\d)|\d++)(?:[.,'٫٬]\d++)*+"
_NUMBER = re.compile(rf"{_FIGURE}(?:[:/-]{_FIGURE})*+")
_INFLECTED = re.compile(r"[-:'][^\W\d]")  # "5-й", "5:e", "2024'te"
_AFTER_ORDINAL = re.compile(r"\. ?\w")
_DAY, _MONTH = r"(?P<day>0?[1-9]|[12]\d|3[01])", r"(?P<month>0?[1-9]|1[0-2])"
_DATES = (
    re.compile(rf"{_START}{_DAY}([./-]|\. ){_MONTH}\2(?P<year>\d{{4}})(?![.,]?\d)"),
    re.compile(rf"{_START}(?P<year>\d{{4}})-{_MONTH}-{_DAY}(?!\d)"),
)
_TIME = re.compile(
    r"(?<![\d.,:])([01]?\d|2[0-4])(?::|h| h |\.(?=\d\d (?:Uhr|uur)))([0-5]\d)(?![:,.]?\d)"
    r"(?: (?:Uhr|uur|h|heures|horas)\b)?"
)
_RANGE = re.compile(rf"{_START}(\d{{1,4}}\.?)[-–](?=[1-9]\d{{0,3}}(?![\d/-]))")
_MINUS = re.compile(r"(?<![^\s(])-(?=\d)")
_CURRENCY = r"R\$|[€$£]"
_MONEY = re.compile(
    rf"({_CURRENCY}) ?({_FIGURE})((?: (?:mil[^\W\d]*+|Mil[^\W\d]++))?)(?:,-)?"
    rf"|{_START}({_FIGURE})(?:,-)? ?({_CURRENCY})"
)
_CENTS = re.compile(r"(.+)[.,](\d\d)")
_SUFFIXED = re.compile(rf"{_START}(\d{{1,4}})(\.?[^\W\d]{{1,3}}\b|°(?= [a-z]{{4}}))")
_GERMAN_ORDINAL = re.compile(
    r"(?:\b(?P<dative>(?i:[aiv]o?m|zu[mr]|beim|de[mns]|(?:[msd]?ein|ihr|unser)e[mnrs]"
    r"|(?:an|auf|aus|bei|in|mit|nach|seit|von|vor|zu) der)) |\b(?P<article>(?i:der|die|das)) )?"
    rf"{_START}(?P<number>\d{{1,3}})\."
    rf"(?= ?(?P<month>{GERMAN_MONTH}\b|Jahrhundert|(?:bis|und) +\d)"
    r"| (?!(?:Aber|Da|Dann|Das|Der|Die|Er|Es|Ich|Sie|Und|Wir)\b)\w)"
)
# Pairs of digits are left alone, since they are said as pairs.
_TELEPHONE = re.compile(
    rf"{_START}(?<!\d )(?:0\d{{1,4}}\)?|\+\d{{1,3}}(?: \d{{1,2}})?)(?:(?: ?/ ?|[ -])\d{{3,}}+)++"
    r"(?:-\d++)?(?![.,]\d)"
)
_MIN_TELEPHONE_DIGITS = 7  # "05/2024" is a month
_SIGN = re.compile(r"°[CF]\b|[+×=%&°@€$£]")
_DEGREES = {"°C": " Celsius", "°F": " Fahrenheit"}
_BOOK_RANGE = re.compile(
    rf"{_START}({_FIGURE}%?)(?:[-–]| ?[~〜] ?)(?=[1-9][\d.,]{{0,9}}+(?![\d/:-]))"
)
_BOOK_TIME = re.compile(rf"{_TIME.pattern}(?: बजे| giờ)?")  # the template adds that word
_UNSPACED_MINUS = re.compile(r"(?<![0-9A-Za-z])(?<!\d )-(?=\d)")
_AMOUNT = rf"{_FIGURE}(?:{SCALE})?"
_MEASURED = re.compile(rf"{_START}({_AMOUNT}) ?({MEASURE})|({MEASURE})(?: ?({_AMOUNT}))?")
_FRACTION = re.compile(rf"{_START}([1-9]\d?)/([1-9]\d{{0,2}})(?![.,/]?\d)")
_JOINING_SIGN = re.compile("[+×÷=&@]")
_ARABIC_SIGNS = str.maketrans("٪٫", "%.")


def in_words(line: str, locale: Locale) -> str:
    """Spell out the numbers and signs of a line."""
    if book := PHRASEBOOKS.get(locale.language):
        return _by_phrasebook(line, locale, book)
    vocabulary = VOCABULARIES.get(locale.language)
    if vocabulary:
        minus, over = vocabulary.signs["-"], vocabulary.signs["/"]
        line = with_operators(line, minus, over).replace("÷", f" {over} ")
    if _DIGIT.search(line):
        line = _TELEPHONE.sub(partial(_telephone, locale), line)
        if vocabulary:
            line = _by_vocabulary(line, locale, vocabulary)
        line = _NUMBER.sub(partial(_number, locale, vocabulary.signs if vocabulary else None), line)
    if vocabulary:
        signs = vocabulary.signs | {sign: many for sign, (_, many) in vocabulary.currencies.items()}
        line = _SIGN.sub(lambda sign: f" {signs[sign[0][0]]}{_DEGREES.get(sign[0], '')} ", line)
    return line


def begins_with_ordinal(line: str, locale: Locale) -> bool:
    """Whether a line starts with an ordinal, as in "3. Mai", and not with a list item's number."""
    rest = line.partition(". ")[2]
    if locale.language == "de":
        return bool(re.match(rf"{GERMAN_MONTH}\b", rest))
    return bool(_ORDINAL_FULL_STOP.fullmatch(locale.language)) and rest[:1].islower()


def may_be_ordinal(word: str, locale: Locale) -> bool:
    """Whether a full stop after this word may make it an ordinal, or part of a date."""
    if locale.language == "de":
        return bool(re.search(r"(?<!\d)\d{1,3}$", word))
    is_dotted = _ORDINAL_FULL_STOP.fullmatch(locale.language)
    return bool(re.search(r"\d$", word) if is_dotted else re.fullmatch(r"0\d", word))


def unread_symbols(locale: Locale) -> str:
    """Return the symbols that this module cannot spell, which are left for the model."""
    return "$€£¥₹₽₩₺₴/" + ("" if locale.language in VOCABULARIES else "%‰&+=×÷°@")


def _by_vocabulary(line: str, locale: Locale, vocabulary: Vocabulary) -> str:
    """Spell dates, times, money and ordinals, and leave plain numbers as digits."""

    def date(match: re.Match[str]) -> str:
        day, month = str(int(match["day"])), vocabulary.months.split()[int(match["month"]) - 1]
        day = "1er" if (locale.language, day) == ("fr", "1") else day
        return vocabulary.date.format(day=day, month=month, year=match["year"])

    def time(match: re.Match[str]) -> str:
        hour = {"de": "ein", "fr": "une"}.get(locale.language) if int(match[1]) == 1 else None
        minute = int(match[2]) or ""
        return vocabulary.time.format(hour=hour or int(match[1]), minute=minute).strip()

    def money(match: re.Match[str]) -> str:
        sign, amount = match[1] or match[5], match[2] or match[4]
        if sign not in vocabulary.currencies:
            return match[0]
        one, many = vocabulary.currencies[sign]
        if match[3]:
            return f" {amount}{match[3]} {many}"
        whole, cents = amount, ""
        if priced := _CENTS.fullmatch(amount):
            whole, cents = priced[1], f" {int(priced[2])}".removesuffix(" 0")
        return f" {one}{cents}" if whole == "1" else f" {whole} {many}{cents}"

    def ordinal(match: re.Match[str]) -> str:
        rules = vocabulary.ordinals.get(match[2])
        return (rules and spelled(int(match[1]), locale, rules)) or match[0]

    for pattern in _DATES:
        line = pattern.sub(date, line)
    line = _MONEY.sub(money, _TIME.sub(time, _MINUS.sub(f"{vocabulary.signs['-']} ", line)))
    line = _SUFFIXED.sub(ordinal, _RANGE.sub(rf"\1 {vocabulary.signs['~']} ", line))
    if locale.language == "de":
        line = _GERMAN_ORDINAL.sub(partial(_german_ordinal, locale), line)
    return with_agreement(line, locale, vocabulary)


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
    said = [_digits(group, locale) or "" for group in groups]
    is_amount = match[0].startswith("+") and groups[-1] == "000"
    if is_amount or sum(map(len, groups)) < _MIN_TELEPHONE_DIGITS or not all(said):
        return match[0]
    lead = "+" if match[0].startswith("+") else ""
    return lead + ("), " if ")" in match[0] else ", ").join([said[0], ", ".join(said[1:])])


def _german_ordinal(locale: Locale, match: re.Match[str]) -> str:
    """Spell an ordinal beside an article or a month. Elsewhere the full stop ends a sentence."""
    lead = match["dative"] or match["article"]
    if not lead and not match["month"]:
        return match[0]
    before = match.string[max(0, match.start() - 5) : match.start()].lower()
    oblique = match["dative"] or before.endswith(("bis ", "und ", "ab ", "seit "))
    ending = "" if match["article"] else "-n" if oblique else "-r"
    return f"{lead or ''} {spelled(int(match['number']), locale, f'spellout-ordinal{ending}')} "


def _number(locale: Locale, signs: dict[str, str] | None, match: re.Match[str]) -> str:
    """Spell a number. Without `signs`, the words for its separators, it may keep its digits."""
    figure, line = match[0], match.string
    before, after = line[match.start() - 1 : match.start()], line[match.end() : match.end() + 3]
    if after[:1] == "年" and len(figure) == 4 and figure.isdigit() and locale.language != "ja":
        words = (_digits(figure, locale) or figure).replace(" ", "")  # a year, in Chinese
    elif signs:
        joint = f" {signs['/']} " if figure.count("/") == 1 and "/" in signs else " "
        words = joint.join(_figure(each, locale, signs) for each in re.split("[:/-]", figure))
    elif _is_ordinal_or_inflected(after, locale):
        return figure
    else:
        words = _whole(figure, locale) or figure
    if _UNSPACED.fullmatch(locale.language) or words == figure:
        return words.replace("〇", "零")
    # A German decade is one word: "1990er".
    return f"{' ' * before.isalpha()}{words}{' ' * (after[:1].isalpha() and after[:2] != 'er')}"


def _is_ordinal_or_inflected(after: str, locale: Locale) -> bool:
    dotted = _ORDINAL_FULL_STOP.fullmatch(locale.language) and _AFTER_ORDINAL.match(after)
    return bool(_INFLECTED.match(after) or (dotted and not after[-1].isupper()))


def _figure(figure: str, locale: Locale, signs: dict[str, str]) -> str:
    """Spell a whole number or a decimal, or else each group of digits and each separator."""
    if words := _whole(figure, locale):
        return words
    mark = _decimal_mark(locale)
    whole, _, decimals = figure.rpartition(mark)
    if decimals.isdigit() and (words := _whole(whole, locale)):
        return f"{words} {signs[mark]} {_digits(decimals, locale)}"
    parts = re.findall(r"\d+|[.,]", figure)
    said = (signs.get(part) or _whole(part, locale) or _digits(part, locale) for part in parts)
    return " ".join(filter(None, said))


def _whole(figure: str, locale: Locale) -> str | None:
    if figure.isdigit():
        if len(figure) > _MAX_PLAIN_DIGITS or (figure[0] == "0" and len(figure) > 1):
            return _digits(figure, locale)
        # German and Dutch say years as "nineteen hundred", which is also correct for a count.
        by_hundreds = locale.language in ("de", "nl") and 1100 <= int(figure) < 2000
        return spelled(int(figure), locale, YEAR if by_hundreds else CARDINAL)
    separator = "[ '٬,]" if _decimal_mark(locale) == "." else "[ '.]"
    lakhs = r"(?:,\d\d){0,4}" if locale.language in ("hi", "ne", "ta") else ""
    if re.fullmatch(rf"[1-9]\d{{0,2}}{lakhs}(?:{separator}\d{{3}}){{1,4}}", figure):
        return spelled(int(re.sub(r"\D", "", figure)), locale)
    return None


def _digits(digits: str, locale: Locale) -> str | None:
    words = [spelled(int(digit), locale) or "" for digit in digits]
    return " ".join(words) if all(words) else None


def _decimal_mark(locale: Locale) -> str:
    return "." if _DECIMAL_POINT.fullmatch("-".join(locale)) else ","
