"""Rules for units of measure. A symbol is a unit only after a number."""

import re

from mynah_cluster.text.languages.cldr import Forms
from mynah_cluster.text.languages.european import german
from mynah_cluster.text.languages.european.speller import START, Speller
from mynah_cluster.text.languages.european.vocabularies import forms
from mynah_cluster.text.languages.figures import FIGURE
from mynah_cluster.text.languages.rules import LETTERS, Match, after, before, rule, word_after

_SYMBOL = rf"(?:[°º] ?[CF]\b|[%‰°]|{LETTERS}(?:[²³]|(?<=m)[23]\b)?)"


def quantity(amount: str, noun: Forms, match: Match | None, say: Speller) -> str:
    """Put an amount, still in digits, before its noun. A `match` shows the words around them."""
    ends_range = match and re.search(rf"\d(?:[-–]| {say.signs['~']} )$", before(match))
    name = noun[1] if ends_range and amount != "1" else say.inflected(noun, amount)
    if match and say.grammar.dotted_ordinals and amount != "1" and "/" not in amount:
        name = german.declined_unit(name, match)
    if re.fullmatch(r"1\d{3}", amount):  # grouped, so that it is not read as a year
        amount = f"1'{amount[1:]}"
    return f"{amount} {name}"


def per(word: str, say: Speller) -> str:
    """Read the "/kg" or "/month" after a price or a measure."""
    unit = _unit(word, say)
    name = say.unit(unit)[0] if unit else word
    gender = say.gender(name.partition(" ")[0])
    return say.joined(say.signs.get(f"per {gender}", say.signs["per"]), name)


def _unit(symbol: str, say: Speller) -> str | None:
    units = say.vocabulary.units
    symbol = symbol.replace("2", "²").replace("3", "³").replace("º", "°").replace(" ", "")
    return units.get(symbol) or units.get(f"{symbol}.")


@rule(
    rf"{START}(?P<amount>(?:\d{{1,3}} )?\d/\d\d?|{FIGURE})(?P<scale> [Mm]il\w{{3,7}}+| [Bb]il\w{{3,6}}+)?"
    rf"(?P<gap>[ -]?)(?P<unit>{_SYMBOL})(?:/(?P<per>(?:100 ?)?{_SYMBOL}))?(?!(?<=\w)['\d])(?P<stop>\.(?![.\w]))?"
)
def _measure(match: Match, say: Speller) -> str | None:
    symbol, rate, stop = match["unit"], match["per"], match["stop"] or ""
    if rate and (unit := _unit(f"{symbol}/{rate}", say)):
        rate = None
    elif not (unit := _unit(symbol, say)) or not _is_unit(match, say):
        return None
    if f"{symbol}." in say.vocabulary.units or re.match(r" [a-zà-ÿ]|,", after(match)):
        stop = say.full_stop(match)
    name = say.unit(unit)
    if match["scale"]:
        if match["scale"][1:] not in say.vocabulary.quantities:
            return None
        words = f"{match['amount']}{match['scale']} {say.joined(say.grammar.partitive, name[1])}"
    elif match["gap"] == "-":  # "5-km-Lauf"
        words = f"{match['amount']}-{name[1]}"
    else:
        words = quantity(match["amount"], name, match, say)
    if rate:
        hundred = re.fullmatch(r"100 ?(.+)", rate)
        words += (
            f" {say.signs['per']} 100 {_plural(hundred[1], say)}"
            if hundred
            else f" {per(rate, say)}"
        )
    return words + stop


def _plural(symbol: str, say: Speller) -> str:
    unit = _unit(symbol, say)
    return say.unit(unit)[1] if unit else symbol


def _is_unit(match: Match, say: Speller) -> bool:
    """Tell a unit of one letter from an initial, and from a label such as "Zimmer 12 L"."""
    if len(match["unit"]) > 1 or not match["unit"].isalpha():
        return True
    is_initial = match["unit"].isupper() and match["stop"] and word_after(match).istitle()
    label = re.search(rf"({LETTERS}) $", before(match))
    return not is_initial and not (label and label[1] in say.cues.label)


@rule(rf"{START}({FIGURE}) ?[x×](?![\w²³^]| ?(?:[-+=^<>]|\d))")
def _times(match: Match, say: Speller) -> str | None:
    """Read "3x" as "three times", unless it is a term of an equation."""
    operators = [say.signs[sign].partition(" ")[0] for sign in "-+="]
    if word_after(match) == operators[0] or re.search("[=+] ?$", before(match, 2)):
        return None
    return say.inflected(forms(say.vocabulary.times), match[1]).format(match[1])


RULES = (_measure, _times)
