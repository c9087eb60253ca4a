"""GET /health and /metrics."""

import msgspec
from falcon.asgi import Request, Response

from mynah_cluster import __version__
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.client import RouterClient
from mynah_cluster.frontdoor.middleware.access import TRUSTED
from mynah_cluster.wire.messages import Reason


class Health:
    """Whether the cluster can serve, with details for a caller who has a key."""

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
            served = {m for w in workers for m in ([w.model] if w.models is None else w.models)}
            unserved = {*models, *known.starting} - served - {*known.withdrawn}
            state = "degraded" if unserved else "ok"
        resp.media = {"status": state}
        if not req.scope[TRUSTED]:  # a load balancer needs only the status
            return
        resp.media |= {
            "version": __version__,
            "models": [name for name in models if name not in known.gone],
            "workers": msgspec.to_builtins(workers),
            "queued": status.queued if status else 0,
            "ended": {reason: status.ended.get(reason, 0) for reason in Reason} if status else {},
        }

    on_head = on_get


class Metrics:
    """The router's Prometheus metrics, which cover the whole cluster."""

    def __init__(self, router: RouterClient) -> None:
        self._router = router

    async def on_get(self, req: Request, resp: Response) -> None:
        if (exposition := await self._router.metrics()) is None:
            raise RequestError("the router cannot be reached", code="lost", status=503)
        resp.data, resp.content_type = exposition.text, "text/plain; version=0.0.4; charset=utf-8"
