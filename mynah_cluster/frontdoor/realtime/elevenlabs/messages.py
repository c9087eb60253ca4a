"""Parse the fields of ElevenLabs' speech API, which its HTTP routes and WebSockets share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, field

from mynah_cluster.config.policy import Policy
from mynah_cluster.frontdoor.query import typed
from mynah_cluster.frontdoor.realtime import vendors
from mynah_cluster.synthesis import schema
from mynah_cluster.synthesis.fields import Fields, choices
from mynah_cluster.synthesis.request import SpeechRequest

PATH = "/v1/text-to-speech/{voice_id}"


class OutputFormat(NamedTuple):
    """What a name such as mp3_44100_128 stands for."""

    audio_format: str
    sample_rate: int
    kilobits: int | None = None


_RATES = (8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_KILOBITS = (32, 64, 96, 128, 192)
OUTPUT_FORMATS = {
    "mp3_22050_32": OutputFormat("mp3", 22_050, 32),
    "mp3_24000_48": OutputFormat("mp3", 24_000, 48),
    **{f"mp3_44100_{each}": OutputFormat("mp3", 44_100, each) for each in _KILOBITS},
    **{f"opus_48000_{each}": OutputFormat("opus", 48_000, each) for each in _KILOBITS},
    **{f"{kind}_{rate}": OutputFormat(kind, rate) for kind in ("pcm", "wav") for rate in _RATES},
    "ulaw_8000": OutputFormat("mulaw", 8000),
    "alaw_8000": OutputFormat("alaw", 8000),
}

# The vendor's fields that have no effect here, wherever in a request they are.
_NO_EFFECT = (
    *("previous_text", "next_text", "previous_request_ids", "next_request_ids"),
    *("pronunciation_dictionary_locators", "apply_language_text_normalization"),
    *("use_pvc_as_ivc", "audio_effects", "generation_config", "optimize_streaming_latency"),
    *("enable_logging", "enable_ssml_parsing", "inactivity_timeout"),
)
_ONLY_IN_URL = ("output_format", "voice_id", "voice")
_NO_EFFECT_ON_VOICE = (
    *("stability", "similarity_boost", "style", "use_speaker_boost", "clone_strength"),
)

_Normalization = Annotated[
    str, choices(["auto", "on", "off"]), Meta(description="off is the same as normalize: false")
]
_Model = Annotated[schema.Name, Meta(description="A served model; eleven_* means any")]


class Query(Struct):
    """The query of a speech request."""

    output_format: Annotated[str, choices(OUTPUT_FORMATS)] = "mp3_44100_128"


class SocketQuery(Query):
    """The query of a WebSocket, which sets all of its contexts."""

    model_id: _Model | None = None
    language_code: schema.LanguageTag | None = None
    apply_text_normalization: _Normalization = "auto"
    seed: schema.Seed = schema.DEFAULT_SEED
    auto_mode: Annotated[bool, Meta(description="Speak each message's text at once")] = False
    sync_alignment: Annotated[bool, Meta(description="Count from the context's start")] = False


class _VoiceSettings(Struct):
    """ElevenLabs' controls, of which only the speed has an effect."""

    speed: Annotated[float, Meta(ge=schema.SLOWEST, le=schema.FASTEST)] = 1.0


class _Settings(schema.Options, kw_only=True):
    """The fields that set a request's model and audio."""

    model_id: _Model | None = None
    language_code: schema.LanguageTag | None = None
    apply_text_normalization: _Normalization = "auto"
    voice_settings: _VoiceSettings = field(default_factory=_VoiceSettings)


class Body(_Settings, kw_only=True):
    """A whole text, in ElevenLabs' shape. The path's voice_id replaces voice."""

    text: schema.Text


class Address(Struct):
    """The context that a message is for. It is read first, so that any error can name it."""

    context_id: Annotated[str, Meta(max_length=200)] = ""


class Message(Struct):
    """The fields of a WebSocket message that add or end text."""

    text: str | None = None
    flush: bool = False
    close_context: bool = False
    close_socket: bool = False


def url_fields(parameters: Mapping[str, str]) -> dict[str, Any]:
    """Give the parameters of a URL's path and query the types that they would have in JSON."""
    return typed(parameters, SocketQuery)


def settings(url: Mapping[str, Any], document: Mapping[str, Any], policy: Policy) -> SpeechRequest:
    """Parse the `url_fields`, and a body or a context's first message, into a request with no text.

    Only the URL gives the voice and the format. For the rest, the document counts where both do.
    """
    output = OUTPUT_FORMATS[Fields(url).decode(Query).output_format]
    inherited = {name: url.get(name) for name in SocketQuery.__struct_fields__}
    own = {name: value for name, value in document.items() if value is not None}
    given = Fields(inherited | own | {"voice": url.get("voice_id")}).decode(_Settings)
    given.language = given.language_code or given.language
    given.normalize &= given.apply_text_normalization != "off"
    parsed = vendors.speech_request(
        given,
        policy,
        model=vendors.served_model(given.model_id, _is_elevenlabs_model, policy),
        audio_format=output.audio_format,
        sample_rate=output.sample_rate,
        speed=given.voice_settings.speed,
    )
    bit_rate = output.kilobits and output.kilobits * 1000
    misplaced = (name for name in _ONLY_IN_URL if own.get(name) not in (None, url.get(name)))
    unsupported = (*_unsupported({**url, **own}), *misplaced)
    return replace(parsed, bit_rate=bit_rate, unsupported=unsupported)


def _unsupported(document: Mapping[str, Any]) -> tuple[str, ...]:
    controls = document.get("voice_settings")
    of_voice = controls if isinstance(controls, dict) else {}
    return (
        *(f"voice_settings.{key}" for key in _NO_EFFECT_ON_VOICE if of_voice.get(key) is not None),
        *(name for name in _NO_EFFECT if name in document),
    )


def _is_elevenlabs_model(name: str) -> bool:
    return name.startswith("eleven_")
