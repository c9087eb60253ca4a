"""Resolve a request's model and voice: aliases first, then cloned voices, then presets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from msgspec import Struct

from mynah_cluster import catalog
from mynah_cluster.catalog import ModelCard, SampleKind, folded
from mynah_cluster.errors import RequestError
from mynah_cluster.voices import mixes, names
from mynah_cluster.voices.records import StoredVoice
from mynah_cluster.voices.store import VoiceStore

# A new voice speaks this once, and gets a warning if it runs to the length cap.
TRIAL_TEXT = "This is a short test of the new voice."
TRIAL_WARNING = (
    "A trial sentence did not stop by itself, so this voice may ramble. "
    "Try a cleaner recording of one speaker."
)


class Aliases(Struct, frozen=True):
    """The operator's aliases for models and voices. Keys are case-folded, and do not chain."""

    models: dict[str, str] = {}
    voices: dict[str, str] = {}

    def model(self, name: str | None) -> str | None:
        return self.models.get(folded(name or ""), name)

    def voice(self, name: str | int | None) -> str | int | None:
        return self.voices.get(folded(name), name) if isinstance(name, str) else name


@dataclass(frozen=True)
class Speaker:
    """A resolved model and voice: a preset, a cloned voice or a mix of presets."""

    card: ModelCard
    preset: int
    stored: StoredVoice | None = None  # replaces the preset
    mix: tuple[tuple[int, float], ...] = ()  # replaces the preset, which still sets the language

    @property
    def name(self) -> str:
        if self.mix:
            return "+".join(f"{self.card.voices[i].name}({share:.3g})" for i, share in self.mix)
        return self.stored.name if self.stored else self.card.voices[self.preset].name


def speaker_for(
    cards: Sequence[ModelCard],
    store: VoiceStore,
    model: str | None = None,
    voice: str | int | None = None,
    language: str | None = None,
) -> Speaker:
    """Resolve a voice, looking among cloned voices before presets.

    A clone gives way to a preset of its name if the request allows no model that can speak it.
    """
    if isinstance(voice, str) and (stored := store.find(voice)):
        allowed = catalog.fitting(cards, model, language)
        can_speak = any(card.can_clone(stored.kind, stored.transcript) for card in allowed)
        if can_speak or not names.is_preset(voice, allowed):
            card = model_for_voice(stored, allowed)
            return Speaker(card, card.default_voice, stored)
    return preset_speaker(cards, model, voice, language, lambda: (v.name for v in store.voices()))


def preset_speaker(
    cards: Sequence[ModelCard],
    model: str | None = None,
    voice: str | int | None = None,
    language: str | None = None,
    also_listed: Callable[[], Iterable[str]] = tuple,
) -> Speaker:
    """Resolve a preset or a mix of presets. An exact name wins, even if it looks like a mix."""
    try:
        return Speaker(*catalog.choose(cards, model, voice, language, also_listed))
    except RequestError as error:
        if error.code != "voice_not_found" or not (isinstance(voice, str) and mixes.is_mix(voice)):
            raise
        mixers = [card for card in catalog.fitting(cards, model, language) if card.mixes_voices]
        if not mixers:
            error.args = (f"{error}. Voices cannot be mixed here; that needs a Kokoro model",)
            raise
    return _mixed(mixers, mixes.parse(voice), language)


def _mixed(
    cards: Sequence[ModelCard], terms: Sequence[tuple[str, float]], language: str | None
) -> Speaker:
    """Resolve a mix. Its first voice decides the model and the language."""
    first = terms[0][0]
    card = next((each for each in cards if catalog.preset(each, first) is not None), cards[0])
    shares: dict[int, float] = {}
    for name, share in terms:
        if (index := catalog.preset(card, name)) is None:
            raise catalog.unknown_voice(name, [card])
        shares[index] = shares.get(index, 0.0) + share
    _, base = catalog.choose([card], voice=first, language=language)
    mix = tuple((index, share) for index, share in shares.items() if share)
    return Speaker(card, base, mix=() if [index for index, _ in mix] == [base] else mix)


def model_for_voice(voice: StoredVoice, cards: Sequence[ModelCard]) -> ModelCard:
    """Return the model that cloned a voice if it is available, or else the first that can."""
    cards = sorted(cards, key=lambda card: card.name != voice.model)
    return model_for_cloning(cards, voice.kind, voice.transcript)


def model_for_cloning(
    cards: Sequence[ModelCard], kind: SampleKind, transcript: str | None = None
) -> ModelCard:
    """Return the first model that can clone a voice from this kind of sample."""
    for card in cards:
        if card.can_clone(kind, transcript):
            return card
    if wanting := next((card for card in cards if kind in card.clones_from), None):
        raise RequestError(
            f"{wanting.name} needs a recording's exact words: add the voice with its transcript",
            param="transcript",
            code="transcript_required",
        )
    nearest = max(cards, key=lambda card: len(card.clones_from))
    message = f"{nearest.name} cannot clone voices: {nearest.cloning_remedy}"
    raise RequestError(message, param="model", code="cloning_unavailable")
