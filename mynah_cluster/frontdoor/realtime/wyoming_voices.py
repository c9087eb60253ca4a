"""Name a voice for each model and language, since Home Assistant sends a voice's name alone.

A plain name means what it does over HTTP. `Sofia@de` adds a language, `alba@pocket/french` a model,
and a name may have both, the model first. Names are parsed, and not looked up in the list, so one
that Home Assistant has saved goes on working when the list changes.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from wyoming.info import Attribution, TtsVoice

from mynah_cluster.catalog import ModelCard, folded
from mynah_cluster.voices import resolve
from mynah_cluster.voices.records import StoredVoice

# Home Assistant sorts by description, and a new assistant takes the first.
_DEFAULT_MARK = "(default) "
_LANGUAGE_TAG = re.compile(r"[a-z]{2,3}([-_][a-z0-9]{1,8}){0,4}", re.IGNORECASE)


class Parts(NamedTuple):
    """What a voice's full name stands for."""

    voice: str
    model: str | None = None
    language: str | None = None

    def __str__(self) -> str:
        return "@".join(filter(None, self))


def parse(name: str) -> Parts:
    """Split a full name. Only a model has a slash. Look the whole up as a plain name first."""
    model = language = None
    rest, _, last = name.rpartition("@")
    if rest and _LANGUAGE_TAG.fullmatch(last):
        name, language = rest, last
    before, slash, after = name.rpartition("/")
    voice, _, engine = before.rpartition("@")
    if voice:
        name, model = voice, engine + slash + after
    return Parts(name, model, language)


def listed(
    cards: Sequence[ModelCard], stored: Sequence[StoredVoice], gone: Collection[str] = ()
) -> list[TtsVoice]:
    """Describe each voice once for each language. A model that is `gone` keeps its plain names."""
    voices = []
    defaults: dict[str, tuple[str, str]] = {}  # for each language, a model and its voice
    for card, parts, language in _choices(cards, stored):
        if card.name in gone:
            continue
        if language not in defaults:
            defaults[language] = card.name, card.voices[card.voice_for(language)].name
        mark = _DEFAULT_MARK if defaults[language] == (card.name, parts.voice) else ""
        voices.append(
            TtsVoice(
                name=str(parts),
                description=f"{mark}{parts.voice} ({card.name})",
                attribution=Attribution(card.name, url=""),
                installed=not card.lacks_extra_for(language),  # or Home Assistant hides it
                version=None,
                languages=[language],
            )
        )
    return voices


def _choices(
    cards: Sequence[ModelCard], stored: Sequence[StoredVoice]
) -> Iterator[tuple[ModelCard, Parts, str]]:
    """Yield each voice's model, shortest name and language. A cloned voice hides a preset."""
    cloned = {folded(voice.name) for voice in stored}
    owners: dict[str, str] = {}  # the model that a plain name is routed to
    for card in cards:
        seen = set(cloned)
        for preset in card.voices:
            if (name := folded(preset.name)) not in seen:
                seen.add(name)
                is_owner = owners.setdefault(name, card.name) == card.name
                yield from _in_each_language(card, preset.name, is_owner, preset.language)
    for voice in stored:
        able = [card for card in cards if card.can_clone(voice.kind, voice.transcript)]
        for card in able:
            is_owner = card is resolve.model_for_voice(voice, able)
            yield from _in_each_language(card, voice.name, is_owner)


def _in_each_language(
    card: ModelCard, voice: str, is_owner: bool, own_language: str | None = None
) -> Iterator[tuple[ModelCard, Parts, str]]:
    model = None if is_owner else card.name
    default, *others = [own_language] if own_language else card.languages
    yield card, Parts(voice, model), default
    for language in others:
        yield card, Parts(voice, model, language), language
