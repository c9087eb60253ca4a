"""Describe and search voices and models in ElevenLabs' shapes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from mynah_cluster.catalog import folded
from mynah_cluster.frontdoor.query import typed
from mynah_cluster.synthesis.fields import Fields, choices
from mynah_cluster.synthesis.schema import LanguageTag, Name
from mynah_cluster.synthesis.text_stream import MAX_CHARACTERS
from mynah_cluster.synthesis.voice_list import Entry

# The category that each voice_type stands for. Nothing here is shared or saved from a library.
_VOICE_TYPES: dict[str, Collection[str]] = {
    "default": ["premade"],
    **dict.fromkeys(("personal", "non-default", "non-community"), ("cloned",)),
    **dict.fromkeys(("community", "workspace", "saved"), ()),
}
_MAX_TOKEN = 10**9


class Search(Struct):
    """The query of /v2/voices."""

    search: Annotated[Name, Meta(description="Part of a name, a model or a language")] = ""
    category: Annotated[Name, Meta(examples=["premade", "cloned"])] | None = None
    voice_type: Annotated[str, choices(_VOICE_TYPES)] | None = None
    language: LanguageTag | None = None
    page_size: Annotated[int, Meta(ge=1, le=100, description="By default all")] | None = None
    next_page_token: Annotated[int, Meta(ge=0, le=_MAX_TOKEN)] = 0


def voice(entry: Entry) -> Entry:
    """Add ElevenLabs' fields to one of our entries."""
    labels = {name: entry[name] for name in ("model", "language") if entry[name]}
    category = "cloned" if entry["custom"] else "premade"
    return entry | {"voice_id": entry["id"], "category": category, "labels": labels}


def model(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Translate one of our entries."""
    return {
        "model_id": entry["id"],
        "name": entry["name"],
        "can_do_text_to_speech": True,
        "can_do_voice_conversion": False,
        "maximum_text_length_per_request": MAX_CHARACTERS,
        "languages": [{"language_id": tag, "name": tag} for tag in entry["languages"]],
    }


def page(entries: Sequence[Entry], query: Mapping[str, str], ids: Sequence[str]) -> dict[str, Any]:
    """Return a page of the voices that fit a `Search`, and that have one of `ids` if any."""
    search = Fields(typed(query, Search)).decode(Search)
    wanted = {folded(each) for each in ids if each}
    found = [
        each
        for each in map(voice, entries)
        if _fits(each, search) and (not wanted or folded(each["id"]) in wanted)
    ]
    end = search.next_page_token + (search.page_size or len(found))
    return {
        "voices": found[search.next_page_token : end],
        "has_more": end < len(found),
        "total_count": len(found),
        "next_page_token": str(end) if end < len(found) else None,
    }


def _fits(entry: Entry, search: Search) -> bool:
    tags = [entry["language"]] if entry["language"] else entry["languages"]
    languages = {folded(each) for tag in tags for each in (tag, tag.partition("-")[0])}
    return (
        any(folded(search.search) in folded(text) for text in (entry["id"], entry["model"], *tags))
        and search.category in (None, entry["category"])
        and (search.voice_type is None or entry["category"] in _VOICE_TYPES[search.voice_type])
        and (search.language is None or folded(search.language) in languages)
    )
