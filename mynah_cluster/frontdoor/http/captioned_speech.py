"""POST /dev/captioned_speech, Kokoro-FastAPI's route for speech with word times."""

import base64
import json
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from typing import Any

from falcon import MEDIA_JSON
from falcon.asgi import Request, Response
from msgspec import Struct

from mynah_cluster.catalog import folded
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.http import kokoro_fastapi
from mynah_cluster.frontdoor.http.bodies import Part
from mynah_cluster.frontdoor.http.replies import Responder
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.request import SpeechRequest, parse_json
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.wire.messages import Word

_DEFAULT_MODEL, _DEFAULT_VOICE = "kokoro", "af_heart"


class CaptionFields(Struct):
    """The field that this route has beyond those of /v1/audio/speech."""

    return_timestamps: bool = True


class CaptionedSpeech:
    """Speak a text as one JSON object with its word times, or as a stream of one a line."""

    def __init__(self, responder: Responder) -> None:
        self._responder = responder
        self._service = responder.service

    async def on_post(self, req: Request, resp: Response) -> None:
        document, pause = parse_json(await req.stream.read()), self._service.policy.segment_pause
        request = kokoro_fastapi.parse(document, stream=True, segment_pause=pause)
        timed = Fields(document).decode(CaptionFields).return_timestamps
        asked = {"stream_format": request.as_events, "subtitles": document.get("subtitles")}
        unsupported = (*request.unsupported, *filter(asked.get, asked))
        request = replace(request, timed=timed, unsupported=unsupported)
        reply = await self._responder.start(req, resp, await routed(request, self._service))
        if request.stream:
            reply.send_stream(_lines(await reply.parts(), reply.audio_type), MEDIA_JSON)
        else:
            await reply.send_json("audio", lambda words: _description(words, reply.audio_type))


async def routed(request: SpeechRequest, service: SpeechService) -> SpeechRequest:
    """Take the route's default model and voice, which clients always send, as a preference."""
    if folded(request.model or _DEFAULT_MODEL) != _DEFAULT_MODEL:
        return request
    choices = [replace(request, model=_DEFAULT_MODEL), replace(request, model=None)]
    if folded(str(request.voice)) == _DEFAULT_VOICE:
        choices.append(replace(request, model=None, voice=None))
    for choice in choices[:-1]:
        try:
            await service.find_speaker(choice)
        except RequestError as error:
            if error.status >= 500:  # Kokoro may still be starting
                raise
        else:
            return choice
    return choices[-1]


async def _lines(parts: AsyncIterator[Part], audio_type: str) -> AsyncIterator[bytes]:
    async for audio, words in parts:
        line = {"audio": base64.b64encode(audio).decode(), **_description(words, audio_type)}
        yield f"{json.dumps(line)}\n".encode()


def _description(words: Iterable[Word], audio_type: str) -> dict[str, Any]:
    times = [
        {"word": word.text, "start_time": round(word.start, 3), "end_time": round(word.end, 3)}
        for word in words
    ]
    return {"audio_format": audio_type, "timestamps": times}
