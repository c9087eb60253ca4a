"""Rules for amounts of money."""

import re
from typing import NamedTuple

from mynah_cluster.text.languages.english.rules import NUMBER, START, is_attributive
from mynah_cluster.text.languages.english.words import Speller
from mynah_cluster.text.languages.rules import Match, after, any_of, before, rewrite, rule


class _Currency(NamedTuple):
    """The singular and plural names of a currency, and of its hundredth."""

    one: str
    many: str
    hundredth: tuple[str, str] | None = ("cent", "cents")


def _dollars(kind: str) -> _Currency:
    return _Currency(f"{kind} dollar".lstrip(), f"{kind} dollars".lstrip())


_CURRENCIES = {
    sign: currency
    for signs, currency in {
        "$": _dollars(""),
        "US$ USD": _dollars("US"),
        "C$ CA$ CAD": _dollars("Canadian"),
        "A$ AU$ AUD": _dollars("Australian"),
        "NZ$ NZD": _dollars("New Zealand"),
        "HK$ HKD": _dollars("Hong Kong"),
        "S$ SGD": _dollars("Singapore"),
        "€ EUR": _Currency("euro", "euros"),
        "£ GBP": _Currency("pound", "pounds", ("penny", "pence")),
        "₹ INR Rs Rs.": _Currency("rupee", "rupees", ("paisa", "paise")),
        "R$ BRL": _Currency("real", "reais", ("centavo", "centavos")),
        "CHF": _Currency("Swiss franc", "Swiss francs", ("centime", "centimes")),
        "¥ JPY": _Currency("yen", "yen", None),
        "CNY RMB": _Currency("yuan", "yuan", None),
        "₩ KRW": _Currency("won", "won", None),
        "₽ RUB": _Currency("ruble", "rubles", None),
        "₱ MXN": _Currency("peso", "pesos", None),
        "₺": _Currency("lira", "lira", None),
        "₦": _Currency("naira", "naira", None),
        "₪": _Currency("shekel", "shekels", None),
        "₿ BTC": _Currency("bitcoin", "bitcoin", None),
        "¢": _Currency("cent", "cents", None),
    }.items()
    for sign in signs.split()
}
_SCALES = {"k": "thousand", "m": "million", "mm": "million", "mn": "million", "b": "billion"}
_SCALES |= {"bn": "billion", "t": "trillion", "tn": "trillion"}
_SIGN = rf"(?:(?<![A-Za-z])|(?![A-Z])){any_of(*_CURRENCIES)}"
_SCALE = r"(?ai:[ -](?:thousand|[mb]illion|trillion|lakh|crore)| ?[mbt]n|mm|[kmbt])\b|(?: [KMB]\b)"
_AMOUNT = rf"(?P<amount>{NUMBER})(?P<scale>{_SCALE})?"
_CONTINENTAL = r"\d{1,3}(?:\.\d{3}){0,4},\d\d"
_PRICED_THING = re.compile(r" (?:bill|(?:bank)?note|coin|(?:gift )?card|voucher|coupon|ticket)s?\b")
_SHILLINGS_OR_PENCE = re.compile(r"\b\d\d?[sd]$")
_CODE = any_of(*(code for code in _CURRENCIES if code.isupper() and code.isalpha()))


def ends_in_one(text: str) -> bool:
    """Whether the text ends in what may be shillings or pence, as "5s" does."""
    return bool(_SHILLINGS_OR_PENCE.search(text[-4:]))


def _amount(figure: str, scale: str | None, say: Speller) -> str:
    scale = (scale or "").strip(" -").lower()
    return f"{say.number(figure)} {_SCALES.get(scale, scale)}".rstrip()


def _money(match: Match, currency: _Currency, say: Speller) -> str:
    singular = is_attributive(match) or bool(_PRICED_THING.match(after(match)))
    whole, _, cents = match["amount"].partition(".")
    if match["scale"] or (cents and (len(cents) != 2 or not currency.hundredth)):
        name = currency.one if singular else currency.many
        return f"{_amount(match['amount'], match['scale'], say)} {name}"
    name = currency.one if singular or whole == "1" else currency.many
    words = f"{say.cardinal(whole or '0')} {name}"
    if not cents.strip("0") or not currency.hundredth:
        return words
    change = f"{say.cardinal(cents)} {currency.hundredth[not singular and cents != '01']}"
    return f"{words} and {change}" if whole.strip("0") else change


@rule(
    rf"(?P<sign>{_SIGN}) ?{_AMOUNT}(?:[-–](?P=sign)?| [-–] (?P=sign))"
    rf"(?P<top>{NUMBER})(?P<top_scale>{_SCALE})?"
)
def _range(match: Match, say: Speller) -> str:
    if "." in match["amount"] + match["top"] and not match["top_scale"]:
        return f"{match['sign']}{match['amount']} to {match['sign']}{match['top']}"
    low = _amount(match["amount"], match["scale"], say)
    high = _amount(match["top"], match["top_scale"], say)
    return f"{low} to {high} {_CURRENCIES[match['sign']].many}"


@rule(
    rf"(?P<sign>{_SIGN})(?P<low>\d{{1,3}}(?:\.\d++)?) (?P<joint>to|and|or) "
    rf"(?P=sign)(?=(?P<high>\d{{1,3}}(?:\.\d++)?)(?:{_SCALE}))"
)
def _shared_scale(match: Match, say: Speller) -> str | None:
    """Read both ends of "$5 to $10 million" as millions, but not of "$500 to $2 million"."""
    is_range = match["joint"] != "and" or before(match).lower().endswith("between ")
    if not is_range or float(match["low"]) >= float(match["high"]):
        return None
    return f"{say.number(match['low'])} {match['joint']} {match['sign']}"


@rule(
    rf"(?P<sign>{_SIGN}) ?(?P<minus>-)?{_AMOUNT}(?P<plus>\+(?! ?[\d$]))?"
    rf"(?: (?P<code>{_CODE})\b|[ -](?:dollar|euro|pound)s?\b)?"
)
def _sign_first(match: Match, say: Speller) -> str:
    words = _money(match, _CURRENCIES[match["code"] or match["sign"]], say)
    return f"{'minus ' if match['minus'] else ''}{words}{' plus' if match['plus'] else ''}"


@rule(rf"{START}{_AMOUNT} ?(?P<sign>{any_of(*_CURRENCIES)})(?!\w)")
def _sign_last(match: Match, say: Speller) -> str:
    return _money(match, _CURRENCIES[match["sign"]], say)


@rule(rf"(?<=€){_CONTINENTAL}(?!,?\d)|{START}{_CONTINENTAL}(?= ?€)")
def _continental(match: Match, say: Speller) -> str:
    """Swap the separators of euros written as "1.234,56", which is common even in English."""
    return match[0].translate(str.maketrans(",.", ".,"))


@rule(
    rf"(?:£(?P<pounds>\d[\d,]{{0,12}}) |{START}(?=\d\d?s\.? \d\d?d\b))(?P<shillings>\d\d?)s\b"
    r"(?:\.? (?P<pence>\d\d?)d\b)?(?:\.(?=[,;]| [a-z]))?"
)
def _predecimal(match: Match, say: Speller) -> str:
    """Read "£2 4s. 9d." and "5s. 6d.". A lone "5s." is more often seconds."""
    singulars = {"pounds": "pound", "shillings": "shilling", "pence": "penny"}
    return " ".join(
        f"{say.cardinal(figure)} {one if figure == '1' else many}"
        for many, one in singulars.items()
        if (figure := match[many])
    )


RULES = (
    _predecimal,
    rewrite(rf"(?<![^\s(])-(?={_SIGN}\d)", "minus "),
    _continental,
    _range,
    _shared_scale,
    _sign_first,
    _sign_last,
)
