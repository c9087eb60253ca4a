"""Word times and subtitles on our own speech routes: their fields, and their replies."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

from msgspec import Meta, Struct

from mynah_cluster.audio.encoding import CONTENT_TYPES
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.http import bodies
from mynah_cluster.frontdoor.http.replies import Reply
from mynah_cluster.synthesis.fields import Fields, choices
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.synthesis.schema import STREAM_FORMATS
from mynah_cluster.synthesis.subtitles import WRITERS
from mynah_cluster.wire.messages import Word

SUBTITLE_TYPES = {"srt": "application/x-subrip", "vtt": "text/vtt"}

_Subtitles = Annotated[str, choices(WRITERS), Meta(description="Add subtitles to the timestamps")]


class TimestampFields(Struct):
    """The fields that ask for word times beside the audio."""

    timestamps: Annotated[bool, Meta(description="Add word times, as JSON or as events")] = False
    subtitles: _Subtitles | None = None


class Wanted(Struct):
    """What a request wants besides its audio, or in place of it."""

    words: bool
    subtitles: str | None  # their format
    audio: bool

    @classmethod
    def read(cls, document: Mapping[str, Any]) -> Self:
        fields = Fields(document)
        given = fields.decode(TimestampFields)
        asked = fields.choice("response_format", [*CONTENT_TYPES, *WRITERS])
        if asked not in WRITERS:
            return cls(given.timestamps or bool(given.subtitles), given.subtitles, audio=True)
        is_events = fields.choice("stream_format", STREAM_FORMATS) == "sse"
        if given.timestamps or given.subtitles or is_events:
            raise RequestError(
                f"response_format {asked} is a subtitle file alone; for events, word times or "
                f'audio too, name an audio format and add "subtitles": "{asked}"',
                param="response_format",
            )
        return cls(words=True, subtitles=asked, audio=False)

    def audio_fields(self, document: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the document without a format that only this module knows."""
        return document if self.audio else {**document, "response_format": "pcm"}

    def applied(self, request: SpeechRequest, document: Mapping[str, Any]) -> SpeechRequest:
        """Time the request, and make it a whole reply unless it is of events."""
        if not self.words:
            return request
        ignored = ("stream",) if document.get("stream") and not request.as_events else ()
        unsupported = (*request.unsupported, *ignored)
        return replace(request, timed=True, stream=request.as_events, unsupported=unsupported)

    async def send(self, reply: Reply) -> None:
        if reply.request.as_events:
            await reply.send_events(WRITERS.get(self.subtitles or ""))
        elif self.subtitles and not self.audio:
            await reply.send_words(WRITERS[self.subtitles], SUBTITLE_TYPES[self.subtitles])
        elif self.words:
            await reply.send_json("audio", partial(self._description, reply))
        else:
            await reply.send_audio()

    def _description(self, reply: Reply, words: list[Word]) -> dict[str, Any]:
        request, (speaker, audio, _) = reply.request, reply.speech
        subtitles = {"subtitles": "".join(WRITERS[self.subtitles](words))} if self.subtitles else {}
        return {
            "model": speaker.card.name,
            "voice": speaker.name,
            "seed": request.seed,
            "format": request.audio_format,
            "sample_rate": request.sample_rate,
            "duration": round(audio.playback.audio, 3),
            "finish_reason": audio.finish_reason,
            **bodies.word_fields(words, audio.timestamps),
            **subtitles,
        }
