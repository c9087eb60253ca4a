"""Rules for symbols that are read as words."""

import re

from mynah_cluster.text.languages.european.speller import Speller
from mynah_cluster.text.languages.rules import Match, after, before, rule, word_after

_ALIASES = {"<=": "≤", ">=": "≥", "!=": "≠", "==": "=", "+/-": "±", "÷": "/", "−": "-", "§§": "§"}
_POWERS = {"2": "²", "3": "³"}


@rule(r"\^(?<=[\w)]\^)\{?(?:([23])(?![.,]?\d)|(?=[\w(-]))")
def _power(match: Match, say: Speller) -> str:
    if match[1] and before(match, 1).isdigit() and word_after(match) in say.vocabulary.units:
        return f" {say.signs['^']} {match[1]}"  # a unit is read only after digits
    return f" {say.signs[_POWERS[match[1]] if match[1] else '^']} "


@rule(r"[<>](?<![-=<>].)(?:(?<= .)(?= )|(?= ?[$£€]?\d)|(?<=\b\w.)(?=\w\b))")
def _comparison(match: Match, say: Speller) -> str:
    is_menu = re.search(r"[^\W\d]{3} $", before(match)) and after(match, 2).isupper()
    return "," if match[0] == ">" and is_menu else f" {say.signs[match[0]]} "


@rule(r"[#~](?= ?[$£€]?\d)(?<!\w.)")
def _number_or_about(match: Match, say: Speller) -> str:
    return f" {say.signs['#' if match[0] == '#' else '≈']} "


# These come before the numbers are read, because they look for digits.
DIGIT_RULES = (_power, _comparison, _number_or_about)


@rule(r"={3,}+|[-=]>|([<>!=]=|\+/-|§§|°[CF]\b|[+×÷−=%&°@≤≥≠≈±√∞π§€$£])")
def _sign(match: Match, say: Speller) -> str:
    sign, vocabulary = match[1], say.vocabulary
    if not sign:
        return ", "
    if sign in vocabulary.currencies:
        return f" {vocabulary.currencies[sign][1]} "
    if sign in vocabulary.units:
        return f" {say.unit(vocabulary.units[sign])[1]} "
    return f" {say.signs[_ALIASES.get(sign, sign)]} "


RULES = (_sign,)
