"""The dialect of Wyoming, which is Home Assistant's protocol."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from msgspec import Struct, field
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event, Eventable
from wyoming.info import Attribution, Describe, Info, TtsProgram, TtsVoice
from wyoming.ping import Ping, Pong
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeStopped,
)

from mynah_cluster import __version__
from mynah_cluster.audio.pcm import SAMPLE_BYTES
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.realtime.connection import Connection
from mynah_cluster.synthesis.context import Context
from mynah_cluster.synthesis.fields import Fields, choices
from mynah_cluster.synthesis.request import from_fields
from mynah_cluster.synthesis.schema import LanguageTag, Name, SpeechFields
from mynah_cluster.synthesis.service import SpeechService, listed_cards
from mynah_cluster.synthesis.voice_list import entries_of
from mynah_cluster.wire.messages import Reason, Word


class _Voice(Struct):
    """A voice by its name. With `speaker`, the name is a model's, as Piper's users expect."""

    name: Name | None = None
    speaker: Name | None = None
    language: LanguageTag | None = None


class _Start(Struct):
    """The fields of the event that starts an utterance."""

    text_format: Annotated[str, choices(["text", "ssml"])] = "text"  # tags are read in either
    voice: _Voice = field(default_factory=_Voice)


class Wyoming:
    """Speak one utterance at a time.

    An error ends the connection, or a client that skips error events would wait for ever.
    """

    def __init__(self, connection: Connection[Event, Eventable]) -> None:
        self._connection = connection
        self._streaming: Context | None = None  # between synthesize-start and synthesize-stop

    async def handle(self, event: Event) -> None:
        """Act on one event. Those of other services are ignored, as the protocol asks."""
        kind, fields = event.type, Fields(event.data)
        if Describe.is_type(kind):
            self._connection.charge_request()
            await self._connection.send(await _info(self._connection.service))
        elif Ping.is_type(kind):
            await self._connection.send(Pong(fields.string("text")))
        elif SynthesizeStart.is_type(kind):
            if self._streaming:
                raise RequestError("synthesize-start came again before synthesize-stop")
            self._streaming = await self._open(fields, is_streamed=True)
        elif SynthesizeChunk.is_type(kind):
            self._started(kind).push(_text(fields))
        elif SynthesizeStop.is_type(kind):
            self._started(kind).close()
            self._streaming = None
        # Within a stream this event repeats the whole text, for servers that do not stream.
        elif Synthesize.is_type(kind) and not self._streaming:
            text, context = _text(fields), await self._open(fields, is_streamed=False)
            context.push(text)
            context.close()

    def _started(self, kind: str) -> Context:
        if self._streaming is None:
            raise RequestError(f"{kind} came with no synthesize-start")
        return self._streaming

    async def _open(self, fields: Fields, is_streamed: bool) -> Context:
        connection, service = self._connection, self._connection.service
        await connection.wait_for_contexts()
        voice = fields.decode(_Start).voice
        model, name = (voice.name, voice.speaker) if voice.speaker else (None, voice.name)
        given = SpeechFields(model=model, voice=name, language=voice.language, stream=True)
        request = from_fields(given, stream=True, segment_pause=service.policy.segment_pause)
        speaker = await service.find_speaker(request)
        request = replace(request, sample_rate=speaker.card.sample_rate)
        sink = _Sink(request.sample_rate, is_streamed, connection.send)
        log_fields = {"request_id": secrets.token_hex(8), "path": "wyoming"}
        return await connection.open(log_fields["request_id"], request, speaker, sink, log_fields)


@dataclass
class _Sink:
    """Send an utterance as one audio-start to audio-stop. Home Assistant plays only the first."""

    rate: int
    is_streamed: bool
    send: Callable[[Eventable], Awaitable[None]]
    has_begun: bool = False

    async def audio(self, data: bytes) -> None:
        if not self.has_begun:
            self.has_begun = True
            await self.send(AudioStart(self.rate, SAMPLE_BYTES, channels=1))
        await self.send(AudioChunk(self.rate, SAMPLE_BYTES, channels=1, audio=data))

    async def words(self, words: Sequence[Word]) -> None:
        """Do nothing: Wyoming has no event for word times."""

    async def flushed(self) -> None:
        """Do nothing: Wyoming has no flush."""

    async def done(self, reason: Reason) -> None:
        await self.send(AudioStop())
        if self.is_streamed:
            await self.send(SynthesizeStopped())

    async def failed(self, error: RequestError) -> None:
        raise error


def _text(fields: Fields) -> str:
    if (text := fields.string("text")) is None:
        raise RequestError("text is missing: give the text to speak", param="text")
    return text


async def _info(service: SpeechService) -> Info:
    cards = listed_cards(service.router.catalog)
    by_name = {card.name: card for card in cards}
    voices = [
        TtsVoice(
            name=entry["id"],
            description=f"{entry['id']} ({entry['model']})",
            attribution=Attribution(entry["model"], url=""),
            # Home Assistant hides a voice that is not installed.
            installed=not by_name[entry["model"]].lacks_extra_for(entry["language"]),
            version=None,
            languages=[entry["language"]] if entry["language"] else list(entry["languages"]),
        )
        for entry in entries_of(cards, await asyncio.to_thread(service.store.voices))
    ]
    program = TtsProgram(
        name="mynah",
        description="mynah-cluster",
        attribution=Attribution("mynah-cluster", url=""),
        installed=True,
        version=__version__,
        voices=voices,
        supports_synthesize_streaming=True,
    )
    return Info(tts=[program])
