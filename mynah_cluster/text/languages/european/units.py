"""Rules for units of measure. A symbol is a unit only after a number."""

import re

from mynah_cluster.text.languages.cldr import Forms
from mynah_cluster.text.languages.european import german
from mynah_cluster.text.languages.european.speller import START, Speller
from mynah_cluster.text.languages.european.vocabularies import forms
from mynah_cluster.text.languages.figures import FIGURE
from mynah_cluster.text.languages.rules import (
    LETTERS,
    Match,
    after,
    before,
    rewrite,
    rule,
    word_after,
    word_before,
    words_before,
)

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
    if hundred := re.fullmatch(r"100 ?(.+)", word):
        unit = _unit(hundred[1], say)
        preposition = say.signs.get("per hundred", say.signs["per"])
        return f"{preposition} 100 {say.unit(unit)[1] if unit else hundred[1]}"
    unit = _unit(word, say)
    name = say.unit(unit)[0] if unit else word
    gender = say.gender(name.partition(" ")[0])
    return say.joined(say.signs.get(f"per {gender}", say.signs["per"]), name)


def _unit(symbol: str, say: Speller) -> str | None:
    units = say.vocabulary.units
    symbol = symbol.replace("2", "²").replace("3", "³").replace("º", "°").replace(" ", "")
    return units.get(symbol) or units.get(f"{symbol}.")


@rule(
    rf"{START}(?P<amount>(?:\d{{1,3}} )?\d/\d\d?|{FIGURE})(?P<scale> [BMbm]il\w{{3,7}}+)?"
    rf"(?P<gap>[ -]?)(?P<unit>{_SYMBOL})(?:/(?P<per>(?:100 ?)?{_SYMBOL}))?(?!(?<=\w)['\d])"
    r"(?P<stop>\.(?![.\w]))?"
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
    return f"{words} {per(rate, say)}{stop}" if rate else words + stop


def _is_unit(match: Match, say: Speller) -> bool:
    """Tell a unit from the verb "ha", an initial, and a label such as "Zimmer 12 L"."""
    symbol, following = match["unit"], word_after(match)
    if symbol in say.grammar.function_words and match["gap"]:
        is_verb = (
            not match["stop"] and after(match, 1) == " " and following != say.grammar.partitive
        )
        return not is_verb
    if symbol == say.signs["-"] and re.match(r" (?:\d|[a-z]\b)", after(match)):  # Dutch "5 min 3"
        return False
    if len(symbol) > 1 or not symbol.isalpha():
        return True
    is_initial = symbol.isupper() and match["stop"] and following.istitle()
    return not is_initial and word_before(match) not in say.cues.label


@rule(rf"{START}({FIGURE}) ?[x×](?![\w²³^]| ?(?:[-+=^<>]|\d))")
def _times(match: Match, say: Speller) -> str | None:
    """Read "3x" as "three times", unless it is a term of an equation."""
    operators = [say.signs[sign].partition(" ")[0] for sign in "-+="]
    if word_after(match) == operators[0] or re.search("[=+] ?$", before(match, 2)):
        return None
    return say.inflected(forms(say.vocabulary.times), match[1]).format(match[1])


@rule(rf"/(?<=[^\W\d]/)({LETTERS})\b(?!/)")
def _per_period(match: Match, say: Speller) -> str | None:
    """Read the slash of "20 Euro/Monat", but not of "Tag/Nacht"."""
    is_rate = match[1] in say.cues.period and any(map(str.isdecimal, words_before(match)[:4]))
    return f" {per(match[1], say)}" if is_rate else None


@rule(rf"{START}({FIGURE})(?:″|\"(?= [a-zà-ÿ]))")
def _inches(match: Match, say: Speller) -> str | None:
    if match[0].endswith('"') and '"' in before(match, 200):  # it closes a quotation
        return None
    return quantity(match[1], say.unit("length-inch"), match, say)


RULES = (_inches, rewrite(rf"{START}([12])m(\d\d)\b", r"\1 m \2"), _measure, _per_period, _times)
