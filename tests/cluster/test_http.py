"""One cluster with both engines, through real HTTP."""

import io
import re
import subprocess
import wave
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import requests

from mynah_cluster import __version__
from mynah_cluster.audio.pcm import from_pcm
from tests.support import stand_in
from tests.support.cluster import BOOK, eventually, mynah, serve

POCKET, PIPER = "pocket/dutch-stand-in", "piper/en_US-ljspeech-medium"
TEXT = "Locker seven is open. Please take your parcel."


@pytest.fixture(scope="module")
def pocket(tmp_path_factory):
    return stand_in.write(tmp_path_factory.mktemp("models") / "dutch-stand-in")


@pytest.fixture(scope="module")
def cluster(pocket, piper_model, two_cpus):
    with serve("--model", PIPER, "--model", pocket, "--workers", 2) as cluster:
        yield cluster


def test_the_printed_curl_line_returns_speech(cluster, tmp_path):
    subprocess.run(re.search(r"curl .*", cluster.log)[0], shell=True, cwd=tmp_path, check=True)
    samples = from_pcm((tmp_path / "hello.wav").read_bytes()[44:])
    loudness = samples[: len(samples) // 480 * 480].reshape(-1, 480).std(axis=1)
    assert 1.5 < len(samples) / 24_000 < 6
    assert loudness.max() > 0.05 > 10 * loudness.min(), "speech has both syllables and pauses"


def test_health_shows_pinned_workers(cluster, two_cpus):
    health = cluster.health()
    assert (health["status"], health["version"]) == ("ok", __version__)
    assert health["models"] == [PIPER, POCKET]
    assert [worker["cpus"] for worker in health["workers"]] == [[cpu] for cpu in sorted(two_cpus)]
    for worker in health["workers"]:
        for thread in psutil.Process(worker["pid"]).threads():
            assert psutil.Process(thread.id).cpu_affinity() == worker["cpus"]


def test_the_lists(cluster):
    voices = cluster.get("/v1/voices").json()
    assert voices == cluster.get("/v1/audio/voices").json()
    assert voices["builtin"] == ["ljspeech", "alba", "jean", "marius"]
    assert (voices["default"], voices["custom"]) == ("ljspeech", [])
    assert voices["voices"][2].items() >= {"id": "jean", "name": "jean", "index": 1}.items()
    assert cluster.get(f"/v1/voices?model={POCKET}").json()["default"] == "alba"
    models = cluster.get("/v1/models").json()
    assert [(m["id"], m["precision"]) for m in models["data"]] == [
        (PIPER, "mixed"),
        (POCKET, "int8"),
    ]
    assert cluster.get("/v1/audio/models").json() == {"models": models["data"]}
    assert cluster.get(f"/v1/models/{POCKET}").json() == models["data"][1]
    assert [model["weights"] for model in models["data"]] == ["released", "stand-in"]
    assert "POST /v1/tts" in cluster.get("/v1/").json()["routes"]


@pytest.mark.parametrize(
    ("fields", "model", "voice"),
    [
        ({}, PIPER, "ljspeech"),
        ({"model": POCKET}, POCKET, "alba"),
        ({"voice": "Marius"}, POCKET, "marius"),
        ({"language": "nl"}, POCKET, "alba"),
        ({"model": "tts-1", "voice": "alloy", "response_format": "wav"}, PIPER, "ljspeech"),
    ],
)
def test_a_request_is_routed_by_model_voice_or_language(cluster, fields, model, voice):
    headers = cluster.post(input="Hi.", **fields).headers
    assert (headers["X-Model"], headers["X-Voice"]) == (model, voice)


@pytest.mark.parametrize("model", [POCKET, PIPER])
def test_whole_streamed_and_said_are_the_same_bytes(cluster, pocket, model, tmp_path):
    fields = {"input": TEXT, "model": model, "seed": 7}
    whole = cluster.post("/v1/tts", **fields)
    assert int(whole.headers["Content-Length"]) == len(whole.content)
    with wave.open(io.BytesIO(whole.content)) as file:
        assert file.getparams()[:4] == (1, 2, 24_000, (len(whole.content) - 44) // 2)
    assert cluster.post("/v1/audio/speech", stream=False, **fields).content == whole.content

    streamed = cluster.post("/v1/audio/speech", **fields)
    assert streamed.headers["Transfer-Encoding"] == "chunked"
    assert streamed.content[40:] == b"\xff" * 4 + whole.content[44:]
    raw = cluster.post("/v1/tts", stream=True, **fields)
    assert raw.content == whole.content[44:]
    described = "Content-Type", "X-Sample-Rate", "X-Bits-Per-Sample", "X-Channels", "X-Seed"
    assert [raw.headers[name] for name in described] == ["audio/pcm", "24000", "16", "1", "7"]

    source = pocket if model == POCKET else model
    mynah("say", TEXT, "--model", source, "--seed", 7, "-o", tmp_path / "said.wav", check=True)
    assert (tmp_path / "said.wav").read_bytes() == whole.content


def test_requests_among_others_equal_their_solo_runs(cluster):
    def ask(n):
        voice = ["alba", "ljspeech", "jean", "marius"][n % 4]
        return cluster.pcm(f"Locker {'open ' * (n % 5)}now.", voice=voice, seed=n, stream=n % 3 > 0)

    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(ask, range(16)))
    assert len(set(together)) == 16
    assert together == list(map(ask, range(16)))


def test_a_drawn_seed_is_returned_and_repeats(cluster):
    drawn = cluster.post(input="Hi.", seed=-1)
    assert cluster.post(input="Hi.", seed=int(drawn.headers["X-Seed"])).content == drawn.content


def test_the_sample_rate_changes_no_duration(cluster):
    seconds = [
        len(cluster.pcm(TEXT, sample_rate=rate)) / 2 / rate for rate in (8000, 22_050, 48_000)
    ]
    assert np.ptp(seconds) < 0.001


def test_max_steps_is_a_normal_end_and_is_counted(cluster):
    before = cluster.health()["ended"]["capped"]
    assert len(cluster.pcm(TEXT, model=POCKET, max_steps=3, stream=True)) == 3 * 1920 * 2
    assert cluster.health()["ended"]["capped"] == before + 1


def test_a_parameter_that_the_model_lacks_is_reported(cluster):
    assert cluster.post(input="Hi.", top_k=5).headers["X-Ignored-Parameters"] == "top_k"


@pytest.mark.parametrize("model", [POCKET, PIPER])
def test_odd_text(cluster, model):
    silence = cluster.pcm("👍 .", model=model)
    assert silence == bytes(9600)
    assert any(cluster.pcm("a\0b [[ <s> 世界 \u202e" + "z" * 300, model=model, max_steps=30))


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "param", "why"),
    [
        ("POST", "/v1/tts", b'{"input": ', 400, None, "not valid JSON"),
        ("POST", "/v1/tts", b'{"input": 5}', 400, "input", "must be a string"),
        ("POST", "/v1/tts", b'{"input": "\\ud800"}', 400, "input", "Unicode"),
        ("POST", "/v1/tts", b'{"input": "a", "voice": "x\\r\\n"}', 400, "voice", "ljspeech, alba"),
        ("POST", "/v1/tts", b'{"input": "a", "model": "x"}', 404, "model", PIPER),
        ("POST", "/v1/tts", b" " * (5 << 20), 413, None, "1 MiB"),
        ("POST", "/v1/tts", [b" " * (1 << 19)] * 3, 413, None, "1 MiB"),
        ("GET", "/v1/tts", b"", 405, None, "does not take GET"),
        ("GET", "/nowhere", b"", 404, None, "no route"),
    ],
    ids=range(9),
)
def test_bad_input_gets_one_clear_error(cluster, method, path, body, status, param, why):
    data = iter(body) if isinstance(body, list) else body
    response = requests.request(method, cluster.url + path, data=data, timeout=60)
    error = response.json()["error"]
    assert (response.status_code, error["param"]) == (status, param)
    assert set(error) == {"message", "type", "param", "code"}
    assert why in error["message"]


@pytest.mark.parametrize("model", [POCKET, PIPER])
@pytest.mark.parametrize("stream", [True, False])
def test_a_hang_up_frees_its_row_and_leaves_nothing_behind(cluster, model, stream):
    expected, before = cluster.pcm("Hi.", model=model), cluster.health()["ended"]["cancelled"]
    with cluster.connect(input=BOOK, model=model, stream=stream):
        eventually(lambda: sum(cluster.active()) == 1)
    eventually(lambda: sum(cluster.active()) == 0)
    assert cluster.health()["ended"]["cancelled"] == before + 1
    assert cluster.pcm("Hi.", model=model) == expected
