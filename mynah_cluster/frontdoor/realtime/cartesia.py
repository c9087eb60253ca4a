"""The subset of Cartesia's dialect that Pipecat and LiveKit speak: its fields, and its replies."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any

from mynah_cluster.catalog import folded
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis import request
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.text.pieces import STOPS
from mynah_cluster.wire.messages import Reason, Word

Reply = dict[str, Any]

_LONGEST_CONTEXT_ID = 200
_FORMATS = {"pcm_s16le": "pcm", "pcm_f32le": "pcm", "pcm_mulaw": "mulaw", "pcm_alaw": "alaw"}
_SPEEDS = {"slowest": 0.7, "slow": 0.85, "normal": 1.0, "fast": 1.2, "fastest": 1.4}
_AS_OVER_HTTP = (
    *("voice", "language", "seed", "temperature", "top_k"),
    *("max_steps", "normalize", "segment_pause"),
)
_FIXED_BY_THE_FIRST_MESSAGE = ("model_id", "voice", "language", "output_format")


@dataclass(frozen=True)
class Writing:
    """What one message adds to its context."""

    text: str
    continues: bool
    awaits_flush: bool
    is_unbuffered: bool

    @property
    def may_end_falsely(self) -> bool:
        """Pipecat cuts right after a mark, even within a link or after "approx." or "2."."""
        return self.text.endswith(tuple(STOPS))


def context_id(document: Mapping[str, Any]) -> str | None:
    name = Fields(document).string("context_id")
    if name and len(name) > _LONGEST_CONTEXT_ID:
        message = f"context_id has {len(name):,} characters, and the limit is {_LONGEST_CONTEXT_ID}"
        raise RequestError(message, param="context_id")
    return name or None


def writing(document: Mapping[str, Any]) -> Writing:
    fields = Fields(document)
    text, awaits_flush = fields.string("transcript"), bool(fields.boolean("flush"))
    continues = fields.boolean("continue")
    if text is None and continues is None and not awaits_flush:
        raise RequestError("transcript is missing: give the text to speak", param="transcript")
    # Both plugins send 0 with whole sentences. Any other delay would make audio depend on timing.
    is_unbuffered = fields.number("max_buffer_delay_ms", 0, 60_000) == 0 and continues
    return Writing(text or "", bool(continues), awaits_flush, bool(is_unbuffered))


def settings(document: Mapping[str, Any], policy: Policy) -> SpeechRequest:
    fields = Fields(document)
    output = fields.within("output_format")
    output.choice("container", ["raw"])
    encoding = output.choice("encoding", _FORMATS) or "pcm_s16le"
    translated = {name: document.get(name) for name in _AS_OVER_HTTP} | {
        "model": _model(fields.string("model_id"), policy),
        "response_format": _FORMATS[encoding],
        "sample_rate": output.document.get("sample_rate"),
        "speed": _speed(fields),
    }
    wanted = request.parse_settings(translated, stream=True, segment_pause=policy.segment_pause)
    return replace(wanted, as_floats=encoding == "pcm_f32le")


def whole_request(document: Mapping[str, Any], policy: Policy) -> SpeechRequest:
    text = request.text_in(Fields(document), "transcript")
    return replace(settings(document, policy), text=text)


def fixed_fields(document: Mapping[str, Any]) -> dict[str, Any]:
    return {name: document.get(name) for name in _FIXED_BY_THE_FIRST_MESSAGE}


def check_unchanged(fixed: Mapping[str, Any], document: Mapping[str, Any]) -> None:
    for name, value in fixed.items():
        if document.get(name) not in (None, value):
            message = f"{name} cannot change within a context; use a new context_id"
            raise RequestError(message, param=name)


def chunk(context: str, data: bytes, flush_id: int) -> Reply:
    about = {"data": base64.b64encode(data).decode(), "flush_id": flush_id}
    return _reply("chunk", context) | about


def timestamps(context: str, words: Sequence[Word], flush_id: int) -> Reply:
    times = {
        "words": [word.text for word in words],
        "start": [round(word.start, 3) for word in words],
        "end": [round(word.end, 3) for word in words],
    }
    return _reply("timestamps", context) | {"word_timestamps": times, "flush_id": flush_id}


def flush_done(context: str, flush_id: int) -> Reply:
    return _reply("flush_done", context) | {"flush_done": True, "flush_id": flush_id}


def done(context: str, reason: Reason) -> Reply:
    """Pipecat looks at the type, and LiveKit at `done`."""
    return _reply("done", context, 200) | {"done": True, "finish_reason": reason.value}


def failure(context: str | None, error: RequestError) -> Reply:
    """Its `done` is false, or LiveKit would take it for a normal end."""
    about = {"error": str(error), "error_code": error.code, "param": error.param}
    about |= {"title": HTTPStatus(error.status).phrase, "message": str(error)}  # the SDK's fields
    return _reply("error", context, error.status) | about


def _reply(kind: str, context: str | None, status: int = 206) -> Reply:
    return {"type": kind, "context_id": context, "status_code": status, "done": False}


def _model(name: str | None, policy: Policy) -> str | None:
    """Cartesia's own names stand for whichever model has the voice, unless they are aliases."""
    key = folded(name or "")
    return None if key.partition("-")[0] == "sonic" and key not in policy.aliases.models else name


def _speed(fields: Fields) -> object:
    """Each version of the protocol has another place for it."""
    voice = fields.document.get("voice")
    controls = Fields(voice if isinstance(voice, dict) else {}).within("__experimental_controls")
    for place in (fields.within("generation_config"), fields, controls):
        speed = place.document.get("speed")
        if isinstance(speed, str):
            return _SPEEDS[place.choice("speed", _SPEEDS) or "normal"]
        if speed is not None and place is controls:  # from -1, the slowest, to 1
            return _SPEEDS["fastest"] ** (place.number("speed", -1, 1) or 0.0)
        if speed is not None:
            return speed
    return None
