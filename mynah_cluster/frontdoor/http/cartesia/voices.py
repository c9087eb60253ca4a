"""/voices, in Cartesia's shape. The resource of /v1/voices does the work."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import quote

from falcon.asgi import Request, Response
from msgspec import Meta, Struct

from mynah_cluster.catalog import folded
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.asgi import query_of
from mynah_cluster.frontdoor.http.voices import Voices
from mynah_cluster.frontdoor.query import typed
from mynah_cluster.synthesis.fields import Fields
from mynah_cluster.synthesis.schema import Name
from mynah_cluster.synthesis.voice_list import Entry

CLONE_PATH = "/voices/clone"
_LONGEST_PAGE = 100


class VoiceQuery(Struct):
    """The query of the list."""

    limit: Annotated[int, Meta(ge=1, le=_LONGEST_PAGE)] = _LONGEST_PAGE
    starting_after: Name | None = None
    ending_before: Name | None = None
    q: Annotated[Name, Meta(description="Part of a voice's name, or of its model's")] | None = None
    is_owner: Annotated[bool, Meta(description="Whether it was cloned")] | None = None


class CartesiaVoices:
    """List, describe, clone and delete voices, with the rights and limits of our own routes."""

    def __init__(self, voices: Voices) -> None:
        self._voices = voices

    async def on_get(self, req: Request, resp: Response) -> None:
        resp.media = _page(await self._voices.entries(req), _query(req))

    async def on_get_one(self, req: Request, resp: Response, name: str = "clone") -> None:
        await self._voices.on_get_one(req, resp, name)
        resp.media = _voice(resp.media)

    async def on_delete_one(self, req: Request, resp: Response, name: str = "clone") -> None:
        await self._voices.on_delete_one(req, resp, name)
        resp.status, resp.media = 204, None

    async def on_post_clone(self, req: Request, resp: Response) -> None:
        await self._voices.on_post(req, resp, by_language=True)
        made = resp.media
        resp.status, resp.location = 200, f"/voices/{quote(made['id'])}"
        resp.media = _voice(made) | {"user_id": "", "warnings": made["warnings"]}

    # A voice may be named "clone".
    on_get_clone, on_delete_clone = on_get_one, on_delete_one


def _page(entries: Iterable[Entry], query: VoiceQuery) -> dict[str, Any]:
    """Return one page, in the order of names, so that a cursor outlives the voice that it names."""
    words = folded(query.q or "")
    after, before = folded(query.starting_after or ""), folded(query.ending_before or "")
    found = [
        entry
        for name, entry in sorted({folded(each["id"]): each for each in entries}.items())
        if after < name and (not before or name < before)
        if words in name or words in folded(entry["model"])
        if query.is_owner in (None, entry["custom"])
    ]
    shown = found[-query.limit :] if before else found[: query.limit]
    has_more = len(shown) < len(found)
    cursor = shown[0 if before else -1]["id"] if has_more else None
    return {"data": list(map(_voice, shown)), "has_more": has_more, "next_page": cursor}


def _query(req: Request) -> VoiceQuery:
    if req.get_param("gender"):
        raise RequestError("the voices have no gender on record to filter by", param="gender")
    return Fields(typed(query_of(req.scope), VoiceQuery)).decode(VoiceQuery)


def _voice(entry: Entry) -> dict[str, Any]:
    native = entry["language"] or entry["languages"][0]
    locales = dict.fromkeys([native, *entry["languages"]])
    return {
        "id": entry["id"],
        "name": entry["name"],
        "description": entry["model"],
        "tagline": "",
        "language": native.partition("-")[0],
        "locales": [{"locale": tag, "is_native": tag == native} for tag in locales],
        "is_owner": entry["custom"],
        "access": "private" if entry["custom"] else "public",
        "visibility": "owner" if entry["custom"] else "all",
        "created_at": datetime.fromtimestamp(entry.get("created_at", 0), UTC).isoformat(),
    }
