"""The routes that describe the cluster: its models, its health and its metrics."""

from collections.abc import Sequence
from typing import Any

import msgspec
from falcon.asgi import Request, Response

from mynah_cluster import __version__, catalog
from mynah_cluster.catalog import ModelCard
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.client import RouterClient
from mynah_cluster.frontdoor.middleware.access import TRUSTED
from mynah_cluster.voices.resolve import Aliases
from mynah_cluster.wire.messages import Catalog, Reason


def served_cards(known: Catalog, model: str | None = None) -> Sequence[ModelCard]:
    """While the default model is starting, only a request that names another can be routed."""
    wanted = catalog.folded(model or "")

    def is_wanted(name: str) -> bool:
        forms = name, name.partition("/")[2], catalog.engine_of(name)
        return wanted in map(catalog.folded, forms)

    can_be_routed = known.has_default or any(is_wanted(card.name) for card in known.cards)
    if not can_be_routed or any(map(is_wanted, known.starting)):
        raise RequestError("the models are still starting", code="starting", status=503)
    return known.cards


class Models:
    def __init__(self, router: RouterClient, aliases: Aliases) -> None:
        self._router = router
        self._aliases = aliases

    async def on_get(self, req: Request, resp: Response) -> None:
        resp.media = {"object": "list", "data": self._models()}

    async def on_get_one(self, req: Request, resp: Response, name: str) -> None:
        cards = served_cards(self._router.catalog)
        card, *_ = catalog.named(cards, self._aliases.model(name) or name)
        resp.media = next(model for model in self._models() if model["id"] == card.name)

    async def on_get_audio(self, req: Request, resp: Response) -> None:
        """Open WebUI's shape."""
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
                "sample_rate": card.sample_rate,
                "precision": card.precision,
                "weights": card.weights,
                "parameters": card.parameters,
                "default_voice": card.voices[card.default_voice].name,
                "clones_from": card.clones_from,
                "mixes_voices": card.mixes_voices,
                "fingerprint": card.fingerprint,
            }
            for card in served_cards(self._router.catalog)
        ]


class Health:
    def __init__(self, router: RouterClient) -> None:
        self._router = router

    async def on_get(self, req: Request, resp: Response) -> None:
        status = await self._router.status()
        known = self._router.catalog
        workers = status.workers if status else []
        models = [card.name for card in known.cards]
        if not (known.has_default and workers):
            state, resp.status = "unavailable", 503
        else:
            unserved = {*models, *known.starting} - {worker.model for worker in workers}
            state = "degraded" if unserved else "ok"
        resp.media = {"status": state}
        if not req.scope[TRUSTED]:  # a load balancer needs no more, and a stranger gets no more
            return
        resp.media |= {
            "version": __version__,
            "models": models,
            "workers": msgspec.to_builtins(workers),
            "queued": status.queued if status else 0,
            "ended": {reason: status.ended.get(reason, 0) for reason in Reason} if status else {},
        }

    on_head = on_get


class Metrics:
    def __init__(self, router: RouterClient) -> None:
        self._router = router

    async def on_get(self, req: Request, resp: Response) -> None:
        if (exposition := await self._router.metrics()) is None:
            raise RequestError("the router cannot be reached", code="lost", status=503)
        resp.data, resp.content_type = exposition.text, "text/plain; version=0.0.4; charset=utf-8"
