"""What every way of asking for speech shares: who speaks, and how it is accounted for."""

from typing import Any

from msgspec.structs import replace

from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.frontdoor.client import RouterClient
from mynah_cluster.frontdoor.http.listings import served_cards
from mynah_cluster.synthesis.cloning import Cloner
from mynah_cluster.synthesis.playback import Playback
from mynah_cluster.synthesis.request import SpeechRequest
from mynah_cluster.synthesis.stream import StateSource
from mynah_cluster.text.pronunciations import Pronunciations
from mynah_cluster.voices import resolve
from mynah_cluster.voices.resolve import Speaker
from mynah_cluster.voices.store import VoiceStore
from mynah_cluster.wire.messages import Outcome, Speak


class SpeechService:
    def __init__(
        self, router: RouterClient, cloner: Cloner, store: VoiceStore, policy: Policy
    ) -> None:
        self.router = router
        self.store = store
        self.policy = policy
        self.pronunciations = Pronunciations(policy.pronunciations)
        self._cloner = cloner

    def speaker(self, wanted: SpeechRequest) -> Speaker:
        aliases = self.policy.aliases
        model, voice = aliases.model(wanted.model), aliases.voice(wanted.voice)
        cards = served_cards(self.router.catalog, model)
        try:
            return resolve.speaker_for(cards, self.store, model, voice, wanted.language)
        except RequestError as error:
            if error.code == "voice_not_found" and voice != wanted.voice:
                error.args = (f"{quoted(wanted.voice)} is an alias, and leads to an {error}",)
            raise

    async def state(self, speaker: Speaker) -> StateSource | None:
        """Of a cloned voice, for a worker that lacks it."""
        return await self._cloner.source(speaker.stored, speaker.card) if speaker.stored else None

    def account(
        self, order: Speak, playback: Playback, resumes: int, facts: dict[str, Any]
    ) -> None:
        """Tell the metrics how a response went, and add that to its line in the log."""
        if playback.first_audio is None:
            return
        stalled, aborted = order.live and playback.stalled, facts["outcome"] == "aborted"
        first_audio, rtf = (playback.first_audio, playback.rtf) if order.live else (None, None)
        self.router.send(Outcome(order.model, playback.audio, first_audio, rtf, stalled, aborted))
        facts.update(audio=round(playback.audio, 2), first_audio=round(playback.first_audio, 3))
        facts.update(stalled=stalled or None, resumes=resumes or None)


def with_voice(order: Speak, speaker: Speaker) -> Speak:
    """A mix speaks instead of the preset, or a cloned voice on a worker that can use its state."""
    if speaker.mix:
        return replace(order, mix=speaker.mix)
    if speaker.stored is None:
        return order
    return replace(order, clone=speaker.stored.sha256, requires=speaker.card.state_key)
