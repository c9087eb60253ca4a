"""`loudness` and `volume` by every way in, with real processes."""

import psutil
import pytest

from mynah_cluster import load
from mynah_cluster.audio.pcm import from_pcm
from tests.support import sounds
from tests.support.cluster import BOOK, eventually, mynah, one_error, serve
from tests.support.dictating import audio_of, payloads, websocket, wyoming
from tests.support.ebur128 import lufs, true_peak
from tests.support.sounds import RATE

TEXT = "Locker seven is open for you now. Please take the key with you when you go."
PASSAGE = (
    "Your parcel was left with a neighbour across the road. Would you like a copy of the receipt? "
    "The pharmacy stays open until midnight. I have moved your appointment to Thursday."
)


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def shared_cluster(pocket_folder, data_dir):
    """It has one slot, so a request that held its slot while calibrating would wait for ever."""
    flags = "--workers", 1, "--slots", 1, "--data-dir", data_dir, "--wyoming-port", 0
    with serve("--model", pocket_folder, *flags, "--loudness", -14) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def model(pocket_folder, data_dir):
    return load(pocket_folder, slots=1, threads=1, data_dir=data_dir)


def test_every_protocol_gives_the_servers_default(cluster, model):
    expected = model.synthesize(TEXT, loudness=-14).pcm
    assert expected != model.synthesize(TEXT).pcm
    with websocket(cluster) as socket:
        assert audio_of(socket.say([TEXT[:40], TEXT[40:]])) == expected
    with wyoming(cluster) as client:
        client.send("synthesize", text=TEXT)
        assert payloads(client.until("audio-stop")) == expected
    assert cluster.pcm(TEXT) == cluster.pcm(TEXT, stream=True) == expected
    assert cluster.post("/tts/bytes", transcript=TEXT).content == expected


def test_a_clone_reaches_a_requests_own_target_and_is_the_same_from_mynah_say(
    cluster, pocket_folder, data_dir
):
    cluster.upload(sounds.save(sounds.speech_like()), name="mine")
    fields = {"voice": "mine", "loudness": -24, "volume": 0.5, "sample_rate": 16_000}
    served = cluster.post(input=TEXT, response_format="aac", **fields).content
    assert lufs(sounds.decode(served), RATE) == pytest.approx(-30, abs=2)
    flags = "--model", pocket_folder, "--data-dir", data_dir, "--voice", "mine", "--format", "aac"
    levels = "--loudness", -24, "--volume", 0.5, "--sample-rate", 16_000
    assert mynah("say", TEXT, "-o", "-", *flags, *levels).stdout == served


def test_a_saved_aac_file_is_compressed_as_the_servers_is(cluster, model, tmp_path):
    model.synthesize(TEXT, loudness=-14).save(path := tmp_path / "a.aac")
    assert path.read_bytes() == cluster.post(input=TEXT, response_format="aac").content


def test_the_gain_lasts_beyond_a_flush(cluster, model):
    fields = {"loudness": -30, "generation_config": {"volume": 2}}
    with websocket(cluster) as socket, model.open(loudness=-30, volume=2) as speech:
        for _ in range(2):
            socket.send("c", TEXT, more=True, flush=True, **fields)
            speech.push(TEXT)
            speech.flush()
            served = audio_of(socket.until("flush_done"))
            assert served == b"".join(chunk.pcm for chunk in speech.ready())
            assert lufs(from_pcm(served), RATE) == pytest.approx(-24, abs=2)


def test_a_resumed_stream_has_the_same_bytes(cluster):
    fields = {"input": BOOK[:400], "response_format": "pcm", "stream": True, "volume": 4}
    expected = cluster.post(**fields).content
    response = cluster.post(lazily=True, **fields)
    psutil.Process(cluster.health()["workers"][0]["pid"]).kill()
    is_the_same = response.content == expected
    assert is_the_same
    eventually(lambda: "resumes=1" in cluster.log)


@pytest.mark.parametrize("command", [("say", "Hi", "-o", "-"), ("serve",)])
def test_a_target_without_its_sign_is_refused(command):
    message = one_error(mynah(*command, "--loudness", 16), 78)
    assert "--loudness must be" in message
    assert "from -40 to -14" in message


def test_a_real_voice_is_within_2_lu_and_does_not_clip(piper_model):
    model = load(piper_model.card.name, threads=1)
    for target in (-23, -14):
        samples = model.synthesize(PASSAGE, loudness=target).samples
        assert lufs(samples, RATE) == pytest.approx(target, abs=2)
        assert true_peak(samples) < -2
