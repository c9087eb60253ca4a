"""Clone voices on the workers, and supply workers with the states of stored voices."""

import asyncio
import math
import secrets
from contextlib import suppress
from functools import partial

from mynah_cluster.catalog import ModelCard
from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.stream import RouterLink, StateSource
from mynah_cluster.voices.records import StoredVoice
from mynah_cluster.voices.resolve import TRIAL_TEXT, TRIAL_WARNING
from mynah_cluster.voices.samples import Sample, key_of
from mynah_cluster.voices.store import VoiceStore
from mynah_cluster.wire.messages import Learn, Reason, Retain, Speak

_WATCH_SECONDS = 1.0


class Cloner:
    """Add voices to the store, and keep their states valid for the served models."""

    def __init__(self, router: RouterLink, store: VoiceStore) -> None:
        self._router = router
        self._store = store
        # Each key is a voice and a model's state key.
        self._known_valid: set[tuple[StoredVoice, str]] = set()
        self._relearning: dict[tuple[StoredVoice, str], asyncio.Task[bytes]] = {}

    async def add(
        self, name: str, sample: Sample, card: ModelCard, consent: str | None = None
    ) -> tuple[StoredVoice, str | None]:
        """Clone a voice, try it and store it. Returns it, with a warning if the trial failed."""
        try:
            state, frames = await self.learn(card, sample)
        except RequestError as error:
            if error.status == 400:
                error.param, error.code = "file", "invalid_voice_file"
            raise
        stops = await self.stops_by_itself(card, key_of(sample.digest, sample.transcript), state)
        voice = await asyncio.to_thread(self._store.add, name, sample, card, state, frames, consent)
        return voice, None if stops else TRIAL_WARNING

    async def learn(self, card: ModelCard, sample: Sample) -> tuple[bytes, int]:
        """Have a worker compute a voice's state. Returns it, and its length in frames."""
        name, source = secrets.token_hex(8), (sample.kind, sample.data)
        request = Learn(name, card.name, *source, card.state_key, sample.transcript)
        with self._router.open(request) as stream:
            return await stream.read_all(), stream.frames

    async def stops_by_itself(self, card: ModelCard, key: str, state: bytes) -> bool:
        """Speak a trial sentence in a new voice, and tell whether it ends before the length cap."""
        trial = Speak(
            secrets.token_hex(8),
            card.name,
            TRIAL_TEXT,
            voice=0,
            seed=0,
            credit=math.inf,
            live=False,
            clone=key,
            requires=card.state_key,
        )
        with self._router.open(trial, _constant(state)) as stream:
            await stream.read_all()
        return stream.end is not None and stream.end.reason is Reason.DONE

    async def source(self, voice: StoredVoice, card: ModelCard) -> StateSource:
        """Return the source of a voice's state, after computing it again if the store has none.

        Call this before a stream takes its slot, since computing the state needs a slot too.
        """
        key = voice, card.state_key
        if key in self._known_valid:  # so it is read again only if the stream's worker lacks it
            return partial(self._stored_state, voice, card)
        if state := await asyncio.to_thread(self._store.state, voice, card):
            self._known_valid.add(key)
            return _constant(state)
        if key not in self._relearning:
            self._relearning[key] = asyncio.create_task(self._relearn(voice, card))
            self._relearning[key].add_done_callback(lambda _: self._relearning.pop(key))
        # Shielded, so that a client that gives up leaves the work done for its next try.
        return _constant(await asyncio.shield(self._relearning[key]))

    async def process_startup(self, scope: object, event: object) -> None:
        """Start watching the store. A server calls this once its event loop runs."""
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        """Tell the workers which voices exist whenever that changes, so they drop deleted ones."""
        last_sent = None
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            if (version := await asyncio.to_thread(self._store.version)) == last_sent:
                continue
            with suppress(RequestError):
                voices = set(await asyncio.to_thread(self._store.voices))
                self._known_valid = {key for key in self._known_valid if key[0] in voices}
                if self._router.send(Retain(frozenset(voice.key for voice in voices))):
                    last_sent = version

    async def _stored_state(self, voice: StoredVoice, card: ModelCard) -> bytes:
        if state := await asyncio.to_thread(self._store.state, voice, card):
            return state
        self._known_valid.discard((voice, card.state_key))
        message = "the voice's cached state has gone; the next request makes it again"
        raise RequestError(message, code="lost", status=503)

    async def _relearn(self, voice: StoredVoice, card: ModelCard) -> bytes:
        state, _ = await self.learn(card, await asyncio.to_thread(self._store.sample, voice))
        await asyncio.to_thread(self._store.keep_state, voice, card, state)
        return state


def _constant(state: bytes) -> StateSource:
    async def source() -> bytes:
        return state

    return source
