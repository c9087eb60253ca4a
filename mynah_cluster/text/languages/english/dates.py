"""Rules for dates, times of day and decades."""

import re

from mynah_cluster.text.languages.english.rules import END, START, WEEKDAY, full_stop
from mynah_cluster.text.languages.english.words import Speller, plural
from mynah_cluster.text.languages.rules import (
    Match,
    after,
    any_of,
    before,
    is_common_fraction,
    rewrite,
    rule,
)

_CALENDAR = """January February March April May June July August September October November
December"""
MONTHS = _CALENDAR.split()
SHORT_MONTHS = {month[:3]: month for month in MONTHS if month != "May"} | {"Sept": "September"}
_MONTH = rf"(?P<month>{any_of(*MONTHS)}\b|{any_of(*SHORT_MONTHS)}\b\.?)"
_DAY_NUMBER = r"(?:3[01]|[12]\d|0?[1-9])"
_NTH = r"(?:st|nd|rd|th)?"
_DAYS = rf"(?P<day>{_DAY_NUMBER}){_NTH}(?: ?[-–] ?(?P<last>{_DAY_NUMBER}){_NTH})?\b(?![.,:]?\d|%)"
_YEAR = rf"(?P<year>[12]\d{{3}})\b{END}"
_HALF_OF_DAY = r"(?P<half>[AaPp])(?:\.[Mm]\b\.?|[Mm]\b)"
_CLOCK = r"\d{1,2}(?::\d\d)?(?: ?[AaPp]\.?[Mm]\b\.?)?"
_DATE_CUE = re.compile(rf"\b(?:[Oo]n|[Dd]ue|[Uu]ntil|{WEEKDAY},?) $")
_CONTENT_WORD = re.compile(
    r" (?!(?:after|and|a[st]?|because|before|but|by|for|from|he|i[fnst]|or|she|so|that|the[ny]?"
    r"|this|through|to|until|was|we|when|will|with|you)\b)[a-z]"
)
_SCRIPTURE = """Genesis Exodus Leviticus Numbers Deuteronomy Joshua Judges Ruth Samuel Kings
Chronicles Ezra Nehemiah Esther Job Psalm Psalms Proverbs Ecclesiastes Solomon Songs Isaiah Jeremiah
Lamentations Ezekiel Daniel Hosea Joel Amos Obadiah Jonah Micah Nahum Habakkuk Zephaniah Haggai
Zechariah Malachi Matthew Mark Luke John Acts Romans Corinthians Galatians Ephesians Philippians
Colossians Thessalonians Timothy Titus Philemon Hebrews James Peter Jude Revelation Quran Surah"""


def _date(say: Speller, month: str, day: str, year: str | None, day_first: bool) -> str:
    words = f"the {day} of {month}" if day_first else f"{month} {day}"
    return f"{words}, {say.year(year)}" if year else words


def _numeric_date(match: Match, say: Speller, year: str | None, month: str, day: str) -> str | None:
    if not (1 <= int(month) <= 12 and 1 <= int(day) <= 31):
        return None
    words = _date(say, MONTHS[int(month) - 1], say.ordinal(day), year, say.british)
    return _after_article(match, words)


def _after_article(match: Match, words: str) -> str:
    return words.removeprefix("the ") if re.search(r"\b[Tt]he $", before(match, 5)) else words


def _month(match: Match) -> str:
    name = match["month"].rstrip(".")
    return SHORT_MONTHS.get(name, name)


def _days(match: Match, say: Speller, to: str) -> str:
    return to.join(say.ordinal(day) for day in (match["day"], match["last"]) if day)


@rule(rf"{START}([12]\d{{3}})([-/.])(\d\d?)\2(\d\d?)(?:(T)(?=\d\d:)|\b(?![-/.]\d))")
def _year_first(match: Match, say: Speller) -> str | None:
    words = _numeric_date(match, say, match[1], match[3], match[4])
    return f"{words} at " if words and match[5] else words


@rule(rf"{START}(?<![/-])(\d\d?)([-/.])(\d\d?)\2([12]\d{{3}}|(?<=/)\d\d)\b(?![-/.]\d)")
def _year_last(match: Match, say: Speller) -> str | None:
    first, second, year = match[1], match[3], match[4]
    month, day = (second, first) if say.british or match[2] == "." else (first, second)
    return _numeric_date(match, say, year, month, day) or _numeric_date(
        match, say, year, day, month
    )


@rule(rf"{START}(?<!-)((?:19|20)\d\d)[-–](0[1-9])\b(?![-/.]\d)")
def _year_and_month(match: Match, say: Speller) -> str:
    if int(match[1]) % 100 + 1 == int(match[2]):  # a season, such as 2008-09
        return f"{say.year(match[1])} to {say.pair(match[2])}"
    return f"{MONTHS[int(match[2]) - 1]} {say.year(match[1])}"


@rule(r"(?<= )(\d\d?)/(\d\d?)\b(?![/.]\d| of)")
def _without_year(match: Match, say: Speller) -> str | None:
    """Read a date in "on 3/4 at noon", but not in "on 3/4 power"."""
    is_fraction = is_common_fraction(int(match[1]), int(match[2])) and _CONTENT_WORD.match(
        after(match)
    )
    if is_fraction or not _DATE_CUE.search(before(match)):
        return None
    month, day = (match[2], match[1]) if say.british else (match[1], match[2])
    return _numeric_date(match, say, None, month, day)


@rule(rf"{START}(?<!:){_DAYS}(?: of |[ -]){_MONTH}(?! \d\d?\b(?!:))(?:,?[ -]{_YEAR})?")
def _day_and_month(match: Match, say: Speller) -> str:
    words = _date(say, _month(match), _days(match, say, " to the "), match["year"], day_first=True)
    return _after_article(match, words) + full_stop(match)


@rule(rf"\b{_MONTH} {_DAYS}(?:,? {_YEAR})?")
def _month_and_day(match: Match, say: Speller) -> str:
    return _date(say, _month(match), _days(match, say, " to "), match["year"], day_first=False)


@rule(rf"\b{_MONTH} {_YEAR}")
def _month_and_year(match: Match, say: Speller) -> str:
    return f"{_month(match)} {say.year(match['year'])}"


@rule(
    rf"\b({any_of(*_SCRIPTURE.split())}) (\d{{1,3}}):([1-9]\d{{0,2}})"
    rf"(?:[-–]([1-9]\d{{0,2}}))?\b(?![:.]\d|[-–]\d| ?{_HALF_OF_DAY})"
)
def _chapter_and_verse(match: Match, say: Speller) -> str:
    """Read "John 3:16" as bare numbers, which also suits a person and a time of day."""
    verses = " to ".join(say.cardinal(verse) for verse in (match[3], match[4]) if verse)
    pause = "" if len(match[2]) == 1 and len(match[3]) == 2 else ","
    return f"{match[1]} {say.cardinal(match[2])}{pause} {verses}"


@rule(rf"{START}(?<!:)(?:(\d{{1,3}}):([0-5]\d) min(?:ute)?|([1-9]):([0-5]\d) (?:hour|hr))s?\b")
def _duration(match: Match, say: Speller) -> str:
    large, small = ("min", "s") if match[1] else ("h", "min")
    whole, part = int(match[1] or match[3]), int(match[2] or match[4])
    return f"{whole} {large} and {part} {small}" if part else f"{whole} {large}"


@rule(rf"{START}(?<!:)({_CLOCK}) ?[-–] ?(?=\d{{1,2}}(?::\d\d| ?[AaPp]\.?[Mm]\b))")
def _time_range(match: Match, say: Speller) -> str:
    return f"{match[1]} to "


@rule(
    rf"{START}(?<!\d:)(?P<hour>1[0-2]|0?[1-9])(?:[:.](?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?)?"
    rf" ?{_HALF_OF_DAY}"
)
def _twelve_hour_time(match: Match, say: Speller) -> str:
    minute = "" if match["minute"] in (None, "00") else f" {say.pair(match['minute'])}"
    half = f"{match['half'].upper()}M"  # run together, or espeak takes the "A" for an article
    seconds = _seconds(match["second"], say)
    return f"{say.cardinal(match['hour'])}{minute} {half}{seconds}{full_stop(match)}"


@rule(rf"{START}(?<!\d:)(2[0-4]|[01]?\d):([0-5]\d)(?::([0-5]\d)(?:\.\d++)?)?(Z\b)?(?![:.]?\d)")
def _time(match: Match, say: Speller) -> str:
    if match[2] != "00":
        minute = f" {say.pair(match[2])}"
    elif after(match).startswith(" o'clock"):
        minute = ""
    else:
        minute = " o'clock" if 1 <= int(match[1]) <= 12 else " hundred"
    return f"{say.cardinal(match[1])}{minute}{_seconds(match[3], say)}{' UTC' if match[4] else ''}"


def _seconds(digits: str | None, say: Speller) -> str:
    if digits is None or digits == "00":
        return ""
    return f" and {say.cardinal(digits)} {'second' if digits == '01' else 'seconds'}"


@rule(rf"{START}(?:([12]\d\d0)'?[sS]|([2-9]0)(?:'[sS]|S))\b|(?<!\w)'([1-9]0)[sS]\b")
def _decade(match: Match, say: Speller) -> str:
    return plural(say.year(next(filter(None, match.groups()))))


@rule(r"(?<![\w'])'(\d\d)\b(?![ ',.]\d|')")
def _short_year(match: Match, say: Speller) -> str | None:
    return say.pair(match[1]) if before(match, 4).endswith((" of ", "in ")) else None


# The one rule here that needs no digit. Without it the dash would be read as a pause.
NAMED_RANGE = rewrite(
    rf"\b({WEEKDAY}(?= ?[-–] ?{WEEKDAY}\b)|{any_of(*MONTHS)}(?= ?[-–] ?{any_of(*MONTHS)}\b))"
    r" ?[-–] ?",
    r"\1 to ",
)
RULES = (
    _year_first,
    _year_last,
    _year_and_month,
    _without_year,
    rewrite(
        rf"(\b{_MONTH} {_DAY_NUMBER}{_NTH}) ?[-–] ?(?={any_of(*MONTHS, *SHORT_MONTHS)}\b)",
        r"\1 to ",
    ),
    _day_and_month,
    _month_and_day,
    _month_and_year,
    _chapter_and_verse,
    _duration,
    _time_range,
    _twelve_hour_time,
    _time,
    rewrite(rf"{START}(\d\d?):([0-5]\d\.\d++)", r"\1 min \2 s"),  # a lap time
    _decade,
    _short_year,
)
