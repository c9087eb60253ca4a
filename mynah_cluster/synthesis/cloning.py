"""Have workers learn voices, and keep them supplied with the states of those in the store."""

import asyncio
import math
import secrets
from contextlib import suppress
from functools import partial

from mynah_cluster.catalog import ModelCard
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.client import RouterClient
from mynah_cluster.synthesis.stream import StateSource
from mynah_cluster.voices.records import StoredVoice
from mynah_cluster.voices.resolve import TRIAL_TEXT
from mynah_cluster.voices.samples import Sample
from mynah_cluster.voices.store import VoiceStore
from mynah_cluster.wire.messages import Learn, Reason, Retain, Speak

_WATCH_SECONDS = 1.0


class Cloner:
    """Falcon middleware too, so that it can watch the store for as long as the app runs."""

    def __init__(self, router: RouterClient, store: VoiceStore) -> None:
        self._router = router
        self._store = store
        self._checked: set[tuple[StoredVoice, str]] = set()
        self._relearning: dict[tuple[StoredVoice, str], asyncio.Task[bytes]] = {}

    async def process_startup(self, scope: object, event: object) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def learn(self, card: ModelCard, sample: Sample) -> tuple[bytes, int]:
        """The voice's state, and its length in frames."""
        order = Learn(secrets.token_hex(8), card.name, sample.kind, sample.data, card.state_key)
        with self._router.open(order) as stream:
            parts = []
            while part := await stream.read():
                parts.append(part)
        return b"".join(parts), stream.frames

    async def stops_by_itself(self, card: ModelCard, key: str, state: bytes) -> bool:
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
        with self._router.open(trial, _given(state)) as stream:
            while await stream.read():
                pass
        return stream.end is not None and stream.end.reason is Reason.DONE

    async def source(self, voice: StoredVoice, card: ModelCard) -> StateSource:
        """Called before a stream takes its slot, since learning the voice again needs one too."""
        job = voice, card.state_key
        if job in self._checked:  # so it is read again only if the stream's worker lacks it
            return partial(self._stored_state, voice, card)
        if state := await asyncio.to_thread(self._store.state, voice, card):
            self._checked.add(job)
            return _given(state)
        if job not in self._relearning:
            self._relearning[job] = asyncio.create_task(self._relearn(voice, card))
            self._relearning[job].add_done_callback(lambda _: self._relearning.pop(job))
        # Shielded, so that a client that gives up leaves the work done for its next try.
        return _given(await asyncio.shield(self._relearning[job]))

    async def _stored_state(self, voice: StoredVoice, card: ModelCard) -> bytes:
        if state := await asyncio.to_thread(self._store.state, voice, card):
            return state
        self._checked.discard((voice, card.state_key))
        message = "the voice's cached state has gone; the next request makes it again"
        raise RequestError(message, code="lost", status=503)

    async def _relearn(self, voice: StoredVoice, card: ModelCard) -> bytes:
        state, _ = await self.learn(card, await asyncio.to_thread(self._store.sample, voice))
        await asyncio.to_thread(self._store.keep_state, voice, card, state)
        return state

    async def _watch(self) -> None:
        """A deleted voice is refused at once. This gets it out of the workers' memory too."""
        told = None
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            if (version := self._store.version()) == told:
                continue
            with suppress(RequestError):
                voices = set(await asyncio.to_thread(self._store.voices))
                self._checked = {job for job in self._checked if job[0] in voices}
                if self._router.send(Retain(frozenset(voice.sha256 for voice in voices))):
                    told = version


def _given(state: bytes) -> StateSource:
    async def source() -> bytes:
        return state

    return source
