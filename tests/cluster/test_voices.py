"""Cloning and the voice store, through real clusters and the command line."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests

from tests.support import sounds, stand_in
from tests.support.cluster import BOOK, eventually, mynah, one_error, refusal, running, serve

TEXT = "Locker seven is open."
SPEECH = sounds.speech_like(3)
WAV = sounds.save(SPEECH)


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def shared_cluster(pocket_folder, data_dir, two_cpus):
    flags = "--workers", 2, "--max-voices", 3, "--voice-alias", "nova=Mine"
    with serve("--model", pocket_folder, "--data-dir", data_dir, *flags) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    for name in shared_cluster.get("/v1/voices").json()["custom"]:
        shared_cluster.delete(f"/v1/voices/{name}")


def on_every_worker(cluster, voice):
    """Requests in turn go to the workers in turn."""
    return [cluster.post(input=TEXT, voice=voice) for _ in range(4)]


def test_a_voice_reaches_every_worker_and_is_gone_from_all_when_deleted(cluster, data_dir):
    response = cluster.upload(WAV, name="Mine")
    made = response.json()
    assert (response.status_code, made["id"], made["status"]) == (201, "Mine", "ready")
    assert (made["frames"], made["cut"]) == (40, False)
    assert cluster.get(response.headers["Location"]).json().items() <= made.items()
    listed = cluster.get("/v1/voices").json()
    assert (listed["custom"], listed["builtin"]) == (["Mine"], ["alba", "jean", "marius"])

    (heard,) = {response.content for response in on_every_worker(cluster, "mine")}
    assert (
        heard == cluster.post(input=TEXT, voice="nova").content != cluster.post(input=TEXT).content
    )
    assert cluster.delete("/v1/voices/MINE").json()["deleted"]
    assert {refusal(each) for each in on_every_worker(cluster, "mine")} == {
        (400, "voice_not_found")
    }
    assert refusal(cluster.post(input=TEXT, voice="nova")) == (400, "voice_not_found")
    assert not list((data_dir / "voices").iterdir())

    cluster.upload(sounds.save(sounds.speech_like(2, hertz=220)), name="Mine")
    assert len({heard, *(each.content for each in on_every_worker(cluster, "mine"))}) == 2


@pytest.mark.parametrize(
    ("kind", "rate", "channels"),
    [("wav-24", 48_000, 2), ("wav-8", 8_000, 1), ("mp3", 44_100, 2), ("webm", 48_000, 1)],
)
def test_a_form_upload_is_recognised_by_its_content(cluster, kind, rate, channels):
    data = sounds.save([sounds.speech_like(3, rate)] * channels, kind, rate)
    form = {"file": ("a.WAV", data, "audio/wav")}
    made = requests.post(f"{cluster.url}/v1/voices", files=form, timeout=60).json()
    assert made["id"].startswith("voice_")
    assert made["frames"] == pytest.approx(40, abs=1)
    assert cluster.pcm(TEXT, voice={"id": made["id"]})


def test_a_long_clip_is_cut_and_the_reply_says_so(cluster):
    data = sounds.save(np.tile(SPEECH, 60))
    made = cluster.upload(data).json()
    assert (made["cut"], made["frames"]) == (True, 127)
    assert "cut to 10 s" in made["warnings"][0]
    longest = cluster.upload(data, seconds=30).json()
    assert longest["frames"] == 377
    assert len({each.content for each in on_every_worker(cluster, longest["id"])}) == 1


def test_an_exported_voice_is_imported(cluster, pocket_folder):
    data = (pocket_folder / "embeddings" / "marius.safetensors").read_bytes()
    assert cluster.upload(data, name="copy").json()["frames"] == 76
    assert cluster.pcm(TEXT, voice="copy") == cluster.pcm(TEXT, voice="marius")
    assert refusal(cluster.upload(data[:-9])) == (400, "invalid_voice_file")


@pytest.mark.parametrize(
    ("data", "query", "expected"),
    [
        (sounds.save(sounds.silence(6)), {}, (400, "silent_clip")),
        (sounds.save(SPEECH[:7200]), {}, (400, "clip_too_short")),
        (b"Dear diary,\n" * 100, {}, (400, "not_audio")),
        (b"", {}, (400, "not_audio")),
        (WAV, {"name": "../up"}, (400, "invalid_name")),
        (WAV, {"name": "Alba"}, (409, "name_taken")),
        (WAV, {"seconds": "31"}, (400, "invalid_value")),
        (WAV, {"seconds": "nan"}, (400, "invalid_value")),
        (WAV, {"model": "piper/absent"}, (404, "model_not_found")),
        (bytes((25 << 20) + 1), {}, (413, "body_too_large")),
    ],
    ids=lambda value: str(len(value)) if isinstance(value, bytes) else None,
)
def test_each_bad_upload_has_its_own_error_and_stores_nothing(cluster, data, query, expected):
    assert refusal(cluster.upload(data, **query)) == expected
    assert cluster.get("/v1/voices").json()["custom"] == []


@pytest.mark.parametrize(
    "body", [b"", b"--b\r\n", b"--b\r\n\xff: \xff\r\n\r\nx\r\n--b--", b"--b--"]
)
def test_a_broken_form(cluster, body):
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    response = requests.post(f"{cluster.url}/v1/voices", body, headers=headers, timeout=60)
    assert refusal(response)[0] == 400


def test_an_upload_past_the_limit_is_refused_before_it_is_sent(cluster):
    with socket.create_connection(("127.0.0.1", int(cluster.url.rpartition(":")[2])), 60) as client:
        client.sendall(b"POST /v1/voices HTTP/1.1\r\nHost: x\r\nContent-Length: 99000000\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 413"


def test_racing_uploads_share_no_name_and_keep_to_the_cap(cluster):
    with ThreadPoolExecutor(4) as pool:
        same = pool.map(lambda _: cluster.upload(WAV, name="twin").status_code, range(4))
        assert sorted(same) == [201, 409, 409, 409]
    assert [cluster.upload(WAV).status_code for _ in range(2)] == [201, 201]
    assert refusal(cluster.upload(WAV)) == (409, "too_many_voices")


def test_presets_and_unknown_voices_cannot_be_deleted(cluster):
    assert refusal(cluster.delete("/v1/voices/ALBA")) == (403, "voice_is_preset")
    assert refusal(cluster.delete("/v1/voices/..%5Cnobody")) == (404, "voice_not_found")


def test_streams_go_on_unchanged_while_a_voice_is_cloned(cluster):
    expected = cluster.pcm(BOOK[:600])
    with ThreadPoolExecutor(4) as pool:
        upload = pool.submit(cluster.upload, sounds.save(np.tile(SPEECH, 10)), seconds=30)
        assert set(pool.map(lambda _: cluster.pcm(BOOK[:600], stream=True), range(3))) == {expected}
    assert upload.result().status_code == 201


def test_the_shell_and_a_running_server_share_the_store(cluster, pocket_folder, data_dir, tmp_path):
    where, file = ("--data-dir", data_dir), tmp_path / "Aunt Zoë.flac"
    file.write_bytes(sounds.save(SPEECH, "flac"))
    added = mynah("voices", "add", file, "--model", pocket_folder, *where)
    assert added.stdout.decode() == "Aunt Zoë\n", added.stderr
    assert "is taken" in one_error(mynah("voices", "add", file, *where), 1)
    cluster.upload(file.read_bytes(), name="uploaded")
    assert [line[:8] for line in mynah("voices", "list", *where).stdout.decode().splitlines()] == [
        "name    ",
        "Aunt Zoë",
        "uploaded",
    ]

    flags = "--model", pocket_folder, "--voice", "uploaded", "--format", "pcm", "-o", "-"
    said = mynah("say", TEXT, *flags, *where).stdout
    assert said == cluster.pcm(TEXT, voice="aunt zoë") == cluster.pcm(TEXT, voice="uploaded")
    assert mynah("voices", "remove", "aunt zoë", *where).returncode == 0
    assert refusal(cluster.post(input=TEXT, voice="aunt zoë")) == (400, "voice_not_found")
    assert "no cloned voice" in one_error(mynah("voices", "remove", "alba", *where), 1)


def test_a_voice_outlives_a_kill_its_cache_and_a_change_of_weights(pocket_folder, tmp_path):
    flags = "--data-dir", tmp_path / "data", "--workers", 1, "--max-streams", 1
    with serve("--model", pocket_folder, *flags) as cluster:
        cluster.upload(WAV, name="kept")
        expected, processes = cluster.pcm(TEXT, voice="kept"), cluster.descendants()
        cluster.process.kill()
        eventually(lambda: not running(processes))
    for state in tmp_path.rglob("*.state"):
        state.write_bytes(state.read_bytes()[:1001])
    with serve("--model", pocket_folder, *flags) as cluster:
        assert cluster.pcm(TEXT, voice="kept") == expected
    other = stand_in.configure(stand_in.write(tmp_path / "other", seed=1), default_eos_threshold=99)
    with serve("--model", other, *flags) as cluster:
        assert cluster.pcm(TEXT, voice="kept") != expected
        assert "did not stop" in json.dumps(cluster.upload(WAV).json()["warnings"])
        assert cluster.post(input=TEXT).headers["X-Finish-Reason"] == "capped"
    assert len(list(tmp_path.rglob("kept-*/*.state"))) == 2


def test_a_voice_that_stops_earns_no_warning_and_open_weights_only_import(tmp_path):
    folder = stand_in.without_encoder(stand_in.write(tmp_path / "open"))
    stand_in.configure(folder, default_eos_threshold=-99)
    with serve("--model", folder, "--data-dir", tmp_path, "--workers", 1) as cluster:
        response = cluster.upload(WAV)
        assert refusal(response) == (400, "cloning_unavailable")
        assert "HF_TOKEN" in response.text
        export = (folder / "embeddings" / "jean.safetensors").read_bytes()
        assert cluster.upload(export).json()["warnings"] == []
