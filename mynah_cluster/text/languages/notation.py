"""Rules that rewrite raised, lowered and fraction characters as plain digits, in any language."""

import re
import unicodedata
from typing import Any

from mynah_cluster.text.languages.rules import Match, Rule, before, rule


def _decomposed(characters: str) -> str:
    return unicodedata.normalize("NFKC", characters).replace("⁄", "/").replace("−", "-")


@rule(r"[¼-¾⅐-⅞₀-₉](?:(?<=[₀-₉])[₀-₉]*+)?")
def _fraction_or_subscript(match: Match, say: object) -> str:
    return _decomposed(match[0])


@rule(r"⁻?[⁰¹²³⁴-⁹]++")
def _superscript(match: Match, say: object) -> str | None:
    """Read an exponent after a number or a letter. After a word or a year it is a footnote."""
    base = before(match, 5)
    if match[0] in "²³" and re.search(r"(?:[\d /][kcdm]?m|[\d /](?:ft|mi|in)|/s)$", base):
        return None
    is_power = re.search(r"(?:[\d)]|(?<![^\W\d])[A-Za-z]{1,2})$", base)
    is_year = re.search(r"(?<![\d.,])(?:1[1-9]|20)\d\d$", base)
    return f"^{_decomposed(match[0])}" if is_power and not is_year else ""


RULES: tuple[Rule[Any], ...] = (_fraction_or_subscript, _superscript)
