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


@rule(rf"{START}(?<![^\W\d]-)({FIGURE}) ?({LETTERS})(\.?)(?=( ?(?:{_SIGN}))?)")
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
    rf"(?:(?P<joint> ?[-–] ?)(?P=sign)? ?(?P<top>{FIGURE})(?![\d/:]))?"
    r"(?P<rest>(?: [MmBbTt][a-zà-ÿ]{2,10}\b){0,2})"
)
def _sign_first(match: Match, say: Speller) -> str | None:
    """Move the sign after the amount, or drop it where the currency is named there too."""
    currencies = say.vocabulary.currencies
    if match["sign"] not in currencies or re.search(r"\d ?$", before(match, 2)):
        return None
    scale = _scale_words(match["rest"], say)
    rest = match["rest"][len(scale) :]
    amount = f"{match['minus'] or ''}{match['amount']}{'-' + match['top'] if match['top'] else ''}"
    words = re.match(rf"(?: ({LETTERS}))?(?:[ ']({LETTERS}))?", rest + after(match))
    following = [word for word in words.groups() if word] if words else []
    names = {name.partition(" ")[0] for pair in currencies.values() for name in pair}
    if following[1:] and say.grammar.partitive.startswith(following[0]):
        following.pop(0)
    is_named = bool(following) and (following[0] in names or following[0] in currencies)
    return f"{amount}{scale}{'' if is_named else ' ' + _marked(match['sign'])}{rest}"


def _marked(sign: str) -> str:
    """Enclose a sign that ends in a full stop, so that the stop cannot end a sentence."""
    return f"⟨{sign}⟩" if sign.endswith((".", "/")) else sign


@rule(
    rf"{START}(?P<amount>{FIGURE}){_NO_CENTS}(?P<scale>(?: [^\W\d_]{{3,12}}+){{0,2}}?)(?: d[ei]| d')?"
    rf" ?⟨?(?P<sign>{_SIGN})⟩?(?:(?<=€)(?P<cents>\d\d)\b| (?P<code>[A-Z]{{3}})\b)?"
    rf"(?: ?/ ?(?P<per>{LETTERS}[²³]?))?"
)
def _sign_last(match: Match, say: Speller) -> str | None:
    currencies, code = say.vocabulary.currencies, match["code"]
    sign = code if code in currencies else match["sign"]
    if sign not in currencies or _scale_words(match["scale"], say) != match["scale"]:
        return None
    if match["scale"]:
        words = f"{match['amount']}{match['scale']} "
        words += say.joined(say.grammar.partitive, currencies[sign][1])
    else:
        words = _price(
            match["amount"] + ("," + match["cents"] if match["cents"] else ""), sign, say
        )
        if re.search(r"\d[-–]$", before(match, 2)):
            words = quantity(re.sub("[.,]00$", "", match["amount"]), currencies[sign], match, say)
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
    gender = say.gender(name[0].partition(" ")[0])
    units = (
        say.cardinal(1, gender) + f" {name[0]}"
        if whole == "1"
        else quantity(whole, name, None, say)
    )
    named = "{name}" in say.vocabulary.price
    return say.vocabulary.price.format(
        amount=units, cents=cents if named else say.figure(cents), name=change
    )


RULES = (_scale, _sign_first, _named, _sign_last)
