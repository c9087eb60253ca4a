"""What every protocol needs to serve a request: its model and voice, its audio, its metrics."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import NamedTuple

from msgspec.structs import replace

from mynah_cluster import catalog
from mynah_cluster.audio.gain import Gain
from mynah_cluster.catalog import ModelCard
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.synthesis import reply_limit
from mynah_cluster.synthesis.captions import Captions
from mynah_cluster.synthesis.cloning import Cloner
from mynah_cluster.synthesis.encoded_stream import EncodedStream
from mynah_cluster.synthesis.loudness.calibrator import Calibrator
from mynah_cluster.synthesis.playback import Playback
from mynah_cluster.synthesis.request import SpeechRequest, with_voice
from mynah_cluster.synthesis.request_log import LogFields
from mynah_cluster.synthesis.stream import RouterLink, StateSource
from mynah_cluster.synthesis.text_stream import with_passages
from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.voices import resolve
from mynah_cluster.voices.resolve import Speaker
from mynah_cluster.voices.store import VoiceStore
from mynah_cluster.wire.messages import Catalog, Outcome, Speak

# In characters. A short text is normalised on the event loop, and longer ones in two threads.
_SHORT_TEXT, _MEDIUM_TEXT = 1000, 8000
# Few, since each competes with the event loop for the GIL, but two, so none waits for a book.
_medium_texts, _long_texts = (ThreadPoolExecutor(1, "normalize") for _ in range(2))
_store_threads = ThreadPoolExecutor(2, "voices")  # their own, so that no upload delays a lookup


class SpeechResponse(NamedTuple):
    """The response to a whole text. The router is asked when its audio is first read."""

    speaker: Speaker
    audio: EncodedStream
    words: int  # in the normalised text


class SpeechService:
    """Resolve a request's model and voice, start its audio, and record its metrics."""

    def __init__(
        self, router: RouterLink, cloner: Cloner, store: VoiceStore, policy: Policy
    ) -> None:
        self.router = router
        self.store = store
        self.policy = policy
        self.pronunciations = Pronunciations(policy.pronunciations)
        self._cloner = cloner
        self._calibrator = Calibrator(router, self.voice_state)

    def speaker(self, request: SpeechRequest) -> Speaker:
        """Resolve the request's model and voice, through the operator's aliases."""
        aliases = self.policy.aliases
        model, voice = aliases.model(request.model), aliases.voice(request.voice)
        cards = served_cards(self.router.catalog, model)
        try:
            return resolve.speaker_for(cards, self.store, model, voice, request.language)
        except RequestError as error:
            if error.code == "voice_not_found" and voice != request.voice:
                error.args = (f"{quoted(request.voice)} is an alias, and leads to an {error}",)
            raise

    async def find_speaker(self, request: SpeechRequest) -> Speaker:
        """Do as `speaker` does, in a thread if it has to read the voice store."""
        if not isinstance(request.voice, str):
            return self.speaker(request)
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(_store_threads, self.speaker, request)

    async def voice_state(self, speaker: Speaker) -> StateSource | None:
        """Return the source of a cloned voice's state, for a worker that lacks it."""
        return await self._cloner.source(speaker.stored, speaker.card) if speaker.stored else None

    async def gain(self, request: SpeechRequest, speaker: Speaker) -> Gain:
        """Return the gain for a request's `loudness` and `volume`, or else the server's."""
        return await self._calibrator.gain(request, speaker, self.policy)

    async def speak(
        self, request: SpeechRequest, log_fields: LogFields, cleanup: ExitStack
    ) -> SpeechResponse:
        """Serve a whole text. Closing `cleanup` cancels it if need be, and records its metrics."""
        asked_at, speaker = time.monotonic(), await self.find_speaker(request)
        card = speaker.card
        log_fields.update(model=card.name, voice=speaker.name, characters=len(request.text))
        if self.policy.log_text:
            log_fields.update(text=request.text)
        speak, captions = await self._normalized(request, speaker)
        speak = replace(with_voice(speak, speaker), stream=log_fields["request_id"])
        if not request.stream:
            reply_limit.check_estimate(speak, request.speed, self.policy.max_reply_seconds)

        gain = await self.gain(request, speaker)
        stream = cleanup.enter_context(self.router.open(speak, await self.voice_state(speaker)))
        encoder = cleanup.enter_context(closing(request.encoder(card, gain)))
        stretch = request.stretch(card)
        audio = EncodedStream(
            stream, encoder, card.sample_rate, stretch, asked_at, speak.speed, captions=captions
        )
        cleanup.callback(lambda: self.record(speak, audio.playback, stream.resumes, log_fields))
        return SpeechResponse(speaker, audio, len(speak.text.split()))

    def record(
        self, request: Speak, playback: Playback, resumes: int, log_fields: LogFields
    ) -> None:
        """Send a finished response's figures to the metrics, and add them to its log line."""
        if playback.first_audio is None:
            return
        stalled, aborted = request.live and playback.stalled, log_fields["outcome"] == "aborted"
        first_audio, rtf = (playback.first_audio, playback.rtf) if request.live else (None, None)
        self.router.send(Outcome(request.model, playback.audio, first_audio, rtf, stalled, aborted))
        log_fields.update(audio=round(playback.audio, 2))
        log_fields.update(first_audio=round(playback.first_audio, 3))
        log_fields.update(stalled=stalled or None, resumes=resumes or None)

    async def _normalized(
        self, request: SpeechRequest, speaker: Speaker
    ) -> tuple[Speak, Captions | None]:
        def build() -> tuple[Speak, Captions | None]:
            passages = request.passages(speaker.card, speaker.preset, self.pronunciations)
            if captions := Captions() if request.timed else None:
                captions.expect(passages)
            return with_passages(request.template(speaker.card, speaker.preset), passages), captions

        if len(request.text) <= _SHORT_TEXT:
            return build()
        thread = _medium_texts if len(request.text) <= _MEDIUM_TEXT else _long_texts
        return await asyncio.get_running_loop().run_in_executor(thread, build)


def served_cards(known: Catalog, model: str | None = None) -> Sequence[ModelCard]:
    """Return the models to choose from, or raise a 503 if the wanted one may still be starting."""
    wanted = catalog.folded(model or "")

    def is_wanted(name: str) -> bool:
        forms = name, name.partition("/")[2], catalog.engine_of(name)
        return wanted in map(catalog.folded, forms)

    can_be_routed = known.has_default or any(is_wanted(card.name) for card in known.cards)
    if not can_be_routed or any(map(is_wanted, known.starting)):
        raise RequestError("the models are still starting", code="starting", status=503)
    return known.cards


def listed_cards(known: Catalog, model: str | None = None) -> Sequence[ModelCard]:
    """Return the served models without those whose workers have gone, or raise a 503."""
    cards = catalog.fitting(served_cards(known, model), model, None)
    if available := [card for card in cards if card.name not in known.gone]:
        return available
    raise RequestError(f"no worker serves {cards[0].name} at present", code="busy", status=503)
