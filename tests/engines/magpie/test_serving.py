"""Magpie in a real cluster."""

import psutil
import pytest

from tests.support import dictating, sounds
from tests.support.cluster import eventually, refusal, serve
from tests.support.speech import load, say, speak

RATE = 22_050


@pytest.fixture(scope="module")
def cluster(magpie_folder):
    flags = "--workers", 1, "--precision", "f32", "--perf-mode", "fast", "--wyoming-port", 0
    with serve("--model", magpie_folder, *flags) as cluster:
        yield cluster


def test_every_field_reaches_the_engine(cluster, magpie_folder):
    sampling = {"language": "fr", "temperature": 1.2, "top_k": 7, "seed": 5}
    stepwise = say(load(magpie_folder, "f32"), speak("Oui. Non.", voice=3, **sampling))
    for more in [{"speaker": "leo"}, {"speaker": 3, "stream": True}]:
        is_the_same = cluster.pcm("Oui. Non.", sample_rate=RATE, **sampling, **more) == stepwise
        assert is_the_same
    short = cluster.pcm("Oui. Non.", sample_rate=RATE, speaker=3, max_steps=2, **sampling)
    assert short == stepwise[: 2 * round(0.16 * RATE)] != stepwise
    assert cluster.health()["workers"][0]["perf_options"] == ["fused_depth"]


def test_home_assistant_gets_a_language_by_a_voices_name_alone(cluster):
    with dictating.wyoming(cluster) as client:
        client.send("describe")
        voices = client.until("info")[-1].data["tts"][0]["voices"]
        assert "Leo@fr" in [each["name"] for each in voices if each["languages"] == ["fr"]]
        client.send("synthesize", text="2.", voice={"name": "Leo@fr"})
        heard = dictating.payloads(client.until("audio-stop"))
    french, default = (
        cluster.pcm("2.", voice="Leo", language=tag, sample_rate=RATE) for tag in ("fr", None)
    )
    is_french = heard == french != default
    assert is_french


def test_refusals(cluster):
    assert refusal(cluster.post(input="Hej.", language="sv")) == (400, "language_not_served")
    assert refusal(cluster.post(input="Hello.", speaker=5)) == (400, "voice_not_found")
    cloning = cluster.upload(sounds.save(sounds.speech_like()), name="mine")
    assert cloning.status_code == 400
    assert "serve a Pocket model" in cloning.text


def test_a_stream_outlives_its_worker_byte_for_byte(cluster):
    """It is longer than its credit and the sockets' buffers, so it cannot end before it is read."""
    fields = {"input": "Le bac est en retard. " * 7, "language": "fr", "max_steps": 120}
    fields |= {"stream": True, "sample_rate": 48_000}
    expected = cluster.post(**fields).content
    response = cluster.post(lazily=True, **fields)
    psutil.Process(cluster.health()["workers"][0]["pid"]).kill()
    is_the_same = response.content == expected
    assert is_the_same
    eventually(lambda: cluster.metric("resumes_total") == 1)
