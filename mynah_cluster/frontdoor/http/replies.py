"""Start a speech request for any protocol's route, and send its reply in one of five forms.

    reply = await responder.start(req, resp, request)

    await reply.send_audio()                                 # a stream or a file, as it asks
    await reply.send_events()                                # OpenAI's server-sent events
    await reply.send_json("audio", lambda words: {...})      # one object, with base64 audio
    await reply.send_words(srt, "application/x-subrip")      # a text file, and no audio
    reply.send_stream(lines(await reply.parts()), "application/x-ndjson")

Each awaits the first audio at least, so a refusal is raised before any status has been sent.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from falcon import MEDIA_JSON
from falcon.asgi import Request, Response

from mynah_cluster.audio.encoding import CONTENT_TYPES, bits_per_sample
from mynah_cluster.frontdoor.asgi import client_address
from mynah_cluster.frontdoor.http import bodies
from mynah_cluster.frontdoor.http.spool import Spool, SpoolSpace
from mynah_cluster.frontdoor.leases import Lease
from mynah_cluster.frontdoor.middleware.access import NEW_LEASE
from mynah_cluster.frontdoor.middleware.limits import CLEANUP
from mynah_cluster.frontdoor.middleware.tracing import LOG_FIELDS
from mynah_cluster.synthesis import reply_limit
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.synthesis.service import SpeechResponse, SpeechService
from mynah_cluster.synthesis.subtitles import Writer
from mynah_cluster.wire.messages import Word


@dataclass
class Reply:
    """The reply to a request that has been started. Call one of its `send_` methods."""

    request: SpeechRequest
    speech: SpeechResponse
    _resp: Response
    _lease: Lease
    _spool: Spool
    _max_seconds: float

    @property
    def audio_type(self) -> str:
        return CONTENT_TYPES["wav" if self.request.in_wav else self.request.audio_format]

    async def send_audio(self) -> None:
        """Send the audio alone, as a stream or a whole file."""
        if self.request.stream:
            self.send_stream(await self._pieces(), self.audio_type)
        else:
            size, blocks, _ = await self._whole()
            self._send_whole(size, blocks, self.audio_type)

    async def send_events(self, subtitles: Writer | None = None) -> None:
        _, audio, count = self.speech
        pieces = await self._pieces()
        events = bodies.events(pieces, audio, count, audio.timestamps, subtitles)
        self.send_stream(events, "text/event-stream")

    async def send_json(
        self, audio_field: str, describe: Callable[[list[Word]], Mapping[str, Any]]
    ) -> None:
        """Send one object: the whole file in base64, and the fields that `describe` returns.

        `describe` gets all the timed words. It runs in a thread, since they may be a book's.
        """
        size, blocks, words = await self._whole()
        document = await asyncio.to_thread(lambda: json.dumps({**describe(words), audio_field: ""}))
        self._send_whole(*bodies.in_json(document, size, blocks), MEDIA_JSON)

    async def send_words(self, write: Writer, content_type: str) -> None:
        """Send the file that `write` makes of the timed words. The audio is made, and dropped."""
        audio, words = self.speech.audio, []
        async for _ in audio.pieces():
            reply_limit.check_length(audio.playback.audio, self._max_seconds)
            words += audio.take_words()
        self._lease.close()
        await self._spool.write((await asyncio.to_thread("".join, write(words))).encode())
        self._send_whole(self._spool.size, self._spool.blocks(), f"{content_type}; charset=utf-8")

    async def parts(self) -> AsyncIterator[bodies.Part]:
        """Wait for the first audio, and return all the audio and words, for `send_stream`."""
        return bodies.parts(await self._pieces(), self.speech.audio)

    def send_stream(self, body: AsyncIterator[bytes], content_type: str) -> None:
        """Send a body as it is made. If it raises RequestError, the connection is dropped."""
        self._resp.set_headers({"X-Accel-Buffering": "no", "Cache-Control": "no-store"})
        self._send(body, content_type)

    async def _pieces(self) -> AsyncIterator[bytes]:
        return self._lease.closed_after(await bodies.streamed(self.speech.audio))

    async def _whole(self) -> tuple[int, AsyncIterator[bytes], list[Word]]:
        words: list[Word] = []
        size, blocks = await bodies.whole(self.speech.audio, self._spool, self._max_seconds, words)
        self._lease.close()
        return size, blocks, words

    def _send_whole(self, size: int, body: AsyncIterator[bytes], content_type: str) -> None:
        self._resp.content_length = size
        self._resp.set_header("X-Finish-Reason", self.speech.audio.finish_reason)
        self._send(body, content_type)

    def _send(self, body: AsyncIterator[bytes], content_type: str) -> None:
        request, speaker = self.request, self.speech.speaker
        ignored = [*request.ignored_by(speaker.card), *self.speech.audio.ignored]
        headers = {
            "Content-Type": content_type,
            "X-Model": quote(speaker.card.name),
            "X-Voice": quote(speaker.name),
            "X-Seed": request.seed,
            "X-Sample-Rate": request.sample_rate,
            "X-Bits-Per-Sample": 32 if request.as_floats else bits_per_sample(request.audio_format),
            "X-Channels": 1,
            "X-Timestamps": self.speech.audio.timestamps if request.timed else None,
            "X-Ignored-Parameters": ", ".join(ignored) or None,
        }
        self._resp.stream = body
        self._resp.set_headers({k: str(value) for k, value in headers.items() if value is not None})


class Responder:
    """Start the speech requests of all of a process's routes, which share its spool space."""

    def __init__(self, service: SpeechService) -> None:
        self.service = service
        self._spool_space = SpoolSpace()

    async def start(self, req: Request, resp: Response, request: SpeechRequest) -> Reply:
        """Charge the key, and resolve the voice. The speech is cancelled when `req` ends.

        Set `request.timed` for word times, and clear `request.stream` for a whole reply.
        """
        cleanup: ExitStack = req.scope[CLEANUP]
        request = replace(request, address=client_address(req.scope))
        lease = cleanup.enter_context(closing(req.scope[NEW_LEASE]()))
        await lease.charge(len(request.text))
        speech = await self.service.speak(request, req.scope[LOG_FIELDS], cleanup)
        lease.playback = speech.audio.playback
        spool = cleanup.enter_context(closing(Spool(self._spool_space)))
        return Reply(request, speech, resp, lease, spool, self.service.policy.max_reply_seconds)
