"""Home Assistant's Wyoming protocol, on a port of its own. It has no authentication."""

import asyncio
import os
import secrets
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event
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
from mynah_cluster.frontdoor.http.listings import served_cards
from mynah_cluster.frontdoor.http.voices import entries_of
from mynah_cluster.frontdoor.middleware.limits import MAX_BODY_BYTES
from mynah_cluster.frontdoor.shutdown import DRAIN_SECONDS, ShutdownEvent
from mynah_cluster.synthesis import request
from mynah_cluster.synthesis.context import Context
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.wire.messages import Word

_LINGER_SECONDS = 2.0


class WyomingServer:
    """Falcon middleware, so that each of gunicorn's workers accepts on the inherited socket."""

    def __init__(self, studio: SpeechService, stopping: ShutdownEvent, listener_fd: int) -> None:
        self._studio = studio
        self._stopping = stopping
        self._listener_fd = listener_fd
        self._connections: set[asyncio.Task[None]] = set()

    async def process_startup(self, scope: object, event: object) -> None:
        server = await asyncio.get_running_loop().create_server(
            lambda: asyncio.StreamReaderProtocol(_BoundedReader(MAX_BODY_BYTES), self._accept),
            sock=socket.socket(fileno=os.dup(self._listener_fd)),
            backlog=2048,
        )
        self._closing = asyncio.create_task(self._stopping.wait())
        self._closing.add_done_callback(lambda _: server.close())

    async def process_shutdown(self, scope: object, event: object) -> None:
        if self._connections:
            await asyncio.wait(self._connections, timeout=DRAIN_SECONDS)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(
            _Connection(self._studio, self._stopping, reader, writer).serve()
        )
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)


class _BoundedReader(asyncio.StreamReader):
    """The `wyoming` package reads whatever length an event declares."""

    async def readexactly(self, n: int) -> bytes:
        if n > MAX_BODY_BYTES:
            message = f"the event is larger than the limit of {MAX_BODY_BYTES >> 20} MiB"
            raise RequestError(message, code="body_too_large")
        return await super().readexactly(n)


@dataclass
class _Audience:
    """One audio-start and one audio-stop, as Home Assistant heeds only the first of each."""

    rate: int
    send: Callable[[Eventable], Awaitable[None]]
    has_begun: bool = False

    async def audio(self, data: bytes) -> None:
        if not self.has_begun:
            self.has_begun = True
            await self.send(AudioStart(self.rate, SAMPLE_BYTES, channels=1))
        await self.send(AudioChunk(self.rate, SAMPLE_BYTES, channels=1, audio=data))

    async def words(self, words: Sequence[Word]) -> None:
        """Wyoming has no event for them."""

    async def flushed(self) -> None:
        """Nor for this."""


class _Connection:
    """One utterance at a time. An error ends it, or a client that skips errors would wait on."""

    def __init__(
        self,
        studio: SpeechService,
        stopping: ShutdownEvent,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._studio = studio
        self._stopping = stopping
        self._reader, self._writer = reader, writer
        self._tasks = asyncio.TaskGroup()
        self._speaking: asyncio.Task[None] | None = None
        self._open_text: Context | None = None  # between synthesize-start and synthesize-stop
        self._idle = asyncio.timeout(None)

    async def serve(self) -> None:
        with closing(self._writer), suppress(OSError):  # a TimeoutError is one
            if error := await self._converse():
                await self._send(Error(str(error), error.code))
                await self._linger()

    async def _converse(self) -> RequestError | None:
        """However the connection ends, an exception ends the group, and with it the utterance."""
        failure = None
        try:
            async with self._idle, self._tasks:
                self._tasks.create_task(self._close_when_stopping())
                while True:
                    self._restart_the_clock()
                    await self._obey(await self._next_event())
        except* RequestError as errors:
            failure = next(e for e in errors.exceptions if isinstance(e, RequestError))
        except* OSError:
            pass
        return failure

    def _restart_the_clock(self) -> None:
        """An utterance has timeouts of its own."""
        if not self._idle.expired():
            deadline = asyncio.get_running_loop().time() + self._studio.policy.client_timeout
            self._idle.reschedule(None if self._speaking else deadline)

    async def _next_event(self) -> Event:
        try:
            event = await async_read_event(self._reader)
        except asyncio.IncompleteReadError:
            raise ConnectionResetError from None
        except (AttributeError, KeyError, RecursionError, TypeError):
            event = None
        if event and isinstance(event.type, str) and isinstance(event.data, dict):
            return event
        if self._reader.at_eof():
            raise ConnectionResetError
        message = "an event must start with a line of JSON that has a type, within 1 MiB"
        raise RequestError(message, code="invalid_json")

    async def _obey(self, event: Event) -> None:
        """Events of other services are ignored, as the protocol asks."""
        kind, fields = event.type, Fields(event.data)
        if Describe.is_type(kind):
            await self._send(await _info(self._studio))
        elif Ping.is_type(kind):
            await self._send(Pong(fields.string("text")))
        elif SynthesizeStart.is_type(kind):
            if self._open_text:
                raise RequestError("synthesize-start came again before synthesize-stop")
            self._open_text = await self._begin(fields, is_streamed=True)
        elif SynthesizeChunk.is_type(kind):
            self._opened(kind).push(_text(fields))
        elif SynthesizeStop.is_type(kind):
            self._opened(kind).close()
            self._open_text = None
        # Within a stream it repeats the whole text, for servers that do not stream.
        elif Synthesize.is_type(kind) and not self._open_text:
            text, narration = _text(fields), await self._begin(fields, is_streamed=False)
            narration.push(text)
            narration.close()

    def _opened(self, kind: str) -> Context:
        if self._open_text is None:
            raise RequestError(f"{kind} came with no synthesize-start")
        return self._open_text

    async def _begin(self, fields: Fields, is_streamed: bool) -> Context:
        if self._speaking:
            await asyncio.wait([self._speaking])
        if self._stopping.is_set():
            raise RequestError("the server is stopping", code="busy", status=503)
        fields.choice("text_format", ["text", "ssml"])  # tags are read in either
        voice, pause = fields.within("voice"), self._studio.policy.segment_pause
        name, speaker_name = voice.string("name"), voice.string("speaker")
        # Piper's users name a model, and a speaker within it.
        names = {"model": name, "voice": speaker_name} if speaker_name else {"voice": name}
        translated = names | {"language": voice.string("language"), "response_format": "pcm"}
        wanted = request.parse_settings(translated, stream=True, segment_pause=pause)
        speaker = self._studio.speaker(wanted)
        rate = speaker.card.sample_rate
        facts = {"request_id": secrets.token_hex(8), "path": "wyoming"}
        wanted, audience = replace(wanted, sample_rate=rate), _Audience(rate, self._send)
        narration = Context(self._studio, wanted, speaker, audience, facts)
        self._speaking = self._tasks.create_task(self._narrate(narration, is_streamed))
        await asyncio.sleep(0)  # a task that is cancelled before it starts would log no line
        return narration

    async def _narrate(self, narration: Context, is_streamed: bool) -> None:
        await narration.run()
        await self._send(AudioStop())
        if is_streamed:
            await self._send(SynthesizeStopped())
        self._speaking = None
        self._restart_the_clock()

    async def _close_when_stopping(self) -> None:
        await self._stopping.wait()
        if self._speaking:
            await asyncio.wait([self._speaking])
        raise ConnectionAbortedError

    async def _send(self, event: Eventable) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        async with asyncio.timeout(self._studio.policy.client_timeout):
            await async_write_event(event.event(), self._writer)

    async def _linger(self) -> None:
        """Closing on unread events resets the connection, and the client would lose our error."""
        self._writer.write_eof()
        async with asyncio.timeout(_LINGER_SECONDS):
            while await self._reader.read(MAX_BODY_BYTES):
                pass


def _text(fields: Fields) -> str:
    if (text := fields.string("text")) is None:
        raise RequestError("text is missing: give the text to speak", param="text")
    return text


async def _info(studio: SpeechService) -> Info:
    cards = served_cards(studio.router.catalog)
    by_name = {card.name: card for card in cards}
    voices = [
        TtsVoice(
            name=entry["id"],
            description=f"{entry['id']} ({entry['model']})",
            attribution=Attribution(entry["model"], url=""),
            # Home Assistant hides a voice that is not.
            installed=not by_name[entry["model"]].lacks_extra_for(entry["language"]),
            version=None,
            languages=[entry["language"]] if entry["language"] else list(entry["languages"]),
        )
        for entry in entries_of(cards, await asyncio.to_thread(studio.store.voices))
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
