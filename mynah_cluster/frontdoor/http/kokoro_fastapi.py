"""Translate the fields and defaults of Kokoro-FastAPI's clients into our own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from mynah_cluster.catalog import folded
from mynah_cluster.synthesis import request
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.schema import LanguageTag

LANGUAGE_CODES = {"a": "en-US", "b": "en-GB", "e": "es", "f": "fr-FR", "h": "hi"}
LANGUAGE_CODES |= {"i": "it", "j": "ja", "p": "pt-BR", "z": "zh"}

_NO_EFFECT = Meta(description="Kokoro-FastAPI's; it has no effect")
_UNSUPPORTED = ("return_download_link", "allow_voice_tags")
_Multiplier = Annotated[
    float, Meta(ge=0, le=1000, description="With the model kokoro, another name for volume")
]


class _Normalization(Struct):
    """With the model kokoro, another place for normalize."""

    normalize: bool | None = None


class KokoroFields(Struct):
    """The further fields of a request whose model is kokoro."""

    lang_code: Annotated[
        LanguageTag,
        Meta(description="With the model kokoro, the language or its letter", examples=["b"]),
    ] = ""
    normalization_options: _Normalization = field(default_factory=_Normalization)
    volume_multiplier: _Multiplier | None = None
    return_download_link: Annotated[bool, _NO_EFFECT] = False
    allow_voice_tags: Annotated[bool, _NO_EFFECT] = False


def is_client(document: Mapping[str, Any]) -> bool:
    """Recognise its clients by the model's name that they all send."""
    return folded(Fields(document).string("model") or "") == "kokoro"


def parse(
    document: Mapping[str, Any], *, stream: bool, segment_pause: float = 0.0
) -> request.SpeechRequest:
    """Parse a client's request. Where it has one of our own fields as well, that one counts."""
    given, unset = Fields(document).decode(KokoroFields), KokoroFields()
    defaults = {
        "response_format": "mp3",
        "language": LANGUAGE_CODES.get(given.lang_code.lower(), given.lang_code),
        "normalize": given.normalization_options.normalize,
    }
    merged = defaults | {name: value for name, value in document.items() if value is not None}
    parsed = request.parse(merged, stream=stream, segment_pause=segment_pause)
    ignored = (name for name in _UNSUPPORTED if getattr(given, name) != getattr(unset, name))
    volume = given.volume_multiplier if parsed.volume is None else parsed.volume
    return replace(parsed, volume=volume, unsupported=tuple(ignored))
