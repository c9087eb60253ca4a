"""Load what the rules know of a language: its file in `data/`, and its entries in the CLDR."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

import msgspec
from msgspec import Struct, field

from mynah_cluster.text.languages import cldr
from mynah_cluster.text.languages.cldr import Forms
from mynah_cluster.text.languages.identifiers import IdentifierCues
from mynah_cluster.text.languages.rules import Words
from mynah_cluster.text.numerals import Locale

YES_AND_NO = {
    "de": ("ja", "nein"),
    "en": ("yes", "no"),
    "es": ("sí", "no"),
    "fr": ("oui", "non"),
    "it": ("sì", "no"),
    "nl": ("ja", "nee"),
    "pt": ("sim", "não"),
}

_DATA = files(__package__) / "data"
_LANGUAGES = ("de", "es", "fr", "it", "nl", "pt")


class Table(dict[str, str]):
    """A mapping that is written as "key|other key = value", with ";" or a line between entries."""

    def __init__(self, written: str = "") -> None:
        for entry in filter(str.strip, re.split("[;\n]", written)):
            keys, value = entry.split(" = ")
            self.update(dict.fromkeys(keys.strip().split("|"), value.strip()))


def forms(written: str) -> Forms:
    """Split "hora/horas" into a singular and a plural, which may be the same word."""
    one, _, many = written.partition("/")
    return one, many or one


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A part of a language's file."""


class Grammar(_Section, frozen=True):
    """How a language spells its numbers, and makes them agree."""

    cardinals: Table = field(default_factory=Table)  # the CLDR's rule set before each gender
    genders: dict[str, Words] = {}  # the closest match wins, and else the first gender
    singulars: list[tuple[str, str]] = []  # a plural's endings, each with the singular's
    agrees_up_to: int | None = None  # larger numbers keep their counting form
    function_words: Words = field(default_factory=Words)  # and other words that are never counted
    adjectives: Words = field(default_factory=Words)  # that come first, and show no gender
    feminine_articles: Words = field(default_factory=Words)  # that make a bare number feminine
    partitive: str = ""  # between "million" and its noun
    elisions: Table = field(default_factory=Table)  # a word's form before a vowel
    full_one_before: str = ""  # a pattern for masculine nouns that take the counting form of 1
    masculine_one_before: Words = field(default_factory=Words)  # feminine nouns: "un águila"
    corrections: list[tuple[str, str, str]] = []  # to the CLDR: a rule set, a pattern, its fix
    joined: str = ""  # a pattern for the endings that make one word with a number
    decimals_together: int = 1  # so many decimals are read as one number
    years_by_hundreds: bool = False
    telephone_in_pairs: bool = False
    capital_nouns: bool = False
    dotted_ordinals: bool = False  # "3." is an ordinal, and numbers decline as in `german`
    last_regnal_ordinal: int = 100  # later monarchs have a cardinal


class Cues(_Section, frozen=True):
    """Words that show what kind of number is beside them."""

    date: Words = field(default_factory=Words)  # before "3/5"
    time: Words = field(default_factory=Words)  # before "9.20"
    clock: Words = field(default_factory=Words)  # after a time
    day_part: Words = field(default_factory=Words)  # after a bare hour: "2 da manhã"
    year: Words = field(default_factory=Words)
    range: Words = field(default_factory=Words)  # between two amounts
    start: Words | None = None  # "from", where a range's "to" needs it
    between: Words = field(default_factory=Words)  # before a range that takes "and"
    label: Words = field(default_factory=Words)  # before a number that counts nothing: "page"
    ranked: Words = field(default_factory=Words)  # nouns that an ordinal often precedes
    article: Words = field(default_factory=Words)  # singular ones, as before an ordinal
    degrees: Words = field(default_factory=Words)  # just before a temperature or an angle
    score: Words = field(default_factory=Words)  # near a result or a rating
    period: Words = field(default_factory=Words)  # after a slash that means "per"
    street: Words = field(default_factory=Words)  # after a house number
    scripture: Words = field(default_factory=Words)
    century: Words = field(default_factory=Words)  # before a Roman numeral that is an ordinal
    kings: Words = field(default_factory=Words)
    queens: Words = field(default_factory=Words)
    not_months: Words = field(default_factory=Words)  # a month's abbreviations that are also words


class Abbreviations(_Section, frozen=True, dict=True):
    """A language's abbreviations, by where they stand. A small first letter matches a capital."""

    titles: Table = field(default_factory=Table)  # before a name
    labels: Table = field(default_factory=Table)  # before a number
    ranked: Table = field(default_factory=Table)  # after an ordinal: "XIIe s."
    leading: Table = field(default_factory=Table)  # never at the end of a sentence
    trailing: Table = field(default_factory=Table)  # their full stop may also end a sentence
    endings: Table = field(default_factory=Table)  # of a compound, before a full stop
    months: Table = field(default_factory=Table)  # in lower case, and with no full stop
    weekdays: Table = field(default_factory=Table)  # likewise

    @cached_property
    def tables(self) -> tuple[Table, ...]:
        return self.titles, self.labels, self.ranked, self.leading, self.trailing

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(key for table in self.tables for key in table)


class Vocabulary(_Section, frozen=True, dict=True):
    """One locale's words and templates for what is written around numbers."""

    signs: dict[str, str]  # "~" stands for a range, and a name for a sign with several readings
    currencies: dict[str, Forms]  # by sign or code
    months: str
    fractions: dict[str, list[str]]  # alone, and then before a noun of each gender
    date: str
    time: str
    ordinals: dict[str, str]  # the CLDR's rule set for each gender and number
    day_and_month: str = ""
    month_and_year: str = ""
    first_day: str = "1"
    full_hour: str = "{hour} {hours}"
    day_periods: dict[int, str] = {}  # by their first hour, for "a.m." and "p.m."
    price: str = "{amount} {cents}"
    cents: dict[str, Forms] = {}  # by a currency's sign or code
    scales: Table = field(default_factory=Table)  # what multiplies an amount: "Mio."
    thousand: Words = field(default_factory=Words)
    units: Table = field(default_factory=Table)  # the CLDR's unit for each symbol
    unit_names: Table = field(default_factory=Table)  # where the CLDR's are not the spoken ones
    denominators: Table = field(default_factory=Table)
    and_a_half: str = "{whole} {half}"
    times: str = "{}"  # for "3x"
    regnal: str = "{}"
    web: Table = field(default_factory=Table)
    grammar: Grammar = field(default_factory=Grammar)
    cues: Cues = field(default_factory=Cues)
    identifiers: IdentifierCues = field(default_factory=IdentifierCues)
    abbreviations: Abbreviations = field(default_factory=Abbreviations)

    @cached_property
    def dotted_stems(self) -> frozenset[str]:
        """The words, in lower case, that a rule may read together with a full stop after them."""
        short = self.abbreviations
        keys = (*short.keys, *self.scales, *self.units, *self.currencies)
        stems = re.findall(r"([^\W\d]+)\.", " ".join(keys).lower())
        return frozenset([*stems, *short.months, *short.weekdays])

    @cached_property
    def quantities(self) -> Words:
        """The names of currencies and scales, and the symbols of units."""
        names = [name for pair in self.currencies.values() for name in pair]
        names += [name for written in self.scales.values() for name in forms(written)]
        symbols = (each for each in (*self.units, *self.scales, *self.currencies) if len(each) > 1)
        words = (each.partition(" ")[0].rstrip(".") for each in (*names, *symbols))
        return Words(" ".join(each for each in words if each not in self.grammar.function_words))


def vocabulary_for(locale: Locale) -> Vocabulary:
    """Return the vocabulary of a locale. A region that the CLDR does not know is ignored."""
    return _load(Locale(locale.language, cldr.data(locale).territory or ""))


class _Vocabularies(Mapping[str, Vocabulary]):
    """Each language's vocabulary, which is loaded on first use."""

    def __getitem__(self, language: str) -> Vocabulary:
        if language not in self:
            raise KeyError(language)
        return vocabulary_for(Locale(language, ""))

    def __contains__(self, language: object) -> bool:
        return language in _LANGUAGES

    def __iter__(self) -> Iterator[str]:
        return iter(_LANGUAGES)

    def __len__(self) -> int:
        return len(_LANGUAGES)


VOCABULARIES: Mapping[str, Vocabulary] = _Vocabularies()


@cache
def _load(locale: Locale) -> Vocabulary:
    own = dict(_file(locale.language))
    by_region = own.pop("regions", {})
    entries = _merged(_file("common") | _calendar(locale), own)
    for regions, changes in by_region.items():
        if locale.region in regions.split():
            entries = _merged(entries, changes)
    entries |= _money(locale, **entries.pop("money"))
    return msgspec.convert(
        entries, Vocabulary, str_keys=True, dec_hook=lambda kind, written: kind(written)
    )


@cache
def _file(name: str) -> dict[str, Any]:
    return tomllib.loads((_DATA / f"{name}.toml").read_text(encoding="utf-8"))


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Apply changes to a file's entries. A text that begins with "+" extends the earlier one."""
    merged = dict(base)
    for key, change in changes.items():
        if isinstance(change, dict):
            merged[key] = _merged(base.get(key, {}), change)
        elif isinstance(change, str) and change.startswith("+ "):
            merged[key] = f"{base[key]}\n{change[2:]}"
        else:
            merged[key] = change
    return merged


def _calendar(locale: Locale) -> dict[str, Any]:
    def table(short: list[str], full: list[str]) -> str:
        pairs = zip(short, full, strict=True)
        return "\n".join(f"{each.rstrip('.').lower()} = {name}" for each, name in pairs)

    months, weekdays = cldr.months(locale, "wide"), cldr.weekdays(locale, "wide")
    language = Locale(locale.language, "")  # some regions do not abbreviate
    return {
        "months": " ".join(months),
        "date": cldr.date_template(locale),
        "day_and_month": cldr.date_template(locale, "MMMMd"),
        "month_and_year": cldr.date_template(locale, "yMMMM"),
        "abbreviations": {
            "months": table(cldr.months(language, "abbreviated"), months),
            "weekdays": table(cldr.weekdays(language, "abbreviated"), weekdays),
        },
    }


def _money(
    locale: Locale, *, codes: str, signs: str, plain: str, names: str, cents: str, noun_at: int
) -> dict[str, dict[str, Forms]]:
    """Name each currency and its hundredth.

    A sign in `plain`, and the region's own currency, have only the noun of the CLDR's name, which
    is the word at `noun_at`: "dollars", not "Canadian dollars".
    """
    code_of = {code: code for code in codes.split()} | Table(signs)
    short, overrides, hundredths = plain.split(), Table(names), Table(cents)
    if own := cldr.own_currency(locale):
        code, sign = own
        code_of |= {code: code} | ({sign: code} if len(sign) > 1 or not sign.isalpha() else {})
        short += own

    def name(sign: str, code: str) -> Forms:
        one, many = (
            forms(overrides[code]) if code in overrides else cldr.currency_name(code, locale)
        )
        if sign in short:
            one, many = (re.split("[ -]", each)[noun_at] for each in (one, many))
        return (one.lower(), many.lower()) if noun_at == 0 else (one, many)

    return {
        "currencies": {sign: name(sign, code) for sign, code in code_of.items()},
        "cents": {
            sign: forms(hundredths.get(code, hundredths["other"]))
            for sign, code in code_of.items()
            if cldr.has_cents(code)
        },
    }
