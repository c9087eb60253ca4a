"""Build the OpenAPI document. Requests come from their structs, and the rest from openapi.yaml."""

from importlib.resources import files
from typing import Any

import yaml

from mynah_cluster import __version__
from mynah_cluster.frontdoor.http.captioned_speech import CaptionFields
from mynah_cluster.frontdoor.http.cartesia.voices import VoiceQuery
from mynah_cluster.frontdoor.http.elevenlabs import lists as elevenlabs_lists
from mynah_cluster.frontdoor.http.elevenlabs import speech as elevenlabs
from mynah_cluster.frontdoor.http.kokoro_fastapi import KokoroFields
from mynah_cluster.frontdoor.http.timestamps import SUBTITLE_TYPES, TimestampFields
from mynah_cluster.frontdoor.http.uploads import UploadFields
from mynah_cluster.frontdoor.realtime import websocket
from mynah_cluster.frontdoor.realtime.cartesia_messages import BytesBody, EventsBody
from mynah_cluster.frontdoor.realtime.elevenlabs import messages as elevenlabs_messages
from mynah_cluster.synthesis.fields import Schema, schema_of
from mynah_cluster.synthesis.schema import SpeechFields, TextFields


def document() -> dict[str, Any]:
    spec: dict[str, Any] = yaml.safe_load(files(__package__).joinpath("openapi.yaml").read_bytes())
    spec["info"]["version"] = __version__
    paths, schemas = spec["paths"], spec["components"]["schemas"]

    schemas["Speech"]["properties"] = _fields(TextFields, SpeechFields, KokoroFields)
    schemas["Speech"]["properties"] |= _fields(TimestampFields)
    formats = schemas["Speech"]["properties"]["response_format"]
    schemas["Speech"]["properties"]["response_format"] = formats | {
        "enum": [*formats["enum"], *SUBTITLE_TYPES]
    }
    schemas["CartesiaSpeech"] = schema_of(BytesBody)
    schemas["CartesiaEvents"] = schema_of(EventsBody)
    schemas["CaptionedSpeech"]["properties"] = _fields(
        TextFields, SpeechFields, KokoroFields, CaptionFields
    )
    paths["/voices"]["get"]["parameters"] = _query(VoiceQuery)
    schemas["VoiceForm"]["properties"] |= _fields(UploadFields)
    paths["/v1/voices"]["post"]["parameters"] = _query(UploadFields)
    handshake = spec.pop("x-websocket")
    for path, dialect in websocket.DIALECTS.items():
        paths[path] = {"get": {"summary": dialect.__doc__, **handshake}}
    _add_elevenlabs(paths, schemas)
    return spec


def _query(body: type) -> list[Schema]:
    return [{"name": name, "in": "query", "schema": each} for name, each in _fields(body).items()]


def _add_elevenlabs(paths: dict[str, Any], schemas: dict[str, Schema]) -> None:
    schemas["ElevenLabsSpeech"] = schema_of(elevenlabs_messages.Body)
    voice = {"name": "voice_id", "in": "path", "required": True, "schema": {"type": "string"}}
    for path, item in paths.items():
        if path in elevenlabs.ROUTES:
            item["parameters"] = [voice, *_query(elevenlabs_messages.Query)]
        elif path.startswith(elevenlabs_messages.PATH):
            item["parameters"] = [voice, *_query(elevenlabs_messages.SocketQuery)]
    paths["/v2/voices"]["get"]["parameters"] += _query(elevenlabs_lists.Search)


def _fields(*bodies: type) -> dict[str, Schema]:
    return {name: field for each in bodies for name, field in schema_of(each)["properties"].items()}
