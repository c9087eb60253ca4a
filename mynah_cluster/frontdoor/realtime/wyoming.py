"""The dialect of Wyoming, which is Home Assistant's protocol."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from msgspec import Struct, field
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import Event, Eventable
from wyoming.info import Attribution, Describe, Info, TtsProgram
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
from mynah_cluster.frontdoor.realtime import wyoming_voices
from mynah_cluster.frontdoor.realtime.connection import Connection
from mynah_cluster.synthesis.context import Context
from mynah_cluster.synthesis.fields import Fields, choices
from mynah_cluster.synthesis.request import SpeechRequest, from_fields
from mynah_cluster.synthesis.schema import LanguageTag, Name, SpeechFields
from mynah_cluster.synthesis.service import SpeechService, listed_cards
from mynah_cluster.voices.resolve import Speaker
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
        request, speaker = await _resolve(service, request)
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


async def _resolve(service: SpeechService, request: SpeechRequest) -> tuple[SpeechRequest, Speaker]:
    """Find the speaker, by a plain name or else by one that has a model or a language in it."""
    try:
        return request, await service.find_speaker(request)
    except RequestError as error:
        # Besides being unknown, a mix such as a(2)+b(1)@es does not parse as a plain name.
        if error.param != "voice" or "@" not in str(request.voice):
            raise
    voice, model, language = wyoming_voices.parse(str(request.voice))
    model, language = model or request.model, request.language or language
    request = replace(request, voice=voice, model=model, language=language)
    return request, await service.find_speaker(request)


def _text(fields: Fields) -> str:
    if (text := fields.string("text")) is None:
        raise RequestError("text is missing: give the text to speak", param="text")
    return text


async def _info(service: SpeechService) -> Info:
    known = service.router.catalog
    listed_cards(known)  # which raises while there is no model to list
    voices = await asyncio.to_thread(
        lambda: wyoming_voices.listed(known.cards, service.store.voices(), known.gone)
    )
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
