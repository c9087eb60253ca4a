import asyncio
import json
import random

import pytest

from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.http.bodies import Part
from mynah_cluster.frontdoor.http.cartesia import events
from mynah_cluster.frontdoor.realtime import cartesia_messages as cartesia
from mynah_cluster.voices.resolve import Aliases


@pytest.mark.parametrize(
    ("fields", "speed"),
    [
        ({}, 1),
        ({"generation_config": {"speed": 1.5, "volume": 2, "emotion": "glad"}}, 1.5),
        ({"speed": "slow"}, 0.85),
        ({"voice": {"id": "ann", "__experimental_controls": {"speed": "fastest"}}}, 1.4),
        ({"voice": {"id": "ann", "__experimental_controls": {"speed": 1}}}, 1.4),
    ],
)
def test_each_versions_speed(fields, speed):
    assert cartesia.settings(fields, Policy()).speed == speed


def test_cartesias_model_names_mean_any_model_unless_they_are_aliases():
    policy = Policy(aliases=Aliases(models={"sonic-turbo": "piper/x"}))
    names = ["sonic", "sonic-3.6", "sonic-turbo", "pocket/english"]
    models = [cartesia.settings({"model_id": name}, policy).model for name in names]
    assert models == [None, None, "sonic-turbo", "pocket/english"]


@pytest.mark.parametrize(
    ("language", "locale"), [("en", "en-GB"), ("en-GB", "EN"), ("", "en-GB"), ("en-GB", "")]
)
def test_a_locale_may_stand_beside_its_own_language(language, locale):
    assert cartesia.settings({"language": language, "locale": locale}, Policy()).language == "en-GB"


def test_any_message_is_understood_or_refused_by_name():
    rng = random.Random(0)
    names = ["transcript", "context_id", "continue", "flush", "max_buffer_delay_ms", "model_id"]
    names += ["voice", "output_format", "generation_config", "speed", "language", "seed"]
    inner = ["id", "speed", "encoding", "container", "sample_rate", "__experimental_controls"]
    values = [None, True, 0, -1, 0.5, 1e308, 8000, "", "raw", "slow", "\udfff", [], {"speed": []}]
    accepted = 0
    for _ in range(3000):
        choices = [*values, *({name: rng.choice(values)} for name in inner)]
        document = {"transcript": "Hi"} | {n: rng.choice(choices) for n in rng.sample(names, 2)}
        try:
            cartesia.context_id(document), cartesia.text_update(document)
            accepted += bool(cartesia.settings(document, Policy()))
        except RequestError as error:
            assert error.param in names + inner
    assert accepted > 50


def test_a_failure_among_events_is_reported_and_then_breaks_the_connection():
    async def parts():
        yield Part(b"ab", [])
        raise RequestError("the engine failed", code="failed", status=500)

    async def run():
        async for event in events._events(None, parts(), 0, "c", "r"):
            sent.append(json.loads(event.removeprefix(b"data: ")))

    sent = []
    with pytest.raises(RequestError):
        asyncio.run(run())
    assert [(each["type"], each["status_code"]) for each in sent] == [
        ("chunk", 206),
        ("error", 500),
    ]
    assert (sent[1]["message"], sent[1]["request_id"]) == ("the engine failed", "r")
