"""GET /v2/voices and POST /v1/voices/add: the voice routes that only ElevenLabs has."""

from falcon.asgi import Request, Response

from mynah_cluster.frontdoor.asgi import query_of
from mynah_cluster.frontdoor.http.elevenlabs import lists
from mynah_cluster.frontdoor.http.voices import Voices

ADD_PATH = "/v1/voices/add"

_NO_EFFECT = (
    *("sort", "sort_direction", "fine_tuning_state", "collection_id", "gender", "age", "accent"),
    *("use_cases", "min_notice_period_days", "include_custom_rates", "include_live_moderated"),
    "high_quality",
)


class ElevenLabsVoices:
    """Search and clone voices, through the resource that serves our own routes."""

    def __init__(self, voices: Voices) -> None:
        self._voices = voices

    async def on_get(self, req: Request, resp: Response) -> None:
        query, ids = query_of(req.scope), req.get_param_as_list("voice_ids") or []
        resp.media = lists.page(await self._voices.entries(req), query, ids)
        if ignored := [name for name in _NO_EFFECT if name in query]:
            resp.set_header("X-Ignored-Parameters", ", ".join(ignored))

    async def on_post_add(self, req: Request, resp: Response) -> None:
        await self._voices.on_post(req, resp)
        resp.status = 200
        resp.media = lists.voice(resp.media) | {"requires_verification": False}

    # This route hides /v1/voices/{name} from a voice that is named "add".

    async def on_get_add(self, req: Request, resp: Response) -> None:
        await self._voices.on_get_one(req, resp, "add")

    async def on_delete_add(self, req: Request, resp: Response) -> None:
        await self._voices.on_delete_one(req, resp, "add")
