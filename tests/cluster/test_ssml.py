"""SSML and a request's pronunciations, through every protocol, on a real voice and a stand-in."""

import random
import signal

import psutil
import pytest

from mynah_cluster import load
from mynah_cluster.audio.meter import loudness
from mynah_cluster.audio.pcm import from_pcm
from tests.support import dictating, elevenlabs, sounds
from tests.support.cluster import eventually, mynah, one_error, refusal, serve

SCRIPT = (
    '<speak>Your code is <say-as interpret-as="digits">2093</say-as>. <prosody rate="fast" '
    'volume="-6dB" pitch="high">Ask for <phoneme ph="ŋwɪn">Nguyen</phoneme> at nginx.</prosody>'
)
DIALOGUE = f'{SCRIPT} <voice name="mine">Thank you.</voice> <voice name="alba">Bye.</voice> Bye.'
OWN = {"pronunciations": {"nginx": "/ˈɛndʒɪn ɛks/ engine ex"}}
RATE = 24_000


@pytest.fixture(scope="module")
def shared_cluster(piper_model, pocket_folder, two_cpus):
    models = "--model", piper_model.card.name, "--model", pocket_folder
    with serve(*models, "--wyoming-port", 0) as cluster:
        assert cluster.upload(sounds.save(sounds.speech_like()), name="mine").ok
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    eventually(lambda: shared_cluster.active() == [0, 0])
    return shared_cluster


def test_a_dialogue_of_two_models_and_a_clone_is_the_same_whole_and_in_pieces(cluster):
    response = cluster.post(input=DIALOGUE, response_format="pcm", **OWN)
    assert response.headers["X-Ignored-Parameters"] == "prosody.pitch"
    with dictating.websocket(cluster) as socket:
        pieces = dictating.pieces(DIALOGUE, random.Random(1))
        replies = socket.say(pieces, add_timestamps=True, **OWN)
    is_the_same = dictating.audio_of(replies) == response.content
    assert is_the_same
    assert replies[-1]["ignored_parameters"] == ["prosody.pitch"]
    words, starts, ends = zip(*dictating.words_of(replies), strict=True)
    assert " ".join(words) == "Your code is 2093. Ask for Nguyen at nginx. Thank you. Bye. Bye."
    assert list(starts) == sorted(starts)
    assert ends[-1] == pytest.approx(len(response.content) / 2 / RATE, abs=0.3)


def test_the_python_api_and_wyoming_give_the_audio_of_http(cluster, piper_model):
    with load(piper_model.card.name).stream(SCRIPT, **OWN) as speech:
        is_the_same = b"".join(chunk.pcm for chunk in speech) == cluster.pcm(SCRIPT, **OWN)
    assert is_the_same
    assert speech.ignored == ["prosody.pitch"]
    with dictating.wyoming(cluster) as client:
        client.send("synthesize", text=DIALOGUE, text_format="ssml")
        heard = dictating.payloads(client.until("audio-stop"))
    is_the_same = heard == cluster.pcm(DIALOGUE, sample_rate=piper_model.card.sample_rate)
    assert is_the_same


def test_word_times_follow_each_turns_rate_through_http_and_the_python_api(cluster, piper_model):
    text = f'{SCRIPT} <prosody rate="50%">That is all.</prosody> Goodbye for now.'
    response = cluster.post(input=text, response_format="pcm", timestamps=True, **OWN)
    reply = response.json()
    with load(piper_model.card.name).stream(text, timestamps=True, **OWN) as speech:
        assert list(speech)
        words = speech.take_words()
    assert [word.text for word in words] == [word["word"] for word in reply["words"]]
    ends = [word["end"] for word in reply["words"]]
    assert [word.end for word in words] == pytest.approx(ends, abs=0.001)
    assert ends[-1] == pytest.approx(reply["duration"], abs=0.3)
    assert response.headers["X-Timestamps"] == "exact"
    assert cluster.post(input=DIALOGUE, timestamps=True).headers["X-Timestamps"] == "estimated"


def test_elevenlabs_names_the_markup_that_it_ignored(cluster):
    with elevenlabs.connect(cluster) as socket:
        socket.send(SCRIPT, "c", flush=True, close_context=True)
        assert socket.until_final("c")[-1]["ignoredParameters"] == ["prosody.pitch"]


def test_loudness_holds_for_each_voice(cluster):
    line = "The next train leaves from the second platform, in about ten minutes."
    text = f'{line} <voice name="alba">{line}</voice>'
    cut, samples = len(cluster.pcm(line)) // 2, from_pcm(cluster.pcm(text, loudness=-26))
    levels = [loudness(part, RATE) for part in (samples[:cut], samples[cut:])]
    assert levels == pytest.approx([-26, -26], abs=1.5)


def test_what_cannot_be_spoken_is_refused_before_any_audio(cluster):
    late = cluster.post(input='Hello there. <voice name="zed">Hi.</voice>', stream=True)
    assert refusal(late) == (400, "voice_not_found")
    in_ipa = {"input": "A route.", "voice": "alba", "pronunciations": {"route": "/ɹuːt/"}}
    assert refusal(cluster.post(**in_ipa)) == (400, "phonemes_unsupported")
    tagged = cluster.post(input='<phoneme ph="ɹuːt">Route</phoneme>', voice="alba")
    assert tagged.headers["X-Ignored-Parameters"] == "phoneme"


def test_say_checks_its_pronunciations_before_it_loads_a_model(tmp_path):
    result = mynah("say", "Hi.", "-o", tmp_path / "x.wav", "--pronounce", "hi=/hˈa1/")
    assert one_error(result, 78).startswith("--pronounce has a bad entry for 'hi'")


def test_a_dialogue_outlives_a_worker_byte_for_byte(cluster, piper_model):
    long_turn = "The next train leaves from the second platform. " * 6
    text = f'<voice name="alba">Well?</voice><prosody rate="90%">{long_turn}</prosody>{DIALOGUE}'
    fields = {"input": text, "stream": True, "response_format": "wav"}
    expected = cluster.post(**fields).content
    response = cluster.post(lazily=True, **fields)
    start = response.raw.read(len(expected) // 4)
    (worker,) = [x for x in cluster.health()["workers"] if x["model"] == piper_model.card.name]
    assert worker["active"]
    psutil.Process(worker["pid"]).send_signal(signal.SIGKILL)
    is_the_same = start + response.raw.read() == expected
    assert is_the_same
