import json
import random

import pytest
from msgspec import structs

from mynah_cluster.errors import RequestError
from mynah_cluster.synthesis.request import parse, parse_json
from mynah_cluster.text.pronunciations import Pronunciations
from tests.support.fake_engine import card


def parsed(default_stream=True, **fields):
    return parse({"input": "Hi"} | fields, stream=default_stream)


def test_defaults_nulls_and_unknown_fields():
    request = parsed(voice=None, seed=None, mood="cheerful", speed=1.0, normalize=True)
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
        *[("speed", value) for value in (9, 0.2, "1")],
        ("text", "something else"),
        ("model", 1),
        ("language", 1),
        ("stream", "yes"),
        ("normalize", 0),
        ("response_format", "m4a"),
        ("stream_format", "json"),
        ("segment_pause", 2.5),
        ("instructions", 1),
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


def test_openais_model_names_imply_mp3():
    assert parsed(model=" TTS-1").audio_format == "mp3"
    assert parsed(model="tts-1", stream=True).audio_format == "pcm"
    assert parsed(model="pocket/english").audio_format == "wav"


def test_events_imply_a_stream_and_contradict_a_whole_file():
    assert parsed(False, stream_format="sse").stream
    with pytest.raises(RequestError, match="stream is false"):
        parsed(stream_format="sse", stream=False)


def test_the_default_rate_and_the_rates_allowed_follow_the_format():
    assert parsed(response_format="mulaw").sample_rate == 8000
    with pytest.raises(RequestError, match="for opus, not 22050"):
        parsed(response_format="opus", sample_rate=22_050)


def test_the_operators_pause_is_only_a_default():
    assert parse({"input": "Hi"}, stream=True, segment_pause=1).segment_pause == 1
    assert (
        parse({"input": "Hi", "segment_pause": 0}, stream=True, segment_pause=1).segment_pause == 0
    )


def test_pauses_stand_where_they_were_written():
    speak = parsed(input="[pause:1s]Take 2.[pause:250ms]Go.").speak(card(), 0)
    assert [(speak.text[:at].strip(), seconds) for at, seconds in speak.pauses] == [
        ("", 1),
        ("Take two.", 0.25),
    ]


def test_without_normalising_the_text_is_untouched():
    text = "**2** [pause:1s] 🔥"
    speak = parsed(input=text, normalize=False).speak(card(), 0, Pronunciations({"pause": "paws"}))
    assert (speak.text, speak.pauses) == (text, ())


@pytest.mark.parametrize(
    ("language", "locale"), [(None, "en-GB"), ("EN", "en-GB"), ("en_us", "en-US"), ("fr", "fr")]
)
def test_the_text_is_read_in_the_most_exact_locale(language, locale):
    assert card(languages=("en-GB", "fr")).locale(language) == locale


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


@pytest.mark.parametrize(
    ("text", "fields", "said", "ignored"),
    [
        ("Un ⦃bˈɔ̃⦄ ⦃bã⦄ 2.", {}, "Un ⦃bˈɔ̃⦄ ⦃ba\u0303⦄ 2.", []),
        ("A ⦃ʒa⦄ ⦃B⦄ ⦃ˈ⦄ ⦃⦄ ⦃a b⦄ ⦃ba", {}, "A (ʒa) (B) (ˈ) () (a b) (ba", []),
        (f"A ⦃{'ba' * 40}⦄", {}, f"A ({'ba' * 40})", []),
        ("Say ⦃ba⦄ now.", {"inline_ipa": False}, "Say (ba) now.", []),
        ("Say ⦃ba⦄ now.", {"normalize": True}, "Say (ba) now.", ["inline_ipa"]),
    ],
)
def test_inline_ipa_keeps_only_the_words_that_the_model_can_say(text, fields, said, ignored):
    model = structs.replace(card(), phonemes=(("en", "abɔ"),))
    wanted = parsed(**{"input": text, "normalize": False, "inline_ipa": True} | fields)
    assert (wanted.speak(model, 0).text, wanted.ignored_by(model)) == (said, ignored)
    assert "⦃" not in wanted.speak(card(), 0).text
