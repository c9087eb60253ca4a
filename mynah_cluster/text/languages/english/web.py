"""Rules for URLs, e-mail addresses and file names."""

import re

from mynah_cluster.text.languages import web
from mynah_cluster.text.languages.english.words import Speller
from mynah_cluster.text.languages.rules import Match, any_of, rule

_SIGNS = {".": "dot", "@": "at", "/": "slash", "-": "dash", "_": "underscore", ":": "colon"}
_SIGNS |= {"+": "plus", "=": "equals", "&": "and", "?": "question mark", "#": "hash", "~": "tilde"}
# Suffixes to read letter by letter, which a model would otherwise say as words.
_SPELLED = re.compile(
    "ai|api|au|ca|css|csv|de|edu|eu|fr|gz|html|io|jpg|js|md|nl|nz|pdf|php|png|py|sh|svg|ts|tv|txt"
    "|uk|url|xml"
)
_ENDING = re.compile(
    any_of(*"com org net gov edu io".upper().split())
    + "|(?!(?:and|but|he|she|the|then|they|this|we|you)$)[a-z][a-z0-9]{1,7}"
)


def _address(address: str) -> str:
    return " ".join(filter(None, map(_part, web.parts(address))))


def _part(part: str) -> str:
    if part.lower() == "www":
        return "W W W"
    if _SPELLED.fullmatch(part):
        return part.upper()
    return part if part.isalnum() else _SIGNS.get(part, "")


@rule(web.URL)
def _url(match: Match, say: Speller) -> str:
    return _address(match[1])


@rule(web.EMAIL)
def _email(match: Match, say: Speller) -> str:
    return _address(match[1])


@rule(web.DOTTED_NAME)
def _host_or_file(match: Match, say: Speller) -> str | None:
    """Read a dotted name. "e.g", "3.5kg" and a missing space ("done.Next") are left alone."""
    name, _, ending = match[1].rpartition(".")
    return (
        _address(match[0]) if _ENDING.fullmatch(ending) and name not in ("Ph", "sq", "fl") else None
    )


@rule(r"(?<![^\s(\"])(?:~|\.{1,2})?/[A-Za-z_.][\w/-]*+")
def _path(match: Match, say: Speller) -> str:
    return _address(match[0])


@rule(r"(?<![^\s(\"])\.(?=[A-Za-z]{2})")
def _leading_dot(match: Match, say: Speller) -> str:
    return "dot"


RULES = (_url, _email, _host_or_file, _path, _leading_dot)
