"""Spell whole numbers by the Unicode CLDR's rules."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfError

CARDINAL = "spellout-numbering"
YEAR = "spellout-numbering-year"

_RULE_FILES = frozenset(RbnfEngine.get_supported_languages())
_RULE_FILE_ALIASES = {"nb": "no", "tl": "fil", "cmn": "zh", "zh_TW": "zh_Hant", "zh_HK": "zh_Hant"}
# From here up, the library drops a word ("thousand") that ICU says, which changes the number.
_WRONG_FROM = {"ga": 20_000, "lt": 100_000}


class Locale(NamedTuple):
    """A language and a region, such as ("de", "CH"). The region may be empty."""

    language: str
    region: str

    @classmethod
    def parse(cls, tag: str) -> "Locale":
        language, *rest = re.split("[-_]", tag.strip())
        regions = [part.upper() for part in rest if len(part) in (2, 3)]
        return cls(language.lower(), regions[0] if regions else "TW" if "Hant" in rest else "")


@lru_cache(maxsize=4096)
def spelled(number: int, locale: Locale, rules: str = CARDINAL) -> str | None:
    """Spell a whole number, or return None if the language has no rule for it."""
    names = (_RULE_FILE_ALIASES.get(name, name) for name in ("_".join(locale), locale.language))
    name = next((name for name in names if name in _RULE_FILES), None)
    if name is None or number >= _WRONG_FROM.get(name, 10**15):
        return None
    try:
        words = _engine(name).format_number(number, ruleset_names=[rules]).text
    except (RbnfError, RecursionError):
        return None
    return words.replace("\u200b", "").strip() or None


@cache
def _engine(name: str) -> RbnfEngine:
    return RbnfEngine.for_language(name)
