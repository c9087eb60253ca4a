"""/v1/voices and /v1/audio/voices: list, clone and delete."""

import asyncio
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from falcon.asgi import Request, Response

from mynah_cluster import catalog
from mynah_cluster.catalog import ModelCard, folded
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.frontdoor.client import RouterClient
from mynah_cluster.frontdoor.http import uploads
from mynah_cluster.frontdoor.http.listings import served_cards
from mynah_cluster.frontdoor.middleware.access import TRUSTED
from mynah_cluster.synthesis.cloning import Cloner
from mynah_cluster.voices import names, resolve, samples
from mynah_cluster.voices.records import StoredVoice
from mynah_cluster.voices.store import VoiceStore

Entry = dict[str, Any]


class Voices:
    def __init__(
        self, router: RouterClient, cloner: Cloner, store: VoiceStore, policy: Policy
    ) -> None:
        self._router = router
        self._cloner = cloner
        self._store = store
        self._policy = policy

    async def on_get(self, req: Request, resp: Response) -> None:
        cards = self._cards(req.get_param("model"))
        shows_clones = req.scope[TRUSTED] or self._policy.access.public_lists == "all"
        stored = await asyncio.to_thread(self._store.voices) if shows_clones else []
        entries = entries_of(cards, stored)
        names_only = (req.get_param("legacy") or "").lower() in ("true", "1")  # Kokoro-FastAPI's
        resp.media = {
            "voices": [entry["id"] for entry in entries] if names_only else entries,
            "default": cards[0].voices[cards[0].default_voice].name,
            "builtin": [entry["id"] for entry in entries if not entry["custom"]],
            "custom": [entry["id"] for entry in entries if entry["custom"]],
        }

    async def on_get_one(self, req: Request, resp: Response, name: str) -> None:
        stored = self._store.find(name)
        for entry in entries_of(self._cards(None), [stored] if stored else []):
            if folded(entry["id"]) == folded(stored.name if stored else name):
                resp.media = entry
                return
        raise _missing(name)

    async def on_post(self, req: Request, resp: Response) -> None:
        upload = await uploads.read(req)
        name = names.for_new_voice(upload.name, self._cards(None), self._policy.aliases.voices)
        self._store.check_room(name)
        seconds = upload.seconds or self._policy.clone_seconds
        sample = await asyncio.to_thread(samples.read, upload.data, seconds)
        card = resolve.model_for_cloning(self._cards(upload.model), sample.kind)
        try:
            state, frames = await self._cloner.learn(card, sample)
        except RequestError as error:
            if error.status == 400:
                error.param, error.code = "file", "invalid_voice_file"
            raise
        stops = await self._cloner.stops_by_itself(card, sample.digest, state)
        voice = await asyncio.to_thread(
            self._store.add, name, sample, card, state, frames, upload.consent
        )
        warnings = [*sample.notes, *([] if stops else [resolve.TRIAL_WARNING])]
        resp.status, resp.location = 201, f"/v1/voices/{quote(name)}"
        resp.media = _cloned(voice, card) | {"cut": sample.cut, "warnings": warnings}

    async def on_delete_one(self, req: Request, resp: Response, name: str) -> None:
        if await asyncio.to_thread(self._store.remove, name):
            resp.media = {"id": name, "object": "audio.voice.deleted", "deleted": True}
        elif names.is_preset(name, self._cards(None)):
            message = f"{quoted(name)} is a preset voice, and cannot be deleted"
            raise RequestError(message, param="name", code="voice_is_preset", status=403)
        else:
            raise _missing(name)

    def _cards(self, model: str | None) -> Sequence[ModelCard]:
        model = self._policy.aliases.model(model or None)
        return catalog.fitting(served_cards(self._router.catalog, model), model, None)


def entries_of(cards: Sequence[ModelCard], stored: Sequence[StoredVoice]) -> list[Entry]:
    """Each name that these models can speak, once, under the model that it routes to."""
    entries: dict[str, Entry] = {}
    for card in cards:
        for index, preset in enumerate(card.voices):
            about = {"index": index, "licence": preset.licence, "custom": False}
            entry = _entry(preset.name, card, preset.language) | about
            entries.setdefault(folded(preset.name), entry)
    for voice in stored:
        if any(voice.kind in card.clones_from for card in cards):
            entries[folded(voice.name)] = _cloned(voice, resolve.model_for_voice(voice, cards))
    return list(entries.values())


def _entry(name: str, card: ModelCard, language: str | None = None) -> Entry:
    about = {"object": "audio.voice", "model": card.name, "languages": card.languages}
    if language is None and len(card.languages) == 1:
        language = card.languages[0]
    return {"id": name, "name": name, "language": language} | about


def _cloned(voice: StoredVoice, card: ModelCard) -> Entry:
    return _entry(voice.name, card) | {
        "custom": True,
        "type": "audio_sample",
        "status": "ready",
        "frames": voice.frames,
        "created_at": voice.created_at,
    }


def _missing(name: str) -> RequestError:
    message = f"there is no voice named {quoted(name)}"
    return RequestError(message, param="name", code="voice_not_found", status=404)
