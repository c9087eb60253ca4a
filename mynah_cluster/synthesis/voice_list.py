"""Describe the voices that some models can speak, for the listings of every protocol."""

from collections.abc import Sequence
from typing import Any

from mynah_cluster.catalog import ModelCard, folded
from mynah_cluster.voices import resolve
from mynah_cluster.voices.records import StoredVoice

Entry = dict[str, Any]


def entries_of(cards: Sequence[ModelCard], stored: Sequence[StoredVoice]) -> list[Entry]:
    """List each voice name once, under the model that a request for it is routed to."""
    entries: dict[str, Entry] = {}
    for card in cards:
        for index, preset in enumerate(card.voices):
            about = {"index": index, "licence": preset.licence, "custom": False}
            entry = _entry(preset.name, card, preset.language) | about
            entries.setdefault(folded(preset.name), entry)
    for voice in stored:
        if any(card.can_clone(voice.kind, voice.transcript) for card in cards):
            entries[folded(voice.name)] = cloned_entry(voice, resolve.model_for_voice(voice, cards))
    return list(entries.values())


def cloned_entry(voice: StoredVoice, card: ModelCard) -> Entry:
    return _entry(voice.name, card) | {
        "custom": True,
        "type": "audio_sample",
        "status": "ready",
        "frames": voice.frames,
        "created_at": voice.created_at,
        "transcript": voice.transcript,
    }


def _entry(name: str, card: ModelCard, language: str | None = None) -> Entry:
    about = {"object": "audio.voice", "model": card.name, "languages": card.languages}
    if language is None and len(card.languages) == 1:
        language = card.languages[0]
    return {"id": name, "name": name, "language": language} | about
