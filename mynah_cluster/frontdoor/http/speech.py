"""POST /v1/audio/speech, /v1/tts and /tts/bytes."""

from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from falcon.asgi import Request, Response

from mynah_cluster.audio.encoding import CONTENT_TYPES, bits_per_sample
from mynah_cluster.frontdoor.asgi import client_address
from mynah_cluster.frontdoor.http import bodies, kokoro_fastapi
from mynah_cluster.frontdoor.http.spool import Spool, SpoolSpace
from mynah_cluster.frontdoor.middleware.access import NEW_LEASE
from mynah_cluster.frontdoor.middleware.limits import CLEANUP
from mynah_cluster.frontdoor.middleware.tracing import LOG_FIELDS
from mynah_cluster.frontdoor.realtime import cartesia_messages
from mynah_cluster.synthesis.request import SpeechRequest, parse, parse_json
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.voices.resolve import Speaker


class Speech:
    """The routes that take a whole text and return its audio."""

    def __init__(self, service: SpeechService) -> None:
        self._service = service
        self._spool_space = SpoolSpace()

    async def on_post(self, req: Request, resp: Response) -> None:
        await self._respond(req, resp, self._parse(await _document(req), stream=True))

    async def on_post_whole(self, req: Request, resp: Response) -> None:
        await self._respond(req, resp, self._parse(await _document(req), stream=False))

    async def on_post_cartesia(self, req: Request, resp: Response) -> None:
        request = cartesia_messages.whole_request(await _document(req), self._service.policy)
        await self._respond(req, resp, request)

    def _parse(self, document: dict[str, Any], stream: bool) -> SpeechRequest:
        parser = kokoro_fastapi.parse if kokoro_fastapi.is_client(document) else parse
        return parser(document, stream=stream, segment_pause=self._service.policy.segment_pause)

    async def _respond(self, req: Request, resp: Response, request: SpeechRequest) -> None:
        cleanup: ExitStack = req.scope[CLEANUP]
        request = replace(request, address=client_address(req.scope))
        lease = cleanup.enter_context(closing(req.scope[NEW_LEASE]()))
        await lease.charge(len(request.text))
        speaker, audio, words = await self._service.speak(request, req.scope[LOG_FIELDS], cleanup)
        lease.playback = audio.playback
        if request.stream:
            body = lease.closed_after(await bodies.streamed(audio))
            resp.stream = bodies.events(body, audio, words) if request.as_events else body
            resp.set_headers({"X-Accel-Buffering": "no", "Cache-Control": "no-store"})
        else:
            spool = cleanup.enter_context(closing(Spool(self._spool_space)))
            limit = self._service.policy.max_reply_seconds
            resp.content_length, resp.stream = await bodies.whole(audio, spool, limit)
            lease.close()
            resp.set_header("X-Finish-Reason", audio.finish_reason)
        resp.set_headers(_headers(request, speaker))


async def _document(req: Request) -> dict[str, Any]:
    return parse_json(await req.stream.read())


def _headers(request: SpeechRequest, speaker: Speaker) -> dict[str, str]:
    kind = "text/event-stream" if request.as_events else CONTENT_TYPES[request.audio_format]
    headers = {
        "Content-Type": kind,
        "X-Model": quote(speaker.card.name),
        "X-Voice": quote(speaker.name),
        "X-Seed": request.seed,
        "X-Sample-Rate": request.sample_rate,
        "X-Bits-Per-Sample": 32 if request.as_floats else bits_per_sample(request.audio_format),
        "X-Channels": 1,
        "X-Ignored-Parameters": ", ".join(request.ignored_by(speaker.card)) or None,
    }
    return {name: str(value) for name, value in headers.items() if value is not None}
