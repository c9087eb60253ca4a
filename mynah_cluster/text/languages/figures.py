"""Spell a figure, which is digits with a locale's separators, in any language but English."""

import re
from collections.abc import Mapping

from mynah_cluster.text.languages.cldr import decimal_mark
from mynah_cluster.text.numerals import Locale, spelled

FIGURE = r"(?:[1-9]\d{0,2}(?: \d{3}){1,4}(?!\d)|\d++)(?:[.,'٫٬]\d++)*+"

_MAX_PLAIN_DIGITS = 9  # a longer number without separators is read digit by digit


def value(figure: str, locale: Locale) -> int | None:
    """Return a whole number's value, or None for a decimal, or for digits that are no amount."""
    if figure.isdecimal():
        is_padded = figure[0] == "0" and len(figure) > 1
        return None if is_padded or len(figure) > _MAX_PLAIN_DIGITS else int(figure)
    separator = "[ '٬,]" if decimal_mark(locale) == "." else "[ '.]"
    lakhs = r"(?:,\d\d){0,4}" if locale.language in ("hi", "ne", "ta") else ""
    if re.fullmatch(rf"[1-9]\d{{0,2}}{lakhs}(?:{separator}\d{{3}}){{1,4}}", figure):
        return int(re.sub(r"\D", "", figure))
    return None


def whole(figure: str, locale: Locale) -> str | None:
    if (number := value(figure, locale)) is not None:
        return spelled(number, locale)
    return digits(figure, locale) if figure.isdecimal() else None


def digits(figure: str, locale: Locale) -> str | None:
    words = [spelled(int(digit), locale) or "" for digit in figure]
    return " ".join(words) if all(words) else None


def in_words(figure: str, locale: Locale, signs: Mapping[str, str], together: int = 1) -> str:
    """Spell a whole number or a decimal, or else each group of digits and each separator.

    Up to `together` decimals are read as one number.
    """
    if words := whole(figure, locale):
        return words
    mark = decimal_mark(locale)
    units, _, decimals = figure.rpartition(mark)
    if decimals.isdecimal() and (words := whole(units, locale)):
        spell = whole if len(decimals) <= together else digits
        return f"{words} {signs[mark]} {spell(decimals, locale)}"
    parts = re.findall(r"\d+|[.,]", figure)
    return " ".join(filter(None, (signs.get(part) or whole(part, locale) for part in parts)))
