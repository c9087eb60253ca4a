"""Validate and generate the names of cloned voices."""

import secrets
import unicodedata
from collections.abc import Iterable, Sequence

from mynah_cluster.catalog import OPENAI_VOICES, ModelCard, folded
from mynah_cluster.errors import RequestError, quoted

_MAX_LENGTH = 64
_PUNCTUATION = " _-.'"


def for_new_voice(
    requested: str | None, cards: Sequence[ModelCard], aliases: Iterable[str] = ()
) -> str:
    """Tidy and validate a requested name, or generate one.

    The name must not be a preset's or an alias. The store checks it against other cloned voices.
    """
    if not requested:
        return f"voice_{secrets.token_hex(4)}"
    name = unicodedata.normalize("NFC", " ".join(requested.replace("’", "'").split()))
    if problem := _problem(name):
        message = f"{quoted(requested)} cannot be a voice's name: {problem}"
        raise RequestError(message, param="name", code="invalid_name")
    if is_preset(name, cards):
        raise taken(name, "a preset voice")
    if folded(name) in OPENAI_VOICES | set(map(folded, aliases)):
        raise taken(
            name, "an alias", "choose another, and point the alias at it with --voice-alias"
        )
    return name


def near(text: str) -> str:
    """Return a valid name that resembles a text such as "Recording (1)"."""
    kept = "".join(each if _is_allowed(each) else " " for each in text.replace("’", "'"))
    name = " ".join(kept.split())[: _MAX_LENGTH - len("voice ")]
    return f"voice {name}" if _problem(name) else name


def is_preset(name: str, cards: Sequence[ModelCard]) -> bool:
    presets = (each for card in cards for each in (card.short_name, *(v.name for v in card.voices)))
    return folded(name) in map(folded, presets)


def taken(name: str, by: str, advice: str = "choose another") -> RequestError:
    """Return the error for a name that is already in use."""
    message = f"the name {quoted(name)} is taken by {by}; {advice}"
    return RequestError(message, param="name", code="name_taken", status=409)


def _is_allowed(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" or character in _PUNCTUATION


def _problem(name: str) -> str | None:
    if not 0 < len(name) <= _MAX_LENGTH:
        return f"it must have 1 to {_MAX_LENGTH} characters"
    for character in name:
        if not _is_allowed(character):
            return f"it has {character!r}; use letters, digits, spaces and _ - . '"
    if not name[0].isalnum():
        return "it must start with a letter or a digit"
    if folded(name).isdecimal():
        return "a number would be taken for a preset's index"
    return None
