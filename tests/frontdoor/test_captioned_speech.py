"""Which model speaks for Kokoro-FastAPI's defaults, where Kokoro is served but is not the first."""

import asyncio
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from mynah_cluster.catalog import Voice
from mynah_cluster.frontdoor.http import kokoro_fastapi
from mynah_cluster.frontdoor.http.captioned_speech import routed
from mynah_cluster.voices.resolve import preset_speaker
from tests.support.fake_engine import card

CARDS = [
    replace(card(), name="piper/a", voices=(Voice("amy"),)),
    replace(card(), name="kokoro/v1.0", voices=(Voice("af_heart"), Voice("af_alloy"))),
]


async def find_speaker(request):
    return preset_speaker(CARDS, request.model, request.voice, request.language)


@pytest.mark.parametrize(
    ("fields", "voice"),
    [
        ({}, "af_heart"),
        ({"model": "kokoro", "voice": "alloy"}, "af_alloy"),
        ({"model": "kokoro", "voice": "amy"}, "amy"),
        ({"model": "piper"}, "amy"),
    ],
)
def test_kokoro_speaks_unless_another_model_or_its_voice_is_named(fields, voice):
    request = kokoro_fastapi.parse({"input": "Hi", **fields}, stream=True)
    request = asyncio.run(routed(request, SimpleNamespace(find_speaker=find_speaker)))
    assert asyncio.run(find_speaker(request)).name == voice
