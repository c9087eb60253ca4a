"""POST /v1/text-to-speech/VOICE, and its streamed and timed forms: ElevenLabs' speech routes."""

import base64
import json
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from typing import Any

from falcon.asgi import Request, Response

from mynah_cluster.frontdoor.asgi import query_of
from mynah_cluster.frontdoor.http.bodies import Part
from mynah_cluster.frontdoor.http.replies import Reply, Responder
from mynah_cluster.frontdoor.realtime.elevenlabs import messages
from mynah_cluster.frontdoor.realtime.elevenlabs.alignment import Character, TextAligner, in_seconds
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.request import parse_json, text_in
from mynah_cluster.wire.messages import Word

# Each path, and the suffix of its responder.
ROUTES = {
    messages.PATH: None,
    f"{messages.PATH}/stream": "stream",
    f"{messages.PATH}/with-timestamps": "timed",
    f"{messages.PATH}/stream/with-timestamps": "timed_stream",
}

_LINE_CHARACTERS = 500  # with their times, about as many bytes as a line's audio


class ElevenLabsSpeech:
    """Speak a whole text, as a file or a stream, with or without the times of its characters."""

    def __init__(self, responder: Responder) -> None:
        self._responder = responder

    async def on_post(self, req: Request, resp: Response, voice_id: str) -> None:
        reply = await self._start(req, resp, voice_id, stream=False, timed=False)
        await reply.send_audio()

    async def on_post_stream(self, req: Request, resp: Response, voice_id: str) -> None:
        reply = await self._start(req, resp, voice_id, stream=True, timed=False)
        await reply.send_audio()

    async def on_post_timed(self, req: Request, resp: Response, voice_id: str) -> None:
        reply = await self._start(req, resp, voice_id, stream=False, timed=True)

        def describe(words: list[Word]) -> dict[str, Any]:
            aligner, seconds = TextAligner(reply.request.text), reply.speech.audio.playback.audio
            return in_seconds([*aligner.characters(words), *aligner.rest(seconds)])

        await reply.send_json("audio_base64", describe)

    async def on_post_timed_stream(self, req: Request, resp: Response, voice_id: str) -> None:
        reply = await self._start(req, resp, voice_id, stream=True, timed=True)
        reply.send_stream(_timed_body(reply, await reply.parts()), "application/x-ndjson")

    async def _start(
        self, req: Request, resp: Response, voice_id: str, stream: bool, timed: bool
    ) -> Reply:
        document = parse_json(await req.stream.read(), example='{"text": "Hello."}')
        text = text_in(Fields(document), "text")
        url = messages.url_fields(query_of(req.scope) | {"voice_id": voice_id})
        request = messages.settings(url, document, self._responder.service.policy)
        request = replace(request, text=text, stream=stream, timed=timed)
        return await self._responder.start(req, resp, request)


async def _timed_body(reply: Reply, parts: AsyncIterator[Part]) -> AsyncIterator[bytes]:
    aligner = TextAligner(reply.request.text)
    async for part in parts:
        for line in _lines(part.audio, aligner.characters(part.words)):
            yield line
    for line in _lines(b"", aligner.rest(reply.speech.audio.playback.audio)):
        yield line


def _lines(audio: bytes, characters: Sequence[Character]) -> Iterator[bytes]:
    """Yield lines of JSON, in ASCII, since the SDK also ends a line at Unicode's separators."""
    while audio or characters:
        line = {"audio_base64": base64.b64encode(audio).decode()}
        yield f"{json.dumps(line | in_seconds(characters[:_LINE_CHARACTERS]))}\n".encode()
        audio, characters = b"", characters[_LINE_CHARACTERS:]
