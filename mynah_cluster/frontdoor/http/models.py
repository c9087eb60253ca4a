"""GET /v1/models and /v1/audio/models."""

from typing import Any

from falcon.asgi import Request, Response

from mynah_cluster.frontdoor.asgi import is_for_elevenlabs
from mynah_cluster.frontdoor.client import RouterClient
from mynah_cluster.frontdoor.http.elevenlabs import lists as elevenlabs_lists
from mynah_cluster.synthesis.service import listed_cards, served_cards
from mynah_cluster.voices import sample_texts
from mynah_cluster.voices.resolve import Aliases


class Models:
    """List and describe the served models."""

    def __init__(self, router: RouterClient, aliases: Aliases) -> None:
        self._router = router
        self.aliases = aliases

    async def on_get(self, req: Request, resp: Response) -> None:
        """List the models as OpenAI does, or for ElevenLabs' clients as a bare array."""
        resp.append_header("Vary", "xi-api-key, User-Agent")
        if is_for_elevenlabs(req.scope):
            resp.media = list(map(elevenlabs_lists.model, self._models()))
        else:
            resp.media = {"object": "list", "data": self._models()}

    async def on_get_one(self, req: Request, resp: Response, name: str) -> None:
        card, *_ = listed_cards(self._router.catalog, self.aliases.model(name) or name)
        resp.media = next(model for model in self._models() if model["id"] == card.name)

    async def on_get_audio(self, req: Request, resp: Response) -> None:
        """List the models in the shape that Open WebUI reads."""
        resp.media = {"models": self._models()}

    def _models(self) -> list[dict[str, Any]]:
        return [
            {
                "id": card.name,
                "name": card.name,
                "object": "model",
                "created": 0,
                "owned_by": "mynah",
                "languages": card.languages,
                "sample_texts": {tag: sample_texts.for_language(tag) for tag in card.languages},
                "sample_rate": card.sample_rate,
                "precision": card.precision,
                "weights": card.weights,
                "parameters": card.parameters,
                "default_voice": card.voices[card.default_voice].name,
                "clones_from": card.clones_from,
                "needs_transcript": card.needs_transcript,
                "licence": card.licence,
                "mixes_voices": card.mixes_voices,
                "timestamps": card.timestamps,
                "phonemes": dict(card.phonemes),
                "fingerprint": card.fingerprint,
            }
            for card in served_cards(self._router.catalog)
            if card.name not in self._router.catalog.gone
        ]
