"""The real `openai` package, with nothing changed but its URL and key."""

import base64
import json

import openai
import pytest

from tests.support import sounds
from tests.support.cluster import BOOK, eventually, serve

TEXT = "The final word is marmalade."
PIPER, POCKET = "piper/en_US-ljspeech-medium", "pocket/stand-in"


@pytest.fixture(scope="module")
def cluster(piper_model, pocket_folder, two_cpus, tmp_path_factory):
    flags = "--model", PIPER, "--model", pocket_folder, "--data-dir", tmp_path_factory.mktemp("sdk")
    flags += "--model-alias", "tts-1-hd=stand-in", "--voice-alias", "Onyx=marius"
    with serve(*flags, env={"MYNAH_API_KEY": "key"}) as cluster:
        cluster.headers = {"X-API-Key": "key"}
        yield cluster


@pytest.fixture
def client(cluster):
    with openai.OpenAI(base_url=f"{cluster.url}/v1", api_key="key") as client:
        yield client


def speak(client, **fields):
    return client.audio.speech.create(
        **{"model": "tts-1", "voice": "alloy", "input": TEXT} | fields
    )


def test_the_smallest_request_gives_mp3(client):
    reply = speak(client)
    assert reply.response.headers["Content-Type"] == "audio/mpeg"
    assert sounds.decibels(sounds.decode(reply.content)) > -40


@pytest.mark.parametrize("name", ["mp3", "opus", "aac", "flac", "wav"])
def test_every_format_lasts_as_long_as_the_pcm(client, name):
    expected = len(speak(client, response_format="pcm").content) / 2
    assert len(sounds.decode(speak(client, response_format=name).content)) == pytest.approx(
        expected, abs=2400
    )


def test_every_stock_name_speaks_and_the_operator_can_repoint_one(client):
    def who(**fields):
        headers = speak(client, input=".", **fields).response.headers
        return headers["X-Model"], headers["X-Voice"]

    stock = "alloy ash ballad cedar coral echo fable marin nova sage shimmer verse"
    assert {who(voice=name)[0] for name in [*stock.split(), " nova"]} == {PIPER}
    assert who(model="gpt-4o-mini-tts")[0] == who(model="gpt-4o-mini-tts-2025-12-15")[0] == PIPER
    assert who(voice="onyx") == (POCKET, "marius")
    assert who(model="tts-1-hd") == (POCKET, "alba")


def test_instructions_are_reported_as_ignored(client):
    headers = speak(client, instructions="Whisper.", extra_body={"new": 1}).response.headers
    assert headers["X-Ignored-Parameters"] == "instructions"


@pytest.mark.parametrize("name", ["mp3", "pcm", "opus"])
def test_events_join_into_the_plain_stream(client, name):
    fields = {
        "model": "tts-1",
        "voice": "ash",
        "input": f"{TEXT}[pause:3s]",
        "response_format": name,
    }
    with client.audio.speech.with_streaming_response.create(**fields, stream_format="sse") as reply:
        assert reply.headers["Content-Type"] == "text/event-stream"
        lines = list(filter(None, reply.iter_lines()))
    assert all(line.startswith("data: ") and len(line) < 65_536 for line in lines)
    *deltas, done = [json.loads(line.removeprefix("data: ")) for line in lines]
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert b"".join(base64.b64decode(d["audio"]) for d in deltas) == speak(client, **fields).content
    usage = done["usage"]
    assert (done["type"], done["finish_reason"]) == ("speech.audio.done", "done")
    assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"] > 50


def test_leaving_a_stream_early_frees_its_row(client, cluster):
    fields = {"model": "tts-1", "voice": "ash", "input": BOOK}
    with client.audio.speech.with_streaming_response.create(**fields) as reply:
        chunks = reply.iter_bytes()  # kept, since dropping it would hang up already
        assert next(chunks)
        assert sum(cluster.active()) == 1
    eventually(lambda: sum(cluster.active()) == 0)


@pytest.mark.parametrize(
    ("fields", "kind", "param", "why"),
    [
        ({"voice": "nobody"}, openai.BadRequestError, "voice", "alba, jean, marius"),
        ({"speed": 9}, openai.BadRequestError, "speed", "0.25 to 4"),
        ({"input": "a" * 100_001}, openai.BadRequestError, "input", "100,000"),
        ({"model": "gpt-9"}, openai.NotFoundError, "model", PIPER),
    ],
    ids=["voice", "speed", "input", "model"],
)
def test_errors_become_the_sdks_own(client, fields, kind, param, why):
    with pytest.raises(kind, match=why) as caught:
        speak(client, **fields)
    assert caught.value.param == param
    assert caught.value.request_id


def test_a_wrong_key(client):
    with pytest.raises(openai.AuthenticationError, match="not valid"):
        speak(client.with_options(api_key="other"))


def test_models(client):
    assert [model.id for model in client.models.list()] == [PIPER, POCKET]
    assert client.models.retrieve(PIPER).id == PIPER
    assert client.models.retrieve("tts-1-hd").id == POCKET


def test_a_voice_is_cloned_used_and_deleted(client):
    sample = "me.wav", sounds.save(sounds.speech_like())
    fields = {"name": "My voice", "audio_sample": sample, "consent": "cons_1"}
    voice = client.audio.voices.create(**fields)
    assert (voice.name, voice.object, voice.type) == ("My voice", "audio.voice", "audio_sample")
    assert speak(client, voice={"id": voice.id}).response.headers["X-Voice"] == "My%20voice"
    with pytest.raises(openai.ConflictError) as caught:
        client.audio.voices.create(**fields)
    assert caught.value.request.headers["x-stainless-retry-count"] == "0"
    assert client.audio.voices.delete(voice.id).deleted
    with pytest.raises(openai.NotFoundError):
        client.audio.voices.delete(voice.id)
