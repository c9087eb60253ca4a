"""Kokoro through every way in. Its voices here are seeded, so nothing listens to the words."""

import openai
import psutil
import pytest

import mynah_cluster
from mynah_cluster.engines.kokoro.phonemes import missing_extras
from tests.support import dictating, sounds
from tests.support.cluster import eventually, mynah, refusal, serve

TEXT = "It costs 12."
MIX = "af_bella(2)+af_sky(1)"


@pytest.fixture(scope="module")
def cluster(kokoro_folder):
    with serve("--model", kokoro_folder, "--workers", 1, "--wyoming-port", 0) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def mixed(cluster):
    return cluster.pcm(TEXT, voice=MIX, speed=1.25)


def seconds(pcm):
    return len(pcm) / 48_000


def test_the_openai_package_as_kokoro_fastapis_clients_use_it(cluster, mixed):
    client = openai.OpenAI(base_url=f"{cluster.url}/v1", api_key="not-needed")
    fields = {"model": "kokoro", "voice": MIX, "input": TEXT, "speed": 1.25}
    is_the_same = client.audio.speech.create(**fields, response_format="pcm").content == mixed
    assert is_the_same
    reply = client.audio.speech.create(model="kokoro", voice="alloy", input="Hello.")
    headers = reply.response.headers
    assert (headers["Content-Type"], headers["X-Voice"]) == ("audio/mpeg", "af_alloy")
    assert len(sounds.decode(reply.content))
    assert client.models.retrieve("kokoro").id == "kokoro/kokoro"


def test_a_mix_is_its_proportions_and_neither_of_its_voices(cluster, mixed):
    voices = ["af_bella(4) + af_sky(2)", "af_bella", "af_sky", "af_bella+af_sky"]
    equal = [cluster.pcm(TEXT, voice=voice, speed=1.25) == mixed for voice in voices]
    assert equal == [True, False, False, False]
    assert refusal(cluster.post(input=TEXT, voice="af_sky(x)+af_bella")) == (
        400,
        "invalid_voice_mix",
    )


def test_the_language_is_the_voices_and_a_language_picks_a_voice(cluster):
    spanish = cluster.pcm("12", voice="ef_dora")
    others = [("doce", {"language": "es"}), ("12", {"voice": "ef_dora", "language": "en"})]
    assert [cluster.pcm(text, **fields) == spanish for text, fields in others] == [True, False]
    assert cluster.post(input="Hi.", model="kokoro", lang_code="b").headers["X-Voice"] == "bf_emma"
    japanese = cluster.post(input="はい。", voice="jf_alpha")
    assert japanese.status_code == (400 if "ja" in missing_extras() else 200)
    assert japanese.ok or "mynah-cluster[ja]" in japanese.text


def test_the_listings_give_each_voices_language(cluster):
    listed = {each["id"]: each["language"] for each in cluster.get("/v1/voices").json()["voices"]}
    assert (listed["bf_emma"], listed["ef_dora"]) == ("en-GB", "es")
    assert cluster.get("/v1/audio/voices?legacy=true").json()["voices"] == list(listed)
    with dictating.wyoming(cluster) as client:
        client.send("describe")
        voices = client.until("info")[-1].data["tts"][0]["voices"]
    assert {each["name"]: each["languages"] for each in voices} == {
        name: [language] for name, language in listed.items()
    }


def test_a_speed_beyond_the_models_own_is_stretched_from_its_fastest(cluster):
    plain, double, fourfold = (seconds(cluster.pcm(TEXT, speed=speed)) for speed in (1, 2, 4))
    assert 0.4 < double / plain < 0.75
    assert fourfold == pytest.approx(double / 2, abs=0.001)


def test_text_in_pieces_sounds_like_the_whole_and_its_words_are_timed(cluster):
    text = "The ferry left at dawn, and we slept until it was noon. It cost $5."
    fields = {"voice": MIX, "speed": 2.5}
    whole = cluster.pcm(text, **fields)
    with dictating.websocket(cluster) as socket:
        pieces = [f"{word} " for word in text.split()]
        replies = socket.say(pieces, add_timestamps=True, model_id="kokoro", **fields)
    is_the_same = dictating.audio_of(replies) == whole
    assert is_the_same
    words = dictating.words_of(replies)
    assert [word for word, _, _ in words] == text.split()
    times = [time for _, *span in words for time in span]
    assert times == sorted(times)
    assert seconds(whole) - 0.3 < times[-1] <= seconds(whole) + 0.001


def test_wyoming_speaks_a_mix(cluster):
    with dictating.wyoming(cluster) as client:
        client.send("synthesize", text="Hi.", voice={"name": "ef_dora+af_sky"})
        heard = dictating.payloads(client.until("audio-stop"))
    is_the_same = heard == cluster.pcm("Hi.", voice="ef_dora+af_sky", language="es")
    assert is_the_same


def test_say_and_the_python_api_give_the_servers_bytes(kokoro_folder, mixed):
    flags = "--voice", MIX, "--speed", 1.25, "--format", "pcm", "-o", "-"
    said = mynah("say", TEXT, "--model", kokoro_folder, *flags).stdout
    made = mynah_cluster.load(kokoro_folder).synthesize(TEXT, voice=MIX, speed=1.25).pcm
    assert [said == mixed, made == mixed] == [True, True]


def test_a_stream_outlives_its_worker_byte_for_byte(cluster):
    """Its pauses outlast its credit and the sockets' buffers, so it cannot end unread."""
    text = "We left at dawn.[pause:10s]We slept.[pause:10s]We woke, and it was already noon."
    fields = {"input": text, "voice": MIX, "speed": 0.9, "stream": True, "sample_rate": 48_000}
    expected = cluster.post(**fields).content
    response = cluster.post(lazily=True, **fields)
    psutil.Process(cluster.health()["workers"][0]["pid"]).kill()
    is_the_same = response.content == expected
    assert is_the_same
    eventually(lambda: cluster.metric("resumes_total") == 1)
