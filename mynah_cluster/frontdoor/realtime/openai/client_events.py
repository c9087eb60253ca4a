"""Parse the events that a client of OpenAI's Realtime protocol sends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta, Struct, structs

from mynah_cluster.audio.encoding import output_rate
from mynah_cluster.catalog import MAX_NAME_LENGTH
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.frontdoor.realtime import vendors
from mynah_cluster.synthesis import schema
from mynah_cluster.synthesis.fields import Fields, choices, too_long
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.synthesis.text_stream import MAX_CHARACTERS

MAX_ID_LENGTH = 512
MAX_ITEMS = 256  # in a response's input, or in the conversation

_MAX_PARTS = 32  # of one message
_FORMATS = {"audio/pcm": "pcm", "audio/pcmu": "mulaw", "audio/pcma": "alaw"}
_METADATA_PAIRS, _METADATA_KEY_LENGTH, _METADATA_VALUE_LENGTH = 16, 64, 512  # as at OpenAI
# A client that sends one of these would wait for events that have since been renamed.
_BETA_FIELDS = {
    "modalities": "output_modalities",
    "voice": "audio.output.voice",
    "output_audio_format": "audio.output.format",
}


class _Format(Struct):
    """The format of the audio. Each type has one rate."""

    type: Annotated[str, choices(_FORMATS)] = "audio/pcm"
    rate: schema.SampleRate | None = None


class Output(schema.Options, kw_only=True):
    """The `audio.output` of a session or a response: OpenAI's fields, and the HTTP route's."""

    format: _Format | None = None
    speed: Annotated[float, Meta(ge=schema.SLOWEST, le=schema.FASTEST)] = 1.0

    @property
    def media_type(self) -> str:
        return (self.format or _Format()).type


@dataclass(frozen=True)
class Settings:
    """The settings of a session, or of one response."""

    model: str | None = None
    output: Output = field(default_factory=Output)

    @property
    def speaker_names(self) -> object:
        """The fields that choose a model and a voice."""
        return self.model, self.output.voice, self.output.language

    def updated(self, fields: Fields) -> "Settings":
        """Apply a `session` or a `response`. What it leaves out keeps its value.

        Its `instructions` are a language model's prompt, and are neither spoken nor followed.
        """
        _check_is_speech(fields)
        given = fields.within("audio").within("output")
        decoded = structs.asdict(given.decode(Output))
        changes = {name: decoded[name] for name in decoded if given.document.get(name) is not None}
        output = structs.replace(self.output, **changes)
        rate = output_rate(_FORMATS[output.media_type], None)
        if output.format and output.format.rate not in (None, rate):
            raise given.within("format").wrong("rate", f"{rate} for {output.media_type}")
        return Settings(fields.string("model", MAX_NAME_LENGTH) or self.model, output)

    def request(self, policy: Policy) -> SpeechRequest:
        """Build a request with no text."""
        return vendors.speech_request(
            self.output,
            policy,
            model=vendors.served_model(self.model, _is_openais_model, policy),
            audio_format=_FORMATS[self.output.media_type],
            speed=self.output.speed,
        )


@dataclass(frozen=True)
class Message:
    """A conversation item that has only text."""

    role: str
    parts: tuple[str, ...]

    @property
    def length(self) -> int:
        return sum(map(len, self.parts))


def message(item: Fields) -> Message:
    if (kind := item.string("type")) not in (None, "message"):
        raise needs_language_model(f"an item of type {quoted(kind)}", "type")
    role = item.choice("role", ["user", "system", "assistant"]) or "user"
    if role == "assistant":
        raise needs_language_model("an assistant's message", "role")
    return Message(role, tuple(map(_text, _objects(item, "content", _MAX_PARTS))))


def input_messages(response: Fields) -> list[Message] | None:
    """Return a response's own messages, or None if it is to speak the conversation's."""
    if response.document.get("input") is None:
        return None
    return [message(item) for item in _objects(response, "input", MAX_ITEMS)]


def spoken_text(messages: Sequence[Message]) -> str:
    """Join the user's messages as paragraphs. A system message is a prompt, and is left out."""
    text = "\n\n".join(" ".join(each.parts) for each in messages if each.role == "user")
    if not text.strip():
        raise RequestError(
            "there is no text to speak: give a user message in response.input, or first send one "
            "with conversation.item.create; instructions are never spoken",
            param="input",
        )
    if len(text) > MAX_CHARACTERS:
        raise too_long("input", text, MAX_CHARACTERS, code="input_too_long")
    return text


def metadata(response: Fields) -> dict[str, str] | None:
    pairs = response.within("metadata").document
    if len(pairs) > _METADATA_PAIRS or not all(isinstance(each, str) for each in pairs.values()):
        raise RequestError(f"metadata may have {_METADATA_PAIRS} strings", param="metadata")
    for key, value in pairs.items():
        Fields({"metadata": key}).string("metadata", _METADATA_KEY_LENGTH)
        Fields({"metadata": value}).string("metadata", _METADATA_VALUE_LENGTH)
    return dict(pairs) or None


def required_id(fields: Fields, name: str) -> str:
    if not (value := fields.string(name, MAX_ID_LENGTH)):
        raise RequestError(f"{name} is missing", param=name)
    return value


def needs_language_model(what: str, param: str) -> RequestError:
    return _unsupported(f"{what} needs a language model", param)


def needs_audio_input(what: str, param: str) -> RequestError:
    return _unsupported(f"{what} needs audio input", param)


def _is_openais_model(name: str) -> bool:
    return name.startswith("gpt-")


def _unsupported(why: str, param: str) -> RequestError:
    message = f"{why}, and this server only reads text aloud"
    return RequestError(message, param=param, code="unsupported")


def _check_is_speech(fields: Fields) -> None:
    """Refuse a session or a response that asks for anything but its text as audio."""
    for name, successor in _BETA_FIELDS.items():
        if fields.document.get(name) is not None:
            message = f"{name} is of the protocol's beta, which is not served; use {successor}"
            raise RequestError(message, param=name, code="unsupported")
    if fields.choice("type", ["realtime", "transcription"]) == "transcription":
        raise needs_audio_input("a transcription session", "type")
    if "audio" not in (_array(fields, "output_modalities") or ["audio"]):
        raise needs_language_model("output with no audio", "output_modalities")
    if fields.document.get("tool_choice") not in (None, "auto", "none"):
        raise needs_language_model("calling a tool", "tool_choice")


def _text(part: Fields) -> str:
    kind = part.choice("type", ["input_text", "input_audio", "input_image"])
    if kind == "input_audio":
        raise needs_audio_input("input_audio", "content")
    if kind == "input_image":
        raise needs_language_model("input_image", "content")
    if (text := part.string("text")) is None:
        raise RequestError("text is missing: give the text to speak", param="text")
    return text


def _objects(fields: Fields, name: str, most: int) -> list[Fields]:
    if len(values := _array(fields, name)) > most:
        message = f"{name} has {len(values):,} entries, and the limit is {most}"
        raise RequestError(message, param=name)
    return [Fields({name: value}).within(name) for value in values]


def _array(fields: Fields, name: str) -> list[object]:
    values = fields.document.get(name)
    if values is not None and not isinstance(values, list):
        raise fields.wrong(name, "an array")
    return values or []
