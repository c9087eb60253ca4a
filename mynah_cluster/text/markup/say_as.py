"""Read the content of SSML's `say-as`, by rewriting it in a form that the verbalizer reads so."""

import re
from collections.abc import Callable, Mapping
from datetime import date
from functools import cache
from typing import NamedTuple

import babel
from babel.dates import format_skeleton

from mynah_cluster.text.wording import Verbalizer

_MAX_DIGITS = 15
_NUMBER = re.compile(r"[-+]?\d[\d.,' ]*+")
_ORDINAL = re.compile(r"(\d[\d,. ]*+)[^\W\d]{0,4}")
_ORDINAL_FORMS = {"de": "{}.", "fr": "{}e", "nl": "{}e", "ja": "第{}", "zh": "第{}"}
_ORDINAL_FORMS |= dict.fromkeys(("es", "it", "pt"), "{}º")
_ENGLISH_SUFFIXES = {"one": "st", "two": "nd", "few": "rd", "other": "th"}
_ENGLISH_SIGNS = {"@": "at", ".": "dot", "_": "underscore", "#": "hash", "/": "slash", "*": "star"}
_ENGLISH_SIGNS |= {"&": "and", "+": "plus", "%": "percent", "$": "dollar", "=": "equals"}
_ENGLISH_SIGNS |= {"!": "exclamation mark", "?": "question mark"}
_DATE_FIELD = re.compile("y+|m+|d+")
_SKELETON = {"y": "y", "m": "MMMM", "d": "d"}
_LEAP_YEAR = 2000
_PIVOT_YEAR = 69  # as in POSIX: 68 is 2068, and 69 is 1969


class Reading(NamedTuple):
    """The words for an element's content."""

    words: str
    # The same in figures. Its sentence may need them, to inflect it or to read a unit after it.
    figures: str | None = None


def reading(content: str, attributes: Mapping[str, str], verbalizer: Verbalizer) -> Reading | None:
    """Return how to read the content, or None for a kind that is unknown or does not fit it."""
    kind = attributes.get("interpret-as", "").lower().removeprefix("vxml:")
    order = attributes.get("format", "").lower()
    if kind == "number" and order in _KINDS:  # as Azure and IBM write it
        kind = order
    if kind == "date":
        return _date(content, order, verbalizer)
    return _KINDS[kind](content, verbalizer) if kind in _KINDS else None


def _characters(content: str, verbalizer: Verbalizer) -> Reading:
    """Name each character. Commas keep a letter such as A from being read as a word."""
    signs = _ENGLISH_SIGNS if verbalizer.locale.language == "en" else {}
    names, name = [], cache(verbalizer.verbalize)
    for character in re.findall(r"\w[\u0300-\u036f\u0900-\u0903\u093a-\u094f]*|\W", content):
        if character[0].isalpha():
            capital = character.upper()
            names.append(f"{capital if len(capital) == len(character) else character},")
        else:
            names.append(signs.get(character) or name(character) or ",")
    spelled = re.sub(r"(?: ?,)+", ",", " ".join(names)).lstrip(", ")
    return Reading(spelled if spelled.endswith("A,") else spelled.rstrip(","))


def _digits(content: str, verbalizer: Verbalizer) -> Reading:
    """Name each digit, and leave any words as they are."""
    point = "." if verbalizer.locale.language == "en" else ","
    if re.fullmatch(rf"\d++[{point}]\d++", content):
        content = content.replace(point, _name_of(point, verbalizer))
    return Reading(_in_groups(content, verbalizer))


def _telephone(content: str, verbalizer: Verbalizer) -> Reading:
    number = re.sub(r"^\(?\+", lambda _: _name_of(" + ", verbalizer), content).lstrip("(")
    return Reading(_in_groups(number, verbalizer))


def _in_groups(content: str, verbalizer: Verbalizer) -> str:
    groups = re.sub(r"(?<=\d)[-./() ]++(?=\d)|(?<=\d)-(?=\w)", ", ", content)
    name = cache(verbalizer.verbalize)
    named = re.sub(r"\d", lambda digit: f" {name(digit[0])} ", groups)
    return " ".join(named.split()).replace(" ,", ",")


def _name_of(sign: str, verbalizer: Verbalizer) -> str:
    """Return a sign's name, which the verbalizer gives only between two numbers."""
    two = verbalizer.verbalize("2")
    return verbalizer.verbalize(f"2{sign}2").removeprefix(two).removesuffix(two)


def _cardinal(content: str, verbalizer: Verbalizer) -> Reading | None:
    if not _NUMBER.fullmatch(content):
        return None
    if content.isdecimal():
        if len(content) > _MAX_DIGITS:
            return None
        content = f"{int(content):,}".replace(",", " ")  # in groups, it is no year and no code
    return Reading(verbalizer.verbalize(content), content)


def _ordinal(content: str, verbalizer: Verbalizer) -> Reading | None:
    match, language = _ORDINAL.fullmatch(content), verbalizer.locale.language
    if not match or len(digits := re.sub(r"\D", "", match[1])) > _MAX_DIGITS:
        return None
    number = int(digits)
    if language == "en":
        figures = f"{number}{_ENGLISH_SUFFIXES[babel.Locale('en').ordinal_form(number)]}"
    elif (language, number) == ("fr", 1):
        figures = "1er"
    elif language in _ORDINAL_FORMS:
        figures = _ORDINAL_FORMS[language].format(number)
    else:
        return None
    if language == "de":  # where the full stop makes an ordinal only within a phrase
        words = " ".join(verbalizer.verbalize(f"der {figures} Platz").split()[1:-1])
    else:
        words = verbalizer.verbalize(figures)
    is_ordinal = words.rstrip(".") != verbalizer.verbalize(str(number))
    return Reading(words, figures) if is_ordinal else None


def _date(content: str, order: str, verbalizer: Verbalizer) -> Reading | None:
    """Write a date with its month's name, given the order of its fields, as in "dmy"."""
    runs = _DATE_FIELD.findall(order)
    if not runs or re.search(r"[^\W\d]", content):  # the verbalizer knows the locale's order
        return _as_written(content, verbalizer)
    numbers = re.findall(r"\d+", content)
    if len(numbers) == 1 < len(runs):  # with no separators, as in 20310309
        widths = (max(len(run), 2) if run != "y" else 4 for run in runs)
        packed = re.fullmatch("".join(rf"(\d{{{width}}})" for width in widths), content)
        numbers = list(packed.groups()) if packed else []
    if len(numbers) != len(runs):
        return None
    fields = {run[0]: number for run, number in zip(runs, numbers, strict=True)}
    if fields.keys() == {"d"}:
        return _ordinal(fields["d"], verbalizer) or _cardinal(fields["d"], verbalizer)
    year = int(fields.get("y", _LEAP_YEAR))
    if len(fields.get("y", "")) == 2:
        year += 2000 if year < _PIVOT_YEAR else 1900
    try:
        day = date(year, int(fields.get("m", 1)), int(fields.get("d", 1)))
        if len(fields) == len(_SKELETON):
            return Reading(day.isoformat())
        skeleton = "".join(symbol for field, symbol in _SKELETON.items() if field in fields)
        return Reading(format_skeleton(skeleton, day, locale=_babel_locale(verbalizer)))
    except (ValueError, OverflowError, KeyError, babel.UnknownLocaleError):
        return None


def _babel_locale(verbalizer: Verbalizer) -> babel.Locale:
    language, region = verbalizer.locale.language, verbalizer.locale.region
    try:
        return babel.Locale(language, region or None)
    except babel.UnknownLocaleError:
        return babel.Locale(language)


def _alone(content: str, verbalizer: Verbalizer) -> Reading:
    """Read it without its neighbours, which could make a fraction look like a date."""
    return Reading(verbalizer.verbalize(re.sub(r"(?<=\d)\+(?=\d+/)", " ", content)))


def _as_written(content: str, verbalizer: Verbalizer) -> Reading:
    return Reading(content)


_KINDS: dict[str, Callable[[str, Verbalizer], Reading | None]] = {
    **dict.fromkeys(("characters", "spell-out", "verbatim", "letters"), _characters),
    **dict.fromkeys(("digits", "number_digit"), _digits),
    **dict.fromkeys(("telephone", "phone"), _telephone),
    **dict.fromkeys(("cardinal", "number"), _cardinal),
    "ordinal": _ordinal,
    "fraction": _alone,
    **dict.fromkeys(("time", "currency", "unit", "address", "email", "url"), _as_written),
}
