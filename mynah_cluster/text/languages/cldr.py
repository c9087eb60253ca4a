"""Look up a locale's separators, dates, currencies, units and plurals in the Unicode CLDR.

Babel reads a locale's file on first use, which takes a few milliseconds.
"""

import re
from functools import lru_cache

import babel
from babel import numbers, units

from mynah_cluster.text.numerals import Locale

Forms = tuple[str, str]  # a singular and a plural

_ALIASES = {"cmn": "zh", "tl": "fil"}
_DATE_FIELDS = {"d": "{day}", "M": "{month}", "y": "{year}"}


@lru_cache(maxsize=256)
def data(locale: Locale) -> babel.Locale:
    """Return the data of the locale, or else of its language, or else the CLDR's defaults."""
    language = _ALIASES.get(locale.language, locale.language)
    for region in (locale.region or None, None):
        if re.fullmatch(r"[a-z]{2,3}_\w{0,3}", f"{language}_{region or ''}", re.ASCII):
            try:
                return babel.Locale(language, region)
            except babel.UnknownLocaleError:
                continue
    return babel.Locale("root")


@lru_cache(maxsize=256)
def decimal_mark(locale: Locale) -> str:
    return numbers.get_decimal_symbol(data(locale))


def date_template(locale: Locale, skeleton: str = "") -> str:
    """Return a template such as "{day} de {month}", for a skeleton or for the whole date."""
    found = data(locale)
    pattern = found.datetime_skeletons[skeleton] if skeleton else found.date_formats["long"]
    fields = r"'([^']*)'|([dMy])\2*"
    return re.sub(fields, lambda field: field[1] or _DATE_FIELDS[field[2]], pattern.pattern)


def months(locale: Locale, width: str) -> list[str]:
    return [name for _, name in sorted(data(locale).months["format"][width].items())]


def weekdays(locale: Locale, width: str) -> list[str]:
    return [name for _, name in sorted(data(locale).days["format"][width].items())]


def currency_name(code: str, locale: Locale) -> Forms:
    one, many = (numbers.get_currency_name(code, count, data(locale)) for count in (1, 2))
    return one, many


def own_currency(locale: Locale) -> tuple[str, str] | None:
    """Return the code of the region's currency, and the sign that it has there."""
    for code in numbers.get_territory_currencies(locale.region) if locale.region else ():
        return code, numbers.get_currency_symbol(code, data(locale))
    return None


def has_cents(code: str) -> bool:
    return numbers.get_currency_precision(code) == 2


@lru_cache(maxsize=1024)
def unit_name(unit: str, locale: Locale) -> Forms:
    """Return the names of a unit such as "length-kilometer"."""
    one, many = (
        " ".join(units.format_unit(count, unit, locale=data(locale)).split()[1:])
        for count in (1, 2)
    )
    return one.replace("’", "'"), many.replace("’", "'")
