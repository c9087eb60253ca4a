"""Formats, speed, pauses and text, through HTTP, with real speech."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mynah_cluster.audio.encoding import CONTENT_TYPES
from mynah_cluster.audio.pcm import from_pcm
from tests.support import sounds
from tests.support.cluster import BOOK, eventually, mynah, serve

PIPER = "piper/en_US-ljspeech-medium"
FIVE = "One kettle is on. Two cups are out. The tea is strong. Milk is cold. Now we wait."


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "words.txt"
    path.write_text("nginx = engine ex\r\n", "utf-8-sig")
    return path


@pytest.fixture(scope="module")
def cluster(piper_graph, words, tmp_path_factory, two_cpus):
    slow = tmp_path_factory.mktemp("models") / "at-16-khz.onnx"
    shutil.copy(piper_graph, slow)
    config = json.loads(piper_graph.with_suffix(".onnx.json").read_bytes())
    config["audio"]["sample_rate"] = 16_000
    slow.with_suffix(".onnx.json").write_text(json.dumps(config))
    with serve("--model", PIPER, "--model", slow, "--pronunciations", words) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def five(cluster):
    return cluster.pcm(FIVE)


def seconds(pcm):
    return len(pcm) / 48_000


@pytest.mark.parametrize("name", CONTENT_TYPES)
def test_each_format_streams_as_one_file_with_the_whole_files_audio(cluster, five, name):
    expected = from_pcm(five)
    streamed = cluster.post(input=FIVE, response_format=name, stream=True, lazily=True)
    pieces = list(streamed.iter_content(None))
    whole = cluster.post(input=FIVE, response_format=name)
    assert len(pieces) > 4
    assert int(whole.headers["Content-Length"]) == len(whole.content) == len(b"".join(pieces))
    assert streamed.headers["Content-Type"] == whole.headers["Content-Type"] == CONTENT_TYPES[name]
    rate = int(whole.headers["X-Sample-Rate"])
    assert rate == (8000 if "law" in name else 24_000)
    for body in b"".join(pieces), whole.content:
        heard = sounds.decode(body, name, rate)
        assert len(heard) / rate == pytest.approx(len(expected) / 24_000, abs=0.1)
        assert sounds.decibels(heard) == pytest.approx(sounds.decibels(expected), abs=1.5)


def test_parallel_encoders_share_nothing(cluster):
    def fetch(number):
        name = ["mp3", "opus", "aac", "flac"][number % 4]
        fields = {"seed": number, "response_format": name, "speed": 1.25, "stream": True}
        return cluster.post(input=f"Locker {number} is open.", **fields).content

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(fetch, range(16))) == list(map(fetch, range(16)))


@pytest.mark.parametrize("speed", [0.25, 0.5, 2, 4])
def test_speed_scales_the_length_of_a_stream(cluster, five, speed):
    response = cluster.post(input=FIVE, speed=speed, stream=True, lazily=True)
    pieces = list(response.iter_content(None))
    assert len(pieces) > 4
    assert len(b"".join(pieces)) * speed == pytest.approx(len(five), rel=0.02)


def test_a_16_khz_voice_is_24_khz_as_pcm(cluster):
    pcm = cluster.pcm("Kettle on.", model="at-16-khz")
    native = cluster.post(input="Kettle on.", model="at-16-khz", sample_rate=16_000).content
    assert seconds(pcm) == pytest.approx((len(native) - 44) / 32_000, abs=0.001)
    assert seconds(pcm) > 1.3 * seconds(cluster.pcm("Kettle on."))


def test_there_is_no_step_at_the_start_or_around_a_pause(cluster):
    samples = from_pcm(cluster.pcm("Soft rain.[pause:1s]Still air.", sample_rate=22_050))
    join = len(cluster.pcm("Soft rain.", sample_rate=22_050)) // 2
    assert not samples[join : join + 22_050].any()
    assert np.abs(samples[[0, join - 1, join + 22_050, -1]]).max() < 0.01


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Pay $18.05 by 6:00.", "Pay eighteen dollars and five cents by six o'clock."),
        ("They’ll add **3/4** cup 🔥", "They'll add three quarters cup"),
        ("Restart nginx &amp; wait.\r\n", "Restart engine ex and wait."),
    ],
)
def test_text_is_spoken_as_its_words(cluster, written, spoken):
    assert cluster.pcm(written) == cluster.pcm(spoken, normalize=False)
    assert cluster.pcm(written) != cluster.pcm(written, normalize=False)


@pytest.mark.parametrize(
    ("text", "fields", "added"),
    [
        ("Wait here.[pause:1.5s]Go.", {}, 1.5),
        ('Wait here.<break time="500ms"/>Go.', {}, 0.5),
        ("Wait here.[pause:9999s]Go.", {}, 10),
        ("Wait here.\n\nGo.", {}, 0.5),
        ("Wait here.\n\nGo.", {"normalize": False}, 0),
        ("Wait here. Go.", {"segment_pause": 0.25}, 0.25),
    ],
)
def test_pauses(cluster, text, fields, added):
    plain = seconds(cluster.pcm("Wait here. Go."))
    assert seconds(cluster.pcm(text, **fields)) == pytest.approx(plain + added, abs=0.001)


@pytest.mark.parametrize("text", [".", "👍", "<br>", "***"])
@pytest.mark.parametrize("name", ["mp3", "wav", "opus"])
def test_nothing_to_say_is_a_short_valid_silence(cluster, text, name):
    heard = sounds.decode(
        cluster.post("/v1/audio/speech", input=text, response_format=name).content
    )
    assert 0.1 < len(heard) / 24_000 < 0.4
    assert np.abs(heard).max() < 0.001


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_say_reads_a_windows_file_into_the_servers_mp3(cluster, words, encoding, tmp_path):
    text = "# Step 1\n\nRestart nginx, and wait for the\nlight to turn green.\n"
    (tmp_path / "in.txt").write_text(text, encoding, newline="\r\n")
    flags = "--model", PIPER, "--speed", 1.5, "--pronunciations", words, "-o", tmp_path / "out.mp3"
    assert mynah("say", "-f", tmp_path / "in.txt", *flags).returncode == 0
    expected = cluster.post(input=text, speed=1.5, response_format="mp3").content
    assert (tmp_path / "out.mp3").read_bytes() == expected


def test_fifty_hang_ups_leave_no_audio_behind(cluster):
    expected = cluster.post(input="Next.", response_format="mp3").content
    for _ in range(50):
        fields = {"input": BOOK[:4000], "response_format": "mp3", "stream": True}
        with cluster.post(lazily=True, **fields) as response:
            next(response.iter_content(None))
    assert cluster.post(input="Next.", response_format="mp3").content == expected
    eventually(lambda: sum(cluster.active()) == 0)
