"""Describe served models, and choose the model and preset voice for a request."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from mynah_cluster.errors import RequestError, quoted

# "mixed" runs on our own kernels: 16-bit integer products where they are faster, else floats.
# "int8" is the same, with 8-bit weights where reading them from memory sets the pace.
Precision = Literal["f32", "int8", "f16", "mixed"]
PRECISIONS = get_args(Precision)
Device = Literal["cpu", "cuda"]
DEVICES = get_args(Device)
FRAME_SECONDS = 0.08  # the unit in which the API counts audio, for every model
# What a voice is cloned from: float32 samples at 24 kHz, or a voice file exported by the
# model publisher's software.
SampleKind = Literal["clip", "export"]
# Word times are the model's own durations, or shares of each segment's length.
Timestamps = Literal["exact", "estimated"]

# Clients built for OpenAI send these names. They stand for the default model, and for its voice
# of a similar name or else its default voice.
OPENAI_MODELS = frozenset({"tts-1", "tts-1-hd", "gpt-4o-mini-tts", "gpt-4o-mini-tts-2025-12-15"})
OPENAI_VOICES = frozenset(
    {"alloy", "ash", "ballad", "cedar", "coral", "echo", "fable"}
    | {"marin", "nova", "onyx", "sage", "shimmer", "verse"}
)
# The voice ids that clients built for ElevenLabs send unless told otherwise: LiveKit's default, and
# those in the SDK's examples. They too stand for the default voice.
ELEVENLABS_VOICES = ("hpp4J3VqNfWAUOO0d1Us", "JBFqnCBsd6RMkjVDRZzb", "21m00Tcm4TlvDq8ikWAM")
MAX_NAME_LENGTH = 1000  # of a model or a voice in a request, which may be a mix of 16
_MAX_CHOICES_LISTED = 60


class Voice(Struct, frozen=True):
    """One of a model's preset voices."""

    name: str
    licence: str | None = None
    language: str | None = None  # its default language, which a request may override


class ModelCard(Struct, frozen=True, kw_only=True):
    """A served model's name, voices, languages and capabilities."""

    name: str
    sample_rate: Annotated[int, Meta(gt=0)]
    languages: Annotated[tuple[str, ...], Meta(min_length=1)]
    voices: Annotated[tuple[Voice, ...], Meta(min_length=1)]
    default_voice: int
    parameters: tuple[str, ...]  # the sampling parameters that it honours
    precision: Precision
    fingerprint: str  # equal fingerprints give equal audio
    weights: str = "local"  # or "released" from the hub, or "stand-in"
    state_key: str = ""  # equal keys share the states of cloned voices, on any kind of CPU
    clones_from: tuple[SampleKind, ...] = ()
    cloning_remedy: str = "serve a Pocket model"  # the advice if it cannot clone from a clip
    device: Device = "cpu"
    perf_options: tuple[str, ...] = ()  # those that are in effect
    licence: str | None = None  # of the weights, where using them means accepting terms
    missing_extras: tuple[str, ...] = ()  # languages that an extra of the same name would add
    mixes_voices: bool = False  # whether it can speak as a weighted mean of its voices
    own_speeds: tuple[float, float] = (1.0, 1.0)  # the speed range that needs no time-stretching
    sentence_pause: float = 0.0  # seconds of silence to add between two sentences
    # The fewest words that it speaks well as one segment. A shorter sentence joins the next.
    shortest_segment: Annotated[int, Meta(ge=0)] = 0
    needs_transcript: bool = False  # of a clip, to clone its voice
    has_events: bool = False  # whether it performs events in the text, such as "(laugh)"
    timestamps: Timestamps = "estimated"
    phonemes: tuple[tuple[str, str], ...] = ()  # languages, each with the IPA symbols that it takes

    @property
    def short_name(self) -> str:
        return self.name.partition("/")[2]

    def language_for(self, voice: int, language: str | None = None) -> str | None:
        """Return the language that a voice speaks: its own, unless the request names another."""
        own = self.voices[voice].language
        if own is None:
            return language
        return own if language is None or _tag(language) == _base(own) else self.locale(language)

    def voice_for(self, language: str | None) -> int:
        """Return the best voice for a language: matching its region, and the default if tied."""
        if language is None or self.voices[self.default_voice].language is None:
            return self.default_voice

        def distance(voice: int) -> tuple[bool, bool]:
            own, wanted = self.voices[voice].language or "", _tag(language)
            return _base(own) != _base(wanted), wanted not in (_tag(own), _base(own))

        return min((self.default_voice, *range(len(self.voices))), key=distance)

    def phonemes_for(self, language: str) -> str:
        """Return the IPA symbols in which a word of this language may be given, if any."""
        return next((each for tag, each in self.phonemes if _base(tag) == _base(language)), "")

    def can_clone(self, kind: SampleKind, transcript: str | None) -> bool:
        return kind in self.clones_from and bool(transcript or not self.needs_transcript)

    def lacks_extra_for(self, language: str | None) -> bool:
        return _base(language or "") in self.missing_extras

    def locale(self, language: str | None) -> str:
        """Return the most specific tag for a request's language, for text normalisation."""
        base, _, region = _tag(language or "").partition("-")
        if region:
            return f"{base}-{region.upper()}"
        own = (tag for tag in self.languages if tag.partition("-")[0] == base)
        return next(own, self.languages[0])


def choose(
    cards: Sequence[ModelCard],
    model: str | None = None,
    voice: str | int | None = None,
    language: str | None = None,
    also_listed: Callable[[], Iterable[str]] = tuple,
) -> tuple[ModelCard, int]:
    """Return the first model that matches the request, and the index of the voice in it."""
    card, index = _voice_in(fitting(cards, model, language), voice, language, also_listed)
    if card.lacks_extra_for(spoken := card.language_for(index, language)):
        raise RequestError(
            f"the voice {card.voices[index].name} speaks {spoken}, which {card.name} does not "
            f"serve without an extra: {install_extra(_base(spoken or ''))}, and start again",
            param="language" if language else "voice",
            code="language_not_served",
        )
    return card, index


def preset(card: ModelCard, voice: str) -> int | None:
    """Return the index of the voice with this name or index, or None. There is no default."""
    found = (find(card, voice) for find in (_by_name, _by_index, _by_openai_name))
    return next((index for index in found if index is not None), None)


def _voice_in(
    cards: Sequence[ModelCard],
    voice: str | int | None,
    language: str | None,
    also_listed: Callable[[], Iterable[str]],
) -> tuple[ModelCard, int]:
    if voice is None:
        return cards[0], cards[0].voice_for(language)
    # Names come first: the speakers of some Piper voices are named by digits.
    for find in (_by_name, _by_index, partial(_by_alias, language=language)):
        for card in cards:
            if (index := find(card, voice)) is not None:
                return card, index
    raise unknown_voice(voice, cards, also_listed)


def unknown_voice(
    voice: str | int, cards: Sequence[ModelCard], also_listed: Callable[[], Iterable[str]] = tuple
) -> RequestError:
    choices = _listed([*also_listed(), *(known.name for card in cards for known in card.voices)])
    return RequestError(
        f"unknown voice {quoted(voice)} for {_listed(card.name for card in cards)}; "
        f"choose from: {choices}",
        param="voice",
        code="voice_not_found",
    )


def fitting(
    cards: Sequence[ModelCard], model: str | None, language: str | None
) -> Sequence[ModelCard]:
    """Return the models that match a request's model name and language."""
    if model is not None:
        cards = named(cards, model)
    return cards if language is None else _with_language(cards, language)


def named(cards: Sequence[ModelCard], model: str) -> Sequence[ModelCard]:
    """Return the models that match a full name, a short name, an engine or an OpenAI name."""
    wanted = folded(model)
    found = [card for card in cards if wanted in (folded(card.name), folded(card.short_name))]
    found = found or [card for card in cards if wanted == engine_of(card.name)]
    if found or wanted in OPENAI_MODELS:
        return found or cards
    raise RequestError(
        f"unknown model {quoted(model)}; this server has: {_listed(card.name for card in cards)}",
        param="model",
        code="model_not_found",
        status=404,
    )


def engine_of(model: str) -> str:
    """Return the first part of a model's name, which is its engine."""
    return model.partition("/")[0]


def _with_language(cards: Sequence[ModelCard], language: str) -> Sequence[ModelCard]:
    """Return the models that speak a language, those of its region first."""
    wanted, base = _tag(language), _base(language)
    found = [card for card in cards if any(tag.partition("-")[0] == base for tag in card.languages)]
    if not found:
        has_remedy = any(base in card.missing_extras for card in cards)
        remedy = f" without an extra: {install_extra(base)}, and start again" if has_remedy else ""
        raise RequestError(
            f"language {quoted(language)} is not served by {_listed(c.name for c in cards)}"
            f"{remedy}; "
            f"choose from: {_listed(tag for card in cards for tag in card.languages)}",
            param="language",
            code="language_not_served",
        )
    if wanted == base:
        return found
    return sorted(found, key=lambda card: wanted not in map(folded, card.languages))


def install_extra(name: str) -> str:
    return f"pip install 'mynah-cluster[{name}]'"


def _by_name(card: ModelCard, voice: str | int) -> int | None:
    if isinstance(voice, int):
        return None
    wanted = folded(voice)
    return next((i for i, known in enumerate(card.voices) if folded(known.name) == wanted), None)


def _by_index(card: ModelCard, voice: str | int) -> int | None:
    digits = str(voice).strip()
    if digits.isdecimal() and len(digits) < 10 and int(digits) < len(card.voices):
        return int(digits)
    return None


def _by_openai_name(card: ModelCard, voice: str | int) -> int | None:
    """Find the voice named after one of OpenAI's, such as "af_alloy" for "alloy"."""
    if (wanted := folded(str(voice))) not in OPENAI_VOICES:
        return None
    return next((i for i, own in enumerate(card.voices) if own.name.endswith(f"_{wanted}")), None)


def _by_alias(card: ModelCard, voice: str | int, language: str | None) -> int | None:
    if (index := _by_openai_name(card, voice)) is not None:
        return index
    # A model's name is accepted too, since Piper calls a whole model "a voice".
    aliases = OPENAI_VOICES | set(map(folded, (card.name, card.short_name, *ELEVENLABS_VOICES)))
    return card.voice_for(language) if folded(str(voice)) in aliases else None


def _tag(language: str) -> str:
    return folded(language).replace("_", "-")


def _base(language: str) -> str:
    return _tag(language).partition("-")[0]


def folded(name: str) -> str:
    """Normalise a name for comparison: NFKC, case-folded and singly spaced."""
    # Normalising is quadratic in a run of marks. A name that is cut here equals no valid one.
    return unicodedata.normalize("NFKC", " ".join(name.split())[: MAX_NAME_LENGTH + 1]).casefold()


def _listed(names: Iterable[str]) -> str:
    unique = dict.fromkeys(names)
    shown = ", ".join(islice(unique, _MAX_CHOICES_LISTED))
    hidden = len(unique) - _MAX_CHOICES_LISTED
    return f"{shown} and {hidden} more" if hidden > 0 else shown
