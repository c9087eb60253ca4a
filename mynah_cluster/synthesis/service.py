"""What every protocol needs to serve a request: its model and voice, its audio, its metrics."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import groupby
from typing import NamedTuple

from mynah_cluster import catalog
from mynah_cluster.audio.gain import Gain
from mynah_cluster.catalog import ModelCard
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.synthesis import reply_limit
from mynah_cluster.synthesis.captions import Captions
from mynah_cluster.synthesis.cloning import Cloner
from mynah_cluster.synthesis.dialogue.audio import DialogueStream, Part, PreparedVoice
from mynah_cluster.synthesis.dialogue.turns import Dialogue, Turn
from mynah_cluster.synthesis.encoded_stream import EncodedStream
from mynah_cluster.synthesis.loudness.calibration import VoiceKey
from mynah_cluster.synthesis.loudness.calibrator import Calibrator
from mynah_cluster.synthesis.playback import Playback
from mynah_cluster.synthesis.request import SpeechRequest, with_voice
from mynah_cluster.synthesis.request_log import LogFields
from mynah_cluster.synthesis.stream import RouterLink, StateSource
from mynah_cluster.synthesis.text_stream import with_passages
from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.text.reader import Passage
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


class _ReadText(NamedTuple):
    """A whole text, normalised and divided into turns."""

    dialogue: Dialogue
    parts: list[Part]
    turns: list[Turn]  # one for each style
    whole: Speak  # as if it were one turn, for its size and its metrics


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

    def dialogue(
        self, request: SpeechRequest, speaker: Speaker, name: str, may_block: bool = False
    ) -> Dialogue:
        """Start reading a text whose tags may name any served voice."""
        return Dialogue(request, speaker, self.pronunciations, self._of_a_turn, name, may_block)

    async def look_up_voice(self, dialogue: Dialogue) -> None:
        """Find the voice that the dialogue's reader waits for."""
        await asyncio.get_running_loop().run_in_executor(_store_threads, dialogue.look_up)

    async def prepare(self, turn: Turn) -> PreparedVoice:
        gain = await self.gain(turn.request, turn.speaker)
        return PreparedVoice(gain, await self.voice_state(turn.speaker))

    async def speak(
        self, request: SpeechRequest, log_fields: LogFields, cleanup: ExitStack
    ) -> SpeechResponse:
        """Serve a whole text. Closing `cleanup` cancels it if need be, and records its metrics."""
        asked_at, speaker = time.monotonic(), await self.find_speaker(request)
        card = speaker.card
        log_fields.update(model=card.name, voice=speaker.name, characters=len(request.text))
        if self.policy.log_text:
            log_fields.update(text=request.text)
        name = log_fields["request_id"]
        dialogue, parts, turns, whole = await self._normalized(request, speaker, name)
        if not request.stream:
            fastest = max(turn.request.speed for turn in turns)
            reply_limit.check_estimate(whole, fastest, self.policy.max_reply_seconds)

        voices: dict[VoiceKey, PreparedVoice] = {}
        for turn in turns:
            if turn.voice_key not in voices:
                voices[turn.voice_key] = await self.prepare(turn)
        audio = DialogueStream(self.router, dialogue, parts, voices, asked_at)
        if all(turn.speaker.card.timestamps == "exact" for turn in turns):
            audio.timestamps = "exact"
        cleanup.enter_context(closing(audio))
        cleanup.callback(lambda: self.record(whole, audio.playback, audio.resumes, log_fields))
        return SpeechResponse(speaker, audio, len(whole.text.split()))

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

    def _of_a_turn(self, request: SpeechRequest) -> Speaker:
        """Do as `speaker` does. The router would keep a later turn waiting for a model's worker."""
        speaker = self.speaker(request)
        listed_cards(self.router.catalog, speaker.card.name)
        return speaker

    async def _normalized(self, request: SpeechRequest, speaker: Speaker, name: str) -> _ReadText:
        read = partial(_read, request, self.dialogue(request, speaker, name, may_block=True))
        # A tag may name a voice on the disk, and a request's own entries may lengthen its text.
        if len(request.text) <= _SHORT_TEXT and not ("<" in request.text or request.pronunciations):
            return read()
        thread = _medium_texts if len(request.text) <= _MEDIUM_TEXT else _long_texts
        return await asyncio.get_running_loop().run_in_executor(thread, read)


def _read(request: SpeechRequest, dialogue: Dialogue) -> _ReadText:
    def part(passages: Sequence[Passage]) -> Part:
        if captions := Captions() if request.timed else None:
            captions.expect(passages)
        return Part(passages, captions)

    passages = [*dialogue.reader.push(request.text), *dialogue.reader.close()]
    runs = [list(run) for _, run in groupby(passages, lambda passage: passage.style)]
    turns = [dialogue.turn_of(style) for style in dict.fromkeys(run[0].style for run in runs)]
    speaker = dialogue.turn.speaker
    template = with_voice(request.template(speaker.card, speaker.preset), speaker)
    whole = with_passages(template, passages)
    return _ReadText(dialogue, list(map(part, runs or [[]])), turns or [dialogue.turn], whole)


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
