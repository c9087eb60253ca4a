"""Rules for dates. The day always comes before the month, unless the year comes first."""

import re
from functools import cache

from mynah_cluster.text.languages.european.speller import END, START, Speller
from mynah_cluster.text.languages.rules import (
    LETTERS,
    Match,
    Rule,
    after,
    any_of,
    before,
    is_common_fraction,
    rule,
    word_after,
    word_before,
    words_after,
    words_before,
)

_DAY, _MONTH = r"(?P<day>3[01]|[12]\d|0?[1-9])", r"(?P<month>1[0-2]|0?[1-9])"
_YEAR = r"[12]\d{3}"
_ALONE = rf"{START}(?<!\d-\d\d-)(?<!\b\d\d\d-)"
_SHORT_NAME = r"[^\W\d_]{2,5}+"
_EARLIER_DATE = re.compile(r"\b\d\d?[./]\d\d?\.?(?: ?[-–] ?| \w{1,4} )$")
_LATER_DATE = r"(?P<dash> ?[-–] ?(?=\d\d?[./]\d))?"


def _spoken(match: Match, say: Speller, year: str | None) -> str:
    template = say.vocabulary.date if year else say.vocabulary.day_and_month
    month = say.months[int(match["month"]) - 1]
    words = template.format(day=int(match["day"]), month=month, year=year and say.figure(year))
    return f"{words} {say.signs['~']} " if match.groupdict().get("dash") else words


def _has_cue(match: Match, say: Speller) -> bool:
    """Whether a word such as "on", a weekday or another date comes before."""
    word = next(each for each in words_before(match) if each not in (",", ":", "(")).lower()
    is_weekday = any(word in name.lower().split("-") for name in _weekdays(say).values())
    return word in say.cues.date or is_weekday or bool(_EARLIER_DATE.search(before(match)))


def _weekdays(say: Speller) -> dict[str, str]:
    return say.vocabulary.abbreviations.weekdays


@rule(rf"{START}(?P<year>{_YEAR})([-/]){_MONTH}\2{_DAY}(?:T(?=\d\d:)|\b(?![-/.]\d))")
def _year_first(match: Match, say: Speller) -> str:
    return _spoken(match, say, match["year"]) + ", " * match[0].endswith("T")


@rule(
    rf"{_ALONE}{_DAY}([./-]|\. ){_MONTH}\2(?P<year>{_YEAR}|\d\d)\b"
    rf"(?![.,/]\d|-\d++(?![./])){_LATER_DATE}"
)
def _year_last(match: Match, say: Speller) -> str | None:
    """Read a date. With a short year, "3.11.24" may also be a version."""
    if len(match["year"]) == 2 and match[2] != "/":
        is_padded = len(match["day"] + match["month"]) == 4 and match[2] != ". "
        is_part = re.search(r"\d-$", before(match, 2)) or word_before(match) in say.cues.label
        if is_part or not (is_padded or _has_cue(match, say)):
            return None
    return _spoken(match, say, match["year"])


@rule(rf"{_ALONE}{_DAY}/{_MONTH}\b{END}{_LATER_DATE}")
def _slashed(match: Match, say: Speller) -> str | None:
    """Read a date in "le 3/4 à midi", but not in "le 3/4 du gâteau" or "note de 10/10"."""
    following = word_after(match)
    is_part = say.is_noun(following) or following.startswith(say.grammar.partitive[:1] or " ")
    is_padded = "0" in (match["day"][0], match["month"][0])
    if is_common_fraction(int(match["day"]), int(match["month"])) and is_part and not is_padded:
        return None
    is_score = say.cues.score.any_of(words_before(match)[:4]) and match["month"] in ("5", "10")
    is_late = int(match["day"]) > 12 and len(match["month"]) == 2
    is_date = is_padded or is_late or (_has_cue(match, say) and not is_score)
    return _spoken(match, say, None) if is_date else None


@rule(rf"{_ALONE}{_DAY}\.{_MONTH}(?:\.(?!\d)|\b(?![.,:]\d)){_LATER_DATE}")
def _dotted(match: Match, say: Speller) -> str | None:
    """Read "am 3.5." as a date, but not "Version 3.5." or "bis 12.10 Uhr"."""
    has_stop = match[0].rstrip(" -–").endswith(".")
    if not say.grammar.dotted_ordinals or word_before(match) in say.cues.label:
        return None
    if has_stop:
        is_padded = "0" in (match["day"][0], match["month"][0])
        is_time = word_before(match) in say.cues.time and word_before(match) not in say.cues.date
        is_date = not is_time and (
            is_padded or _has_cue(match, say) or not say.ends_sentence(match)
        )
    else:
        is_date = word_before(match).lower() in ("am", "vom") and not say.is_counted(match)
    if not is_date:
        return None
    return _spoken(match, say, None) + say.full_stop(match)


@rule(rf"{_ALONE}(?<!\d-)(?P<month>1[0-2]|0[1-9])/(?P<year>(?:19|20)\d\d)\b{END}")
def _month_and_year(match: Match, say: Speller) -> str | None:
    if word_before(match) in say.cues.label:  # a law's number
        return None
    month = say.months[int(match["month"]) - 1]
    return say.vocabulary.month_and_year.format(month=month, year=say.figure(match["year"]))


@rule(
    rf"(?:{START}(?P<day>\d\d?(?:\. ?|(?:\.?[º°]|er)? (?:de )?))|(?<!\w)(?=\w+\.?(?: de)? \d{{4}}))"
    rf"(?P<name>{_SHORT_NAME})\b\.?"
)
def _short_month(match: Match, say: Speller) -> str | None:
    """Expand a month after a day or before a year. One that is also a word needs more."""
    month = say.vocabulary.abbreviations.months.get(match["name"].lower())
    if not month or month.lower() == match["name"].lower():
        return None
    if match["name"] in say.cues.not_months:
        has_year = re.match(rf"(?: de|,)? {_YEAR}", after(match))
        if not (match["day"] and (has_year or _has_cue(match, say))):
            return None
    return f"{match['day'] or ''}{month}{say.full_stop(match)}"


@rule(rf"{START}(0?1|0[2-9])(?=(?: \w{{1,3}} \d\d?)? (?:de )?({LETTERS}))")
def _first_or_padded_day(match: Match, say: Speller) -> str | None:
    if not say.month(match[2]) or match[2] in say.cues.not_months:
        return None
    is_elided = before(match, 1) == "'"  # "l'1 maggio" is "l'uno maggio"
    return say.vocabulary.first_day if int(match[1]) == 1 and not is_elided else match[1][-1]


def with_weekday_ranges(line: str, say: Speller) -> str:
    """Expand "Mo-Fr" and "seg. a sex.", which need no digit."""
    return _range_rule(tuple(_weekdays(say))).apply(line, say)


@cache
def _range_rule(names: tuple[str, ...]) -> Rule[Speller]:
    day = any_of(*names, *map(str.title, names))
    return Rule(
        re.compile(rf"\b({day})\.?(?: ?[-–] ?| (t/m|{LETTERS}) )({day})\b\.?"), _weekday_range
    )


def _weekday_range(match: Match, say: Speller) -> str | None:
    first, last = (_weekdays(say)[each.lower()] for each in (match[1], match[3]))
    if first == last:
        return None
    if match[2] and match[2] not in say.cues.range:
        return None
    return f"{first} {match[2] or say.signs['~']} {last}{say.full_stop(match)}"


@rule(rf"(?<![\w'])(?<!\d )({_SHORT_NAME})\.?(?=,? \d)")
def _weekday(match: Match, say: Speller) -> str | None:
    """Expand a weekday before a date or a time."""
    if not (name := _weekdays(say).get(match[1].lower())):
        return None
    is_marked = match[0].endswith(".") or match[1] not in say.grammar.function_words
    is_dated = re.match(r",? \d\d?(?:[:/h-]\d|\.\d\d?\.|[:.]\d\d ?(?:[-–]|U))", after(match))
    return name if is_marked and (is_dated or any(map(say.month, words_after(match)[:4]))) else None


RULES = (
    _weekday,
    _year_first,
    _year_last,
    _slashed,
    _dotted,
    _month_and_year,
    _short_month,
    _first_or_padded_day,
)
