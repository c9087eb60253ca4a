"""Translate the fields and defaults of Kokoro-FastAPI's clients into our own."""

from collections.abc import Mapping
from typing import Any

from mynah_cluster.catalog import folded
from mynah_cluster.synthesis.fields import Fields

MODEL = "kokoro"  # the name by which those clients are known
LANGUAGE_CODES = {"a": "en-US", "b": "en-GB", "e": "es", "f": "fr-FR", "h": "hi"}
LANGUAGE_CODES |= {"i": "it", "j": "ja", "p": "pt-BR", "z": "zh"}
# Its fields that we do not have, each with the value that asks for nothing.
_UNSUPPORTED = {"volume_multiplier": 1, "return_download_link": False, "allow_voice_tags": False}


def is_client(model: str | None) -> bool:
    return folded(model or "") == MODEL


def translated(document: Mapping[str, Any]) -> dict[str, Any]:
    """Where a request has one of our own fields as well, that one counts."""
    fields = Fields(document)
    code = fields.string("lang_code") or ""
    theirs = {
        "response_format": "mp3",
        "language": LANGUAGE_CODES.get(code.lower(), code),
        "normalize": fields.within("normalization_options").boolean("normalize"),
    }
    return theirs | {name: value for name, value in document.items() if value is not None}


def unsupported(document: Mapping[str, Any]) -> tuple[str, ...]:
    """The fields that ask for something that will not be done."""
    return tuple(k for k, idle in _UNSUPPORTED.items() if document.get(k) not in (None, idle))
