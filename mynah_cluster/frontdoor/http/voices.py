"""/v1/voices and /v1/audio/voices."""

import asyncio
from collections.abc import Sequence
from contextlib import closing
from urllib.parse import quote

from falcon.asgi import Request, Response

from mynah_cluster.catalog import ModelCard, fitting, folded
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError, quoted
from mynah_cluster.frontdoor.asgi import is_for_elevenlabs
from mynah_cluster.frontdoor.client import RouterClient
from mynah_cluster.frontdoor.http import uploads
from mynah_cluster.frontdoor.http.elevenlabs import lists as elevenlabs_lists
from mynah_cluster.frontdoor.middleware.access import GRANT, NEW_LEASE, TRUSTED, cloning_not_allowed
from mynah_cluster.synthesis.cloning import Cloner
from mynah_cluster.synthesis.service import listed_cards
from mynah_cluster.synthesis.voice_list import Entry, cloned_entry, entries_of
from mynah_cluster.voices import names, resolve, samples
from mynah_cluster.voices.store import VoiceStore


class Voices:
    """List, describe, clone and delete voices."""

    def __init__(
        self, router: RouterClient, cloner: Cloner, store: VoiceStore, policy: Policy
    ) -> None:
        self._router = router
        self._cloner = cloner
        self._store = store
        self.policy = policy

    async def entries(self, req: Request) -> list[Entry]:
        """List the voices that the caller may see."""
        cards = self._cards(req.get_param("model"))
        shows_clones = req.scope[TRUSTED] or self.policy.access.public_lists == "all"
        stored = await asyncio.to_thread(self._store.voices) if shows_clones else []
        return entries_of(cards, stored)

    async def on_get(self, req: Request, resp: Response) -> None:
        cards, entries = self._cards(req.get_param("model")), await self.entries(req)
        if is_for_elevenlabs(req.scope):
            entries = list(map(elevenlabs_lists.voice, entries))
        names_only = (req.get_param("legacy") or "").lower() in ("true", "1")  # Kokoro-FastAPI's
        resp.media = {
            "voices": [entry["id"] for entry in entries] if names_only else entries,
            "default": cards[0].voices[cards[0].default_voice].name,
            "builtin": [entry["id"] for entry in entries if not entry["custom"]],
            "custom": [entry["id"] for entry in entries if entry["custom"]],
        }

    async def on_get_one(self, req: Request, resp: Response, name: str) -> None:
        stored = await asyncio.to_thread(self._store.find, name)
        for entry in entries_of(self._cards(None), [stored] if stored else []):
            if folded(entry["id"]) == folded(stored.name if stored else name):
                resp.media = (
                    elevenlabs_lists.voice(entry) if is_for_elevenlabs(req.scope) else entry
                )
                return
        raise _missing(name)

    async def on_post(self, req: Request, resp: Response, by_language: bool = False) -> None:
        """With `by_language`, only a model that speaks the upload's `language` may clone it."""
        _require_right_to_clone(req)
        with closing(req.scope[NEW_LEASE]()) as lease:
            await lease.charge(0)  # cloning takes a worker's slot, so it counts as a stream
            await self._clone(req, resp, by_language)

    async def _clone(self, req: Request, resp: Response, by_language: bool) -> None:
        upload = await uploads.read(req)
        name = names.for_new_voice(upload.name, self._cards(None), self.policy.aliases.voices)
        await asyncio.to_thread(self._store.check_room, name)
        kind, transcript = samples.kind_of(upload.data), samples.clean_transcript(upload.transcript)
        cards = fitting(self._cards(upload.model), None, upload.language if by_language else None)
        # A transcript is meant for a model that needs one, and another might cut the recording.
        cards = sorted(cards, key=lambda card: not (transcript and card.needs_transcript))
        card = resolve.model_for_cloning(cards, kind, transcript)
        seconds = samples.seconds_for(card, upload.seconds, self.policy.clone_seconds)
        sample = await samples.read_async(upload.data, seconds)
        sample = samples.transcribed(sample, transcript, card)
        voice, warning = await self._cloner.add(name, sample, card, upload.consent)
        warnings = [*sample.notes, warning] if warning else sample.notes
        if upload.ignored:
            resp.set_header("X-Ignored-Parameters", ", ".join(upload.ignored))
        if uploads.FILES_PART in upload.ignored:
            warnings = [*warnings, "Only the first of the files was used."]
        resp.status, resp.location = 201, f"/v1/voices/{quote(name)}"
        resp.media = cloned_entry(voice, card) | {"cut": sample.cut, "warnings": warnings}

    async def on_delete_one(self, req: Request, resp: Response, name: str) -> None:
        _require_right_to_clone(req)
        if await asyncio.to_thread(self._store.remove, name):
            resp.media = {"id": name, "object": "audio.voice.deleted", "deleted": True}
            resp.media |= {"status": "ok"} if is_for_elevenlabs(req.scope) else {}
        elif names.is_preset(name, self._cards(None)):
            message = f"{quoted(name)} is a preset voice, and cannot be deleted"
            raise RequestError(message, param="name", code="voice_is_preset", status=403)
        else:
            raise _missing(name)

    def _cards(self, model: str | None) -> Sequence[ModelCard]:
        model = self.policy.aliases.model(model or None)
        return listed_cards(self._router.catalog, model)


def _require_right_to_clone(req: Request) -> None:
    if not req.scope[GRANT].clone:
        raise cloning_not_allowed()


def _missing(name: str) -> RequestError:
    message = f"there is no voice named {quoted(name)}"
    return RequestError(message, param="name", code="voice_not_found", status=404)
