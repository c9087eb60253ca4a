"""Build the events that a server of OpenAI's Realtime protocol sends."""

import base64
import secrets
from typing import Any

from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor import errors
from mynah_cluster.frontdoor.realtime import vendors
from mynah_cluster.frontdoor.realtime.openai.client_events import Message, Settings
from mynah_cluster.synthesis.schema import VoiceId
from mynah_cluster.wire.messages import Reason

Event = dict[str, Any]


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def event(kind: str, **fields: object) -> Event:
    return {"type": kind, "event_id": new_id("event"), **fields}


def error(cause: RequestError, client_event_id: str | None) -> Event:
    return event("error", error=_error(cause) | {"event_id": client_event_id})


def session(kind: str, session_id: str, settings: Settings) -> Event:
    """Build `session.created` or `session.updated`."""
    voice = settings.output.voice
    name = voice.id if isinstance(voice, VoiceId) else voice
    output = {
        "format": _format(settings),
        "voice": None if name is None else str(name),
        "speed": settings.output.speed,
    }
    about = {"type": "realtime", "object": "realtime.session", "id": session_id}
    speech = {"model": settings.model, "output_modalities": ["audio"], "audio": {"output": output}}
    return event(kind, session=about | speech)


def item_added(item_id: str, message: Message, previous_id: str | None) -> list[Event]:
    content = [{"type": "input_text", "text": text} for text in message.parts]
    item = _item(item_id, message.role, "completed", content)
    kinds = "conversation.item.added", "conversation.item.done"
    return [event(kind, item=item, previous_item_id=previous_id) for kind in kinds]


class Response:
    """The events of one response, whose output is one message with one part of audio."""

    def __init__(
        self,
        text: str,
        settings: Settings,
        voice: str,
        metadata: dict[str, str] | None,
        settings_bytes: int,
    ) -> None:
        self.id, self.text = new_id("resp"), text
        self.settings_bytes = settings_bytes  # which its request holds while it waits
        self._item_id = new_id("item")
        self._audio = {"output": {"format": _format(settings), "voice": voice}}
        self._metadata = metadata
        self._transcript = ""  # the text, once any of it has been spoken

    def created(self) -> list[Event]:
        return [
            event("response.created", response=self._response("in_progress", None, [])),
            self._item_event("added", _item(self._item_id, "assistant", "in_progress", [])),
            self._part_event("content_part.added", part={"type": "audio", "transcript": ""}),
        ]

    def audio(self, data: bytes) -> list[Event]:
        events = [self._part_event("output_audio.delta", delta=base64.b64encode(data).decode())]
        if not self._transcript:
            self._transcript = self.text
            events.append(self._part_event("output_audio_transcript.delta", delta=self.text))
        return events

    def done(self, end: Reason | RequestError) -> list[Event]:
        """Build the last events. A cap completes a response, as it does a request over HTTP."""
        if isinstance(end, RequestError):
            status, details = "failed", {"type": "failed", "error": _error(end)}
        elif end is Reason.CANCELLED:
            status, details = "cancelled", {"type": "cancelled", "reason": "client_cancelled"}
        else:
            status, details = "completed", None
        transcript = {"transcript": self._transcript}
        content = [{"type": "output_audio"} | transcript]
        item = _item(self._item_id, "assistant", "incomplete" if details else "completed", content)
        response = self._response(status, details, [item])
        response["finish_reason"] = end.value if isinstance(end, Reason) else None
        return [
            self._part_event("output_audio.done"),
            self._part_event("output_audio_transcript.done", **transcript),
            self._part_event("content_part.done", part={"type": "audio"} | transcript),
            self._item_event("done", item),
            event("response.done", response=response),
        ]

    def _response(self, status: str, details: Event | None, output: list[Event]) -> Event:
        return {
            "object": "realtime.response",
            "id": self.id,
            "status": status,
            "status_details": details,
            "output": output,
            "output_modalities": ["audio"],
            "audio": self._audio,
            "metadata": self._metadata,
        }

    def _item_event(self, kind: str, item: Event) -> Event:
        return event(f"response.output_item.{kind}", response_id=self.id, output_index=0, item=item)

    def _part_event(self, kind: str, **fields: object) -> Event:
        place = {"response_id": self.id, "item_id": self._item_id}
        return event(f"response.{kind}", **place, output_index=0, content_index=0, **fields)


def _item(item_id: str, role: str, status: str, content: list[dict[str, str]]) -> Event:
    about = {"id": item_id, "object": "realtime.item", "type": "message"}
    return about | {"role": role, "status": status, "content": content}


def _format(settings: Settings) -> Event:
    kind = settings.output.media_type
    return {"type": kind, "rate": 24_000} if kind == "audio/pcm" else {"type": kind}


def _error(cause: RequestError) -> Event:
    return {**errors.fields(cause), **vendors.retry_field(cause)}
