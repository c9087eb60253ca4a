"""POST /v1/audio/speech, /v1/tts and /tts/bytes."""

from typing import Any

from falcon.asgi import Request, Response

from mynah_cluster.frontdoor.http import kokoro_fastapi
from mynah_cluster.frontdoor.http.replies import Responder
from mynah_cluster.frontdoor.http.timestamps import Wanted
from mynah_cluster.frontdoor.realtime import cartesia_messages
from mynah_cluster.synthesis.request import parse, parse_json
from mynah_cluster.synthesis.service import SpeechService


class Speech:
    """The routes that take a whole text and return its audio."""

    def __init__(self, service: SpeechService, responder: Responder | None = None) -> None:
        self._service = service
        self._responder = responder or Responder(service)

    async def on_post(self, req: Request, resp: Response) -> None:
        await self._respond(req, resp, stream=True)

    async def on_post_whole(self, req: Request, resp: Response) -> None:
        await self._respond(req, resp, stream=False)

    async def on_post_cartesia(self, req: Request, resp: Response) -> None:
        request = cartesia_messages.whole_request(await _document(req), self._service.policy)
        await (await self._responder.start(req, resp, request)).send_audio()

    async def _respond(self, req: Request, resp: Response, stream: bool) -> None:
        document, pause = await _document(req), self._service.policy.segment_pause
        wanted = Wanted.read(document)
        parser = kokoro_fastapi.parse if kokoro_fastapi.is_client(document) else parse
        request = parser(wanted.audio_fields(document), stream=stream, segment_pause=pause)
        await wanted.send(await self._responder.start(req, resp, wanted.applied(request, document)))


async def _document(req: Request) -> dict[str, Any]:
    return parse_json(await req.stream.read())
