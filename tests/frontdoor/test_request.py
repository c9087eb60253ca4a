import json
import random

import pytest

from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.request import parse, parse_json


def parsed(default_stream=True, **fields):
    return parse({"input": "Hi"} | fields, stream=default_stream)


def test_defaults_nulls_and_unknown_fields():
    request = parsed(voice=None, seed=None, instructions="cheerful", speed=1.0, normalize=False)
    assert request == parsed()
    assert (request.audio_format, request.sample_rate, request.seed) == ("wav", 24_000, 42)


def test_synonyms():
    assert parsed(input=None, text="Hi", speaker={"id": "ann"}) == parsed(voice="ann")


def test_only_asking_to_stream_implies_pcm():
    assert parsed(False, stream=True).audio_format == "pcm"
    assert parsed(stream=True, response_format="WAV").audio_format == "wav"
    assert not parsed(stream=False).stream


def test_a_seed_of_minus_one_draws_one():
    assert len({parsed(seed=-1).seed for _ in range(5)} - {-1}) == 5


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("input", value) for value in (None, "", " \n", 5, ["a"], "a\ud800", "a" * 100_001)],
        *[("voice", value) for value in (True, 1.5, [], {"name": "a"})],
        *[("seed", value) for value in ("1", True, 1.5, -2, 2**64, float("inf"))],
        *[("temperature", value) for value in ("hot", -0.1, 3, float("nan"), 10**400)],
        *[("speed", value) for value in (9, 1.5, "1")],
        ("text", "something else"),
        ("model", 1),
        ("language", 1),
        ("stream", "yes"),
        ("normalize", 0),
        ("response_format", "mp3"),
        ("stream_format", "sse"),
        ("sample_rate", 0),
        ("top_k", 0),
        ("max_steps", 0),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_wrong_field_is_named(name, value):
    with pytest.raises(RequestError, match=name) as caught:
        parsed(**{name: value})
    assert (caught.value.param, caught.value.status) == (name, 400)
    assert len(str(caught.value)) < 200


def test_an_implied_format_that_is_not_served_is_refused():
    with pytest.raises(RequestError, match="implies mp3"):
        parsed(model="tts-1")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(encoding):
    assert parse_json('{"input": "é"}\r\n'.encode(encoding)) == {"input": "é"}


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b"[" * 100_000, b"1" * 5000], ids=len)
def test_broken_json(body):
    with pytest.raises(RequestError, match="JSON"):
        parse_json(body)


def test_any_document_gives_a_request_or_names_a_field():
    rng = random.Random(0)
    names = ["input", "text", "voice", "speaker", "model", "language", "response_format", "stream"]
    names += ["seed", "speed", "sample_rate", "temperature", "top_k", "max_steps", "normalize"]
    values = [None, True, 0, -1, 1, 0.5, 1e308, 24_000, "", "wav", "\udfff", [], {}, {"id": [1]}]
    accepted = 0
    for _ in range(3000):
        document = {"input": "Hi"} | {name: rng.choice(values) for name in rng.sample(names, 2)}
        try:
            accepted += bool(parse(parse_json(json.dumps(document).encode()), stream=True).text)
        except RequestError as error:
            assert error.param in document
    assert accepted > 50
