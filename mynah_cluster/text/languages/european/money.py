"""Rules for amounts of money, and for words that multiply an amount, such as "Mio."."""

import re

from mynah_cluster.text.languages.european.speller import START, Speller
from mynah_cluster.text.languages.european.units import per, quantity
from mynah_cluster.text.languages.european.vocabularies import forms
from mynah_cluster.text.languages.figures import FIGURE
from mynah_cluster.text.languages.rules import LETTERS, Match, after, before, rule, word_after

_SIGN = r"U\$[SD]|[A-Z]{0,3}\$|[€£¥₹₽₩₿₡₲]|(?:[A-Z]{3}|S/\.?|S?[Ff]rs?\.|Bs\.?)(?![^\W\d])"
_NO_CENTS = r"(?:[.,][-–—]{1,2}(?![\w-]))?"
_CENTS = re.compile(r"(.+)[.,](\d\d)")


@rule(rf"{START}(?<![^\W\d]-)({FIGURE}) ?({LETTERS})(?!\.\w)(\.?)(?=( ?(?:{_SIGN}))?)")
def _scale(match: Match, say: Speller) -> str | None:
    """Spell out a scale. One letter needs a currency beside it, as "2 M" may be anything."""
    amount, word, stop = match[1], match[2], match[3]
    scales = say.vocabulary.scales
    is_money = match[4] or re.search(r"[$€£] ?$", before(match, 2))
    if len(word) == 1 and not (is_money or (word in "kM" and say.is_noun(word_after(match)))):
        return None
    if f"{word}." in scales:
        stop = say.full_stop(match)
    if word in say.vocabulary.thousand and (number := say.value(amount)) and number < 1000:
        return f"{number} 000{stop}"
    if not (name := scales.get(word) or scales.get(f"{word}.")):
        return None
    return f"{amount} {say.inflected(forms(name), amount)}{stop}"


def _scale_words(text: str, say: Speller) -> str:
    """Return the words such as " mil millones" that a text starts with."""
    names = {name for each in say.vocabulary.scales.values() for name in forms(each)}
    end = 0
    while (word := re.match(rf" ({LETTERS})", text[end:])) and word[1] in names:
        end += word.end()
    return text[:end]


@rule(
    rf"(?<![^\W\d])(?P<sign>{_SIGN}) ?(?P<minus>-)?(?P<amount>{FIGURE}){_NO_CENTS}"
    rf"(?: ?[-–] ?(?P=sign)? ?(?P<top>{FIGURE})(?![\d/:]))?"
    r"(?P<rest>(?: [MmBbTt][a-zà-ÿ]{2,10}\b){0,2})"
)
def _sign_first(match: Match, say: Speller) -> str | None:
    """Move the sign after the amount, or drop it where the currency is named there too."""
    currencies = say.vocabulary.currencies
    if match["sign"] not in currencies or _closes_an_amount(match):
        return None
    scale = _scale_words(match["rest"], say)
    rest = match["rest"][len(scale) :]
    amount = f"{match['minus'] or ''}{match['amount']}{'-' + match['top'] if match['top'] else ''}"
    if re.search(r"\d $", before(match, 2)):  # so that "dia 21 R$ 500" is not 21 500
        amount = f", {amount}"
    if _names_a_currency(rest + after(match), say):
        return f"{amount}{scale}{rest}"
    # The brackets keep the full stop of "Fr." from being taken for a sentence's.
    sign = f"⟨{match['sign']}⟩" if match["sign"].endswith((".", "/")) else match["sign"]
    return f"{amount}{scale} {sign}{rest}"


def _closes_an_amount(match: Match) -> bool:
    """Whether a sign between two numbers belongs to the first: "12€50", but not "in 2021 € 5"."""
    if re.search(r"\d$", earlier := before(match, 6)):
        return True
    is_spaced = match.end("sign") < match.start("amount") and match["sign"] != "R$"
    return is_spaced and bool(re.search(r"\d(?<!\b(?:19|20)\d\d) $", earlier))


def _names_a_currency(text: str, say: Speller) -> bool:
    """Whether a text starts as " MXN" or " de pesos" does."""
    currencies = say.vocabulary.currencies
    word = re.match(rf" (?:d[ei] |d')?({LETTERS})", text)
    names = (name.partition(" ")[0] for pair in currencies.values() for name in pair)
    return word is not None and (word[1] in currencies or word[1] in names)


@rule(
    rf"{START}(?P<amount>{FIGURE}){_NO_CENTS}(?P<scale>(?: [^\W\d_]{{3,12}}+){{0,2}}?)"
    rf"(?: d[ei]| d')? ?⟨?(?P<sign>{_SIGN})⟩?"
    rf"(?:(?<=€)(?P<cents>\d\d)\b| (?P<code>[A-Z]{{3}})\b)?"
    rf"(?: ?/ ?(?P<per>{LETTERS}[²³]?))?"
)
def _sign_last(match: Match, say: Speller) -> str | None:
    currencies, code = say.vocabulary.currencies, match["code"]
    sign = code if code in currencies else match["sign"]
    if sign not in currencies or _scale_words(match["scale"], say) != match["scale"]:
        return None
    amount, scale, name = match["amount"], match["scale"], currencies[sign]
    if scale:
        partitive = "" if scale.split()[-1] in say.vocabulary.thousand else say.grammar.partitive
        words = f"{amount}{scale} {say.joined(partitive, name[1])}"
    elif re.search(r"\d[-–]$", before(match, 2)):  # the end of a range
        words = quantity(amount, name, match, say)
    else:
        words = _price(f"{amount},{match['cents']}" if match["cents"] else amount, sign, say)
    words += f" {code}" if code and code != sign else ""
    return words + (f" {per(match['per'], say)}" if match["per"] else "") + say.full_stop(match)


@rule(rf"{START}(?P<amount>{FIGURE})(?:(?<=[.,]\d\d)|[.,][-–]) (?P<name>{LETTERS})")
def _named(match: Match, say: Speller) -> str | None:
    """Read the cents of "12,50 Euro"."""
    if re.search(r"\d[-–]$", before(match, 2)):
        return None
    signs = (sign for sign, name in say.vocabulary.currencies.items() if match["name"] in name)
    sign = next(signs, None)
    return sign and _price(match["amount"], sign, say)


def _price(amount: str, sign: str, say: Speller) -> str:
    name, hundredth = say.vocabulary.currencies[sign], say.vocabulary.cents.get(sign)
    priced = _CENTS.fullmatch(amount)
    if not (priced and hundredth):
        return quantity(amount, name, None, say)
    whole, cents = priced[1], str(int(priced[2]))
    if say.value(whole) is None:  # separators of another locale, as in "1,299.00"
        whole = re.sub("[.,]", "'", whole)
    if cents == "0":
        return quantity(whole, name, None, say)
    change = say.inflected(hundredth, cents)
    if whole == "0":
        return f"{cents} {change}"
    units, template = quantity(whole, name, None, say), say.vocabulary.price
    if whole == "1":  # a price has no case: "ein Euro fünfzig"
        units = f"{say.cardinal(1, say.gender(name[0].split()[0]))} {name[0]}"
    # Spelled now if no noun follows, so that it does not agree with the next word.
    cents = cents if "{name}" in template else say.figure(cents)
    return template.format(amount=units, cents=cents, name=change)


RULES = (_scale, _sign_first, _named, _sign_last)
