"""POST /v1/audio/speech, /v1/tts and /tts/bytes."""

import asyncio
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any
from urllib.parse import quote

from falcon.asgi import Request, Response
from msgspec.structs import replace

from mynah_cluster.audio.encoding import CONTENT_TYPES, bits_per_sample
from mynah_cluster.frontdoor.http import bodies
from mynah_cluster.frontdoor.middleware.limits import CLEANUP
from mynah_cluster.frontdoor.middleware.tracing import LOG_FIELDS
from mynah_cluster.frontdoor.realtime import cartesia
from mynah_cluster.synthesis import request
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.synthesis.service import SpeechService, with_voice
from mynah_cluster.voices.resolve import Speaker
from mynah_cluster.wire.messages import Speak

_MOST_IN_MEMORY = 4 << 20  # a longer whole reply waits in a temporary file
_LONGEST_TEXT_ON_THE_LOOP = 1000
_LONGEST_REPLY = 8000
# Few, since each competes with the event loop for the interpreter, but no reply waits for a book.
_reply_thread, _book_thread = (ThreadPoolExecutor(1, "normalize") for _ in range(2))


class Speech:
    def __init__(self, studio: SpeechService) -> None:
        self._studio = studio
        self._parse = partial(request.parse, segment_pause=studio.policy.segment_pause)

    async def on_post(self, req: Request, resp: Response) -> None:
        await self._answer(req, resp, partial(self._parse, stream=True))

    async def on_post_whole(self, req: Request, resp: Response) -> None:
        await self._answer(req, resp, partial(self._parse, stream=False))

    async def on_post_cartesia(self, req: Request, resp: Response) -> None:
        await self._answer(req, resp, partial(cartesia.whole_request, policy=self._studio.policy))

    async def _answer(
        self, req: Request, resp: Response, parse: Callable[[Mapping[str, Any]], SpeechRequest]
    ) -> None:
        asked_at, facts, studio = time.monotonic(), req.scope[LOG_FIELDS], self._studio
        wanted = parse(request.parse_json(await req.stream.read()))
        speaker = studio.speaker(wanted)
        card = speaker.card
        facts.update(model=card.name, voice=speaker.name, characters=len(wanted.text))
        if studio.policy.log_text:
            facts.update(text=wanted.text)
        speak = with_voice(await self._order(wanted, speaker), speaker)
        speak, state = replace(speak, stream=facts["request_id"]), await studio.state(speaker)

        cleanup: ExitStack = req.scope[CLEANUP]
        stream = cleanup.enter_context(studio.router.open(speak, state))
        encoder = cleanup.enter_context(closing(wanted.encoder(card)))
        stretch = wanted.stretch(card)
        audio = bodies.Audio(stream, encoder, card.sample_rate, stretch, asked_at, speak.speed)
        cleanup.callback(lambda: studio.account(speak, audio.playback, stream.resumes, facts))
        if wanted.stream:
            resp.stream = body = await bodies.streamed(audio)
            if wanted.as_events:
                resp.stream = bodies.events(body, audio, words=len(speak.text.split()))
            resp.set_headers({"X-Accel-Buffering": "no", "Cache-Control": "no-store"})
        else:
            spool = cleanup.enter_context(tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY))  # noqa: SIM115
            resp.content_length, resp.stream = await bodies.whole(audio, spool)
            resp.set_header("X-Finish-Reason", audio.finish_reason)
        resp.set_headers(_headers(wanted, speaker))

    async def _order(self, wanted: SpeechRequest, speaker: Speaker) -> Speak:
        work = partial(wanted.speak, speaker.card, speaker.preset, self._studio.pronunciations)
        if len(wanted.text) <= _LONGEST_TEXT_ON_THE_LOOP:
            return work()
        thread = _book_thread if len(wanted.text) > _LONGEST_REPLY else _reply_thread
        return await asyncio.get_running_loop().run_in_executor(thread, work)


def _headers(wanted: SpeechRequest, speaker: Speaker) -> dict[str, str]:
    kind = "text/event-stream" if wanted.as_events else CONTENT_TYPES[wanted.audio_format]
    headers = {
        "Content-Type": kind,
        "X-Model": quote(speaker.card.name),
        "X-Voice": quote(speaker.name),
        "X-Seed": wanted.seed,
        "X-Sample-Rate": wanted.sample_rate,
        "X-Bits-Per-Sample": 32 if wanted.as_floats else bits_per_sample(wanted.audio_format),
        "X-Channels": 1,
        "X-Ignored-Parameters": ", ".join(wanted.ignored_by(speaker.card)) or None,
    }
    return {name: str(value) for name, value in headers.items() if value is not None}
