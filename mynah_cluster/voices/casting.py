"""Who speaks a request: aliases first, then cloned voices, then the models' own."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from mynah_cluster import catalog
from mynah_cluster.catalog import ModelCard, SampleKind, folded
from mynah_cluster.errors import RequestError
from mynah_cluster.voices.records import StoredVoice
from mynah_cluster.voices.store import VoiceStore

# A new voice says this once. One that does not stop by itself is reported.
TRIAL_TEXT = "This is a short test of the new voice."
TRIAL_WARNING = (
    "A trial sentence did not stop by itself, so this voice may ramble. "
    "Try a cleaner recording of one speaker."
)


class Aliases(Struct, frozen=True):
    """The operator's. Keys are folded, and a target is never looked up again."""

    models: dict[str, str] = {}
    voices: dict[str, str] = {}

    def model(self, name: str | None) -> str | None:
        return self.models.get(folded(name or ""), name)

    def voice(self, name: str | int | None) -> str | int | None:
        return self.voices.get(folded(name), name) if isinstance(name, str) else name


@dataclass(frozen=True)
class Speaker:
    card: ModelCard
    preset: int
    stored: StoredVoice | None = None  # speaks instead of the preset

    @property
    def name(self) -> str:
        return self.stored.name if self.stored else self.card.voices[self.preset].name


def cast(
    cards: Sequence[ModelCard],
    store: VoiceStore,
    model: str | None = None,
    voice: str | int | None = None,
    language: str | None = None,
) -> Speaker:
    if isinstance(voice, str) and (stored := store.find(voice)):
        card = speaker_of(stored, catalog.fitting(cards, model, language))
        return Speaker(card, card.default_voice, stored)
    return Speaker(
        *catalog.choose(cards, model, voice, language, lambda: (v.name for v in store.voices()))
    )


def speaker_of(voice: StoredVoice, cards: Sequence[ModelCard]) -> ModelCard:
    return learner(sorted(cards, key=lambda card: card.name != voice.model), voice.kind)


def learner(cards: Sequence[ModelCard], kind: SampleKind) -> ModelCard:
    """The first model that can make a voice from this kind of sample."""
    for card in cards:
        if kind in card.clones_from:
            return card
    nearest = max(cards, key=lambda card: len(card.clones_from))
    message = f"{nearest.name} cannot clone voices: {nearest.cloning_remedy}"
    raise RequestError(message, param="model", code="cloning_unavailable")
