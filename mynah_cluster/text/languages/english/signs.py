"""Rules for symbols that are read as words."""

import re
import unicodedata

from mynah_cluster.text.languages import notation
from mynah_cluster.text.languages.english import units
from mynah_cluster.text.languages.english.words import Speller
from mynah_cluster.text.languages.rules import (
    Match,
    after,
    any_of,
    before,
    rewrite,
    rule,
    word_after,
)

_WORDS = {
    "&": "and",
    "&&": "and",
    "@": "at",
    "%": "percent",
    "+": "plus",
    "++": "plus plus",
    "=": "equals",
    "==": "equals",
    "===": "equals",
    "!=": "is not equal to",
    "≠": "is not equal to",
    "<=": "less than or equal to",
    "≤": "less than or equal to",
    ">=": "greater than or equal to",
    "≥": "greater than or equal to",
    "≈": "approximately",
    "±": "plus or minus",
    "+/-": "plus or minus",
    "−": "minus",
    "×": "times",
    "÷": "divided by",
    "√": "the square root of",
    "∞": "infinity",
    "π": "pi",
    "°": "degrees",
    "°C": "degrees Celsius",
    "°F": "degrees Fahrenheit",
    "§": "section",
    "§§": "sections",
    "¶": "paragraph",
    "©": "copyright",
    "$": "dollars",
    "€": "euros",
    "£": "pounds",
    "¥": "yen",
}
_POWERS = {"2": "squared", "3": "cubed"}


@rule(r"(?<=[\w)]) ?\^ ?\{?(?:([23])(?!\.?\d)|(?=[\w(-]))")
def _power(match: Match, say: Speller) -> str:
    if match[1] and before(match, 1).isdigit() and units.is_symbol(word_after(match).rstrip("²³")):
        return f" to the power of {match[1]}"  # a unit is read only after digits
    return f" {_POWERS[match[1]]}" if match[1] else " to the power of "


@rule(
    r"(?<![-=<>])(?:(?<= )[<>](?= )|[<>](?= ?[$£€]?\.?\d)|(?<=\b\w)[<>](?=\w\b)"
    r"|(?<=\b\w )[<>](?=\w\b(?![>@]))|(?<![^ ]\w)(?<=\w)[<>](?= \w\b))"
)
def _comparison(match: Match, say: Speller) -> str | None:
    if match[0] == ">" and re.search(r"[A-Z][a-z]+ $", before(match)) and after(match, 2).isupper():
        return ","  # a menu path, such as "File > Open"
    return "less than" if match[0] == "<" else "greater than"


# These come before the numbers are read, because they make digits or look for them.
DIGIT_RULES = (
    *notation.RULES,
    _power,
    _comparison,
    rewrite(r"(?<=[\d%]) ?(?:→|->) ?(?=[$£€]?\d)", " to "),
    rewrite(r"~ ?(?=[$£€]?\d)", "about "),
)


@rule(r"#(?:(?<=\b[A-G]#)(?!\w)|(?<!\w#)(?=[A-Za-z]))")
def _hash(match: Match, say: Speller) -> str:
    return "sharp" if before(match, 1).isalpha() else "hashtag"


@rule(rf"(?:={{4,}}+|\+{{3,}}+|\${{2,}}+|[-=]>)|({any_of(*_WORDS)})")
def _sign(match: Match, say: Speller) -> str:
    return f" {_WORDS[match[1]]} " if match[1] else ", "


@rule(r"(?![\x00-\x7f])[^\W_]")
def _other_numeral(match: Match, say: Speller) -> str | None:
    """Read any remaining character that Unicode calls a digit, such as a stray superscript."""
    digit = unicodedata.digit(match[0], None)
    return None if digit is None else say.digits(str(digit))


RULES = (_hash, rewrite(r"\$(?=[A-Za-z{])", " "), _sign, _other_numeral)
