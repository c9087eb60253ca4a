"""Parse and build the messages of Cartesia's speech API, for its WebSocket and its HTTP routes."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from mynah_cluster.audio.formats import output_kilobits
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.realtime import vendors
from mynah_cluster.synthesis import request, schema
from mynah_cluster.synthesis.fields import Fields, choices, too_long
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.text.numerals import Locale, spelled
from mynah_cluster.text.pieces import STOPS
from mynah_cluster.wire.messages import Reason, Word

Reply = dict[str, Any]

_FORMATS = {"pcm_s16le": "pcm", "pcm_f32le": "pcm", "pcm_mulaw": "mulaw", "pcm_alaw": "alaw"}
_SPEEDS = {"slowest": 0.7, "slow": 0.85, "normal": 1.0, "fast": 1.2, "fastest": 1.4}
_FIXED_BY_THE_FIRST_MESSAGE = (
    *("model_id", "voice", "language", "locale", "normalization", "output_format"),
)
_UNSUPPORTED = (
    *("accent", "add_phoneme_timestamps", "emotion", "pronunciation_dict_id", "save"),
    "use_normalized_timestamps",
)
_MAX_FIXED_LENGTH = 10_000  # of each as JSON, since a context keeps them

_ContextId = Annotated[str, Meta(max_length=200)]


class _Address(Struct):
    """The context that a message is for. It is read first, so that any error can name it."""

    context_id: _ContextId | None = None


class Control(Struct):
    """The fields of a WebSocket message that are about neither its text nor its audio."""

    cancel: bool = False
    add_timestamps: bool = False


class _Transcript(Struct):
    """The fields of a WebSocket message that add text."""

    transcript: str | None = None
    flush: bool = False
    continues: bool | None = field(default=None, name="continue")
    max_buffer_delay_ms: Annotated[float, Meta(ge=0, le=60_000)] | None = None


class _OutputFormat(Struct):
    """The format of the audio."""

    container: Annotated[str, choices(["raw"])] = "raw"
    encoding: Annotated[str, choices(_FORMATS)] = "pcm_s16le"
    sample_rate: schema.SampleRate | None = None


class _FileFormat(_OutputFormat):
    """The format of the audio, on the one route that has containers. mp3 has no encoding."""

    container: Annotated[str, choices(["raw", "wav", "mp3"])] = "raw"
    bit_rate: Annotated[int, Meta(ge=8000, le=320_000, description="Of mp3, in bit/s")] | None = (
        None
    )


class _GenerationConfig(Struct):
    """Cartesia's controls. Its speed is read apart, since that has several forms."""

    volume: schema.Volume | None = None


class _Settings(schema.Options, kw_only=True):
    """The fields of a context's first message that set its voice and audio."""

    model_id: schema.Name | None = None
    locale: Annotated[schema.LanguageTag, Meta(description="The same as language")] | None = None
    normalization: Annotated[
        schema.LanguageTag, Meta(description="auto, off, or the locale whose rules to use")
    ] = "auto"
    output_format: _OutputFormat = field(default_factory=_OutputFormat)
    generation_config: _GenerationConfig = field(default_factory=_GenerationConfig)


class BytesBody(_Settings, kw_only=True):
    """A whole text, with the fields of the first message of a context on /tts/websocket."""

    transcript: schema.Text
    output_format: _FileFormat = field(default_factory=_FileFormat)


class EventsBody(_Settings, kw_only=True):
    """A whole text, whose replies are those of a context on /tts/websocket."""

    transcript: schema.Text
    context_id: _ContextId | None = None
    add_timestamps: bool = False


@dataclass(frozen=True)
class TextUpdate:
    """What one message adds to its context."""

    text: str
    continues: bool
    awaits_flush: bool
    is_unbuffered: bool
    max_delay: float | None = None  # the seconds that text may wait for the end of its sentence

    @property
    def may_end_falsely(self) -> bool:
        """Whether it ends at a stop. Pipecat cuts there even in a link, or after "approx."."""
        return self.text.endswith(tuple(STOPS))


def context_id(document: Mapping[str, Any]) -> str | None:
    return Fields(document).decode(_Address).context_id or None


def text_update(document: Mapping[str, Any]) -> TextUpdate:
    given = Fields(document).decode(_Transcript)
    if given.transcript is None and given.continues is None and not given.flush:
        raise RequestError("transcript is missing: give the text to speak", param="transcript")
    continues = bool(given.continues)
    # Both plugins send 0 with whole sentences. There is no default, since a timer makes the audio
    # depend on timing.
    is_unbuffered = given.max_buffer_delay_ms == 0 and continues
    max_delay = given.max_buffer_delay_ms / 1000 if given.max_buffer_delay_ms else None
    return TextUpdate(given.transcript or "", continues, given.flush, is_unbuffered, max_delay)


def settings(document: Mapping[str, Any], policy: Policy) -> SpeechRequest:
    """Parse a context's first message into a request with no text."""
    return _request(Fields(document).decode(_Settings), Fields(document), policy)


def whole_request(
    document: Mapping[str, Any], policy: Policy, is_raw: bool = False
) -> SpeechRequest:
    """Parse a `BytesBody`. With `is_raw`, its audio may have no container."""
    fields = Fields(document)
    text = request.text_in(fields, "transcript")
    given = fields.decode(_Settings) if is_raw else fields.decode(BytesBody)
    parsed = replace(_request(given, fields, policy), text=text)
    if isinstance(output := given.output_format, _FileFormat) and output.container == "mp3":
        output_kilobits("mp3", parsed.sample_rate, output.bit_rate)  # before the key is charged
        return replace(parsed, bit_rate=output.bit_rate)
    return parsed


def fixed_fields(document: Mapping[str, Any]) -> dict[str, Any]:
    fixed = {name: document.get(name) for name in _FIXED_BY_THE_FIRST_MESSAGE}
    for name, value in fixed.items():
        if len(text := json.dumps(value, ensure_ascii=False)) > _MAX_FIXED_LENGTH:
            raise too_long(name, text, _MAX_FIXED_LENGTH)
    return fixed


def check_unchanged(fixed: Mapping[str, Any], document: Mapping[str, Any]) -> None:
    for name, value in fixed.items():
        if document.get(name) not in (None, value):
            message = f"{name} cannot change within a context; use a new context_id"
            raise RequestError(message, param=name)


def chunk(context: str | None, data: bytes, flush_id: int = 1) -> Reply:
    about = {"data": base64.b64encode(data).decode(), "flush_id": flush_id}
    return _reply("chunk", context) | about


def timestamps(context: str | None, words: Sequence[Word], flush_id: int = 1) -> Reply:
    times = {
        "words": [word.text for word in words],
        "start": [round(word.start, 3) for word in words],
        "end": [round(word.end, 3) for word in words],
    }
    return _reply("timestamps", context) | {"word_timestamps": times, "flush_id": flush_id}


def flush_done(context: str, flush_id: int) -> Reply:
    return _reply("flush_done", context) | {"flush_done": True, "flush_id": flush_id}


def done(context: str | None, reason: Reason) -> Reply:
    """Build a context's last reply. Pipecat looks at its type, and LiveKit at `done`."""
    return _reply("done", context, 200) | {"done": True, "finish_reason": reason.value}


def failure(context: str | None, error: RequestError) -> Reply:
    """Build an error reply. Its `done` is false, or LiveKit would take it for a normal end."""
    about = {"error": str(error), "error_code": error.code, "param": error.param}
    about |= {"title": HTTPStatus(error.status).phrase, "message": str(error)}  # the SDK's fields
    return _reply("error", context, error.status) | about | vendors.retry_field(error)


def _reply(kind: str, context: str | None, status: int = 206) -> Reply:
    return {"type": kind, "context_id": context, "status_code": status, "done": False}


def _request(given: _Settings, fields: Fields, policy: Policy) -> SpeechRequest:
    if given.generation_config.volume is not None:
        given.volume = given.generation_config.volume
    given.language = _language(given)
    container, encoding = given.output_format.container, given.output_format.encoding
    ours = vendors.speech_request(
        given,
        policy,
        model=vendors.served_model(given.model_id, _is_cartesias_model, policy),
        audio_format="mp3" if container == "mp3" else _FORMATS[encoding],
        sample_rate=given.output_format.sample_rate,
        speed=_speed(fields),
    )
    normalization = given.normalization.strip().lower() or "auto"
    is_locale = normalization not in ("auto", "off")
    if is_locale and spelled(1, Locale.parse(normalization)) is None:
        raise fields.wrong("normalization", "auto, off or a known locale, such as en-GB")
    asked = {**fields.document, **fields.within("generation_config").document}
    return replace(
        ours,
        as_floats=encoding == "pcm_f32le" and container != "mp3",
        in_wav=container == "wav",
        normalize=given.normalize and normalization != "off",
        text_locale=given.normalization.strip() if is_locale else None,
        unsupported=tuple(name for name in _UNSUPPORTED if asked.get(name)),
    )


def _language(given: _Settings) -> str | None:
    """Return `locale` or `language`. A client may give both, if they are of the same language."""
    tags = [tag for tag in (given.locale, given.language) if tag]
    if len({Locale.parse(tag).language for tag in tags}) > 1:
        raise RequestError("language and locale name two languages; give one", param="locale")
    return max(tags, key=len, default=None)  # the one with a region


def _is_cartesias_model(name: str) -> bool:
    return name.partition("-")[0] == "sonic"


def _speed(fields: Fields) -> float:
    """Find the speed, which each version of the protocol has in another place and form."""
    voice = fields.document.get("voice")
    controls = Fields(voice if isinstance(voice, dict) else {}).within("__experimental_controls")
    for place in (fields.within("generation_config"), fields, controls):
        if isinstance(speed := place.document.get("speed"), str):
            return _SPEEDS[place.choice("speed", _SPEEDS) or "normal"]
        if speed is not None and place is controls:  # from -1, the slowest, to 1
            return float(_SPEEDS["fastest"] ** (place.number("speed", -1, 1) or 0.0))
        if speed is not None:
            return place.number("speed", schema.SLOWEST, schema.FASTEST) or 1.0
    return 1.0
