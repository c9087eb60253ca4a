"""POST /v1/audio/speech and /v1/tts."""

import asyncio
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any
from urllib.parse import quote

from falcon.asgi import Request, Response
from msgspec.structs import replace

from mynah_cluster.audio.encoding import CONTENT_TYPES, bits_per_sample
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.frontdoor import bodies, request
from mynah_cluster.frontdoor.client import RouterClient
from mynah_cluster.frontdoor.cloner import Cloner
from mynah_cluster.frontdoor.guard import CLEANUP
from mynah_cluster.frontdoor.listings import served_cards
from mynah_cluster.frontdoor.playback import Playback
from mynah_cluster.frontdoor.policy import Policy
from mynah_cluster.frontdoor.request import SpeechRequest
from mynah_cluster.frontdoor.stream import Stream
from mynah_cluster.frontdoor.tracing import FACTS
from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.voices import casting
from mynah_cluster.voices.casting import Speaker
from mynah_cluster.voices.store import VoiceStore
from mynah_cluster.wire.messages import Outcome, Speak

_MOST_IN_MEMORY = 4 << 20  # a longer whole reply waits in a temporary file
_LONGEST_TEXT_ON_THE_LOOP = 1000
_LONGEST_REPLY = 8000
# Few, since each competes with the event loop for the interpreter, but no reply waits for a book.
_reply_thread, _book_thread = (ThreadPoolExecutor(1, "normalize") for _ in range(2))


class Speech:
    def __init__(
        self, router: RouterClient, cloner: Cloner, store: VoiceStore, policy: Policy
    ) -> None:
        self._router = router
        self._cloner = cloner
        self._store = store
        self._policy = policy
        self._pronunciations = Pronunciations(policy.pronunciations)

    async def on_post(self, req: Request, resp: Response) -> None:
        await self._answer(req, resp, streams_by_default=True)

    async def on_post_whole(self, req: Request, resp: Response) -> None:
        await self._answer(req, resp, streams_by_default=False)

    async def _answer(self, req: Request, resp: Response, streams_by_default: bool) -> None:
        asked_at, facts = time.monotonic(), req.scope[FACTS]
        wanted = request.parse(
            request.parse_json(await req.stream.read()),
            stream=streams_by_default,
            segment_pause=self._policy.segment_pause,
        )
        speaker = self._speaker(wanted)
        card, stored = speaker.card, speaker.stored
        facts.update(model=card.name, voice=speaker.name, characters=len(wanted.text))
        if self._policy.log_text:
            facts.update(text=wanted.text)
        speak, state = replace(await self._order(wanted, speaker), stream=facts["request_id"]), None
        if stored:
            speak = replace(speak, clone=stored.sha256, requires=card.state_key)
            state = await self._cloner.source(stored, card)

        cleanup: ExitStack = req.scope[CLEANUP]
        stream = cleanup.enter_context(self._router.open(speak, state))
        encoder = cleanup.enter_context(closing(wanted.encoder(card)))
        audio = bodies.Audio(stream, encoder, card.sample_rate, wanted.speed, asked_at)
        cleanup.callback(self._account, speak, stream, audio.playback, facts)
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

    def _account(
        self, speak: Speak, stream: Stream, playback: Playback, facts: dict[str, Any]
    ) -> None:
        if playback.first_audio is None:
            return
        stalled, aborted = speak.live and playback.stalled, facts["outcome"] == "aborted"
        first_audio, rtf = (playback.first_audio, playback.rtf) if speak.live else (None, None)
        self._router.send(Outcome(speak.model, playback.audio, first_audio, rtf, stalled, aborted))
        facts.update(audio=round(playback.audio, 2), first_audio=round(playback.first_audio, 3))
        facts.update(stalled=stalled or None, resumes=stream.resumes or None)

    def _speaker(self, wanted: SpeechRequest) -> Speaker:
        aliases = self._policy.aliases
        model, voice = aliases.model(wanted.model), aliases.voice(wanted.voice)
        cards = served_cards(self._router.catalog, model)
        try:
            return casting.cast(cards, self._store, model, voice, wanted.language)
        except RequestError as error:
            if error.code == "voice_not_found" and voice != wanted.voice:
                error.args = (f"{quoted(wanted.voice)} is an alias, and leads to an {error}",)
            raise

    async def _order(self, wanted: SpeechRequest, speaker: Speaker) -> Speak:
        work = partial(wanted.speak, speaker.card, speaker.preset, self._pronunciations)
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
        "X-Bits-Per-Sample": bits_per_sample(wanted.audio_format),
        "X-Channels": 1,
        "X-Ignored-Parameters": ", ".join(wanted.ignored_by(speaker.card)) or None,
    }
    return {name: str(value) for name, value in headers.items() if value is not None}
