"""Breeze in a real cluster, through OpenAI's client, the commands and the Python API."""

import json

import numpy as np
import openai
import psutil
import pytest

import mynah_cluster
from tests.support import sounds
from tests.support.cluster import eventually, mynah, one_error, refusal, serve
from tests.support.speech import load, say, speak

TEXT = "(sigh) The ferry is late, and it is dark."
CLIP = sounds.save(sounds.speech_like())


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def cluster(breeze_folder, data_dir):
    flags = "--workers", 1, "--perf-mode", "fast", "--data-dir", data_dir
    with serve("--model", breeze_folder, *flags) as cluster:
        yield cluster


def test_every_field_reaches_the_engine_through_openais_client(cluster, breeze_folder):
    more = {"temperature": 1.2, "top_k": 7, "top_p": 0.8, "repetition_penalty": 1.5, "seed": 5}
    more |= {"guidance_scale": 3}
    client = openai.OpenAI(base_url=f"{cluster.url}/v1", api_key="unused")
    fields = {"model": "gpt-4o-mini-tts", "voice": "coral", "response_format": "pcm"}
    reply = client.audio.speech.create(**fields, input=TEXT, instructions="Shout!", extra_body=more)
    stepwise = say(load(breeze_folder), speak(TEXT, instructions="Shout!", **more))
    is_the_same = reply.content == stepwise
    assert is_the_same and "X-Ignored-Parameters" not in reply.response.headers
    assert cluster.health()["workers"][0]["perf_options"] == ["fused_depth"]
    (model,) = cluster.get("/v1/models").json()["data"]
    assert "non-commercial" in model["licence"] and model["needs_transcript"]


def test_chinese_events_reach_the_model(cluster, breeze_folder):
    heard = cluster.pcm("[笑] 我有 **3** 个[叹气]。", language="zh", seed=1)
    is_the_same = heard == say(load(breeze_folder), speak("[笑] 我有 三 个[叹气]。"))
    assert is_the_same


def test_refusals_and_guidance_with_nothing_to_strengthen(cluster):
    too_long = cluster.post(input=f"[pause:1s] {TEXT}", instructions="x" * 600, stream=True)
    assert refusal(too_long) == (400, "refused") and "512 tokens" in too_long.text
    assert refusal(cluster.post(input=TEXT, top_p=1.5)) == (400, "invalid_value")
    assert refusal(cluster.upload(CLIP, transcript=" ... ")) == (400, "transcript_required")
    for misfit in ({"transcript": "Hi.", "seconds": 1}, {"transcript": "x" * 600}):
        assert refusal(cluster.upload(CLIP, **misfit)) == (400, "invalid_voice_file")
    unguided = cluster.post(input=TEXT, guidance_scale=4)
    assert unguided.headers["X-Ignored-Parameters"] == "guidance_scale"


def test_a_clone_is_its_whole_clip_and_its_transcript_everywhere(
    cluster, breeze_folder, data_dir, tmp_path
):
    (clip := tmp_path / "clip.wav").write_bytes(sounds.save(np.tile(sounds.speech_like(), 4)))
    added = cluster.upload(clip.read_bytes(), name="one", transcript="We waited\r\nthere. ").json()
    assert (added["transcript"], added["cut"]) == ("We waited there.", False)
    assert added["frames"] > 125  # more than the ten seconds that Pocket would take
    cluster.upload(clip.read_bytes(), name="other", transcript="It is six.").raise_for_status()
    add = "voices", "add", clip, "--model", breeze_folder, "--data-dir", data_dir
    assert "with its transcript" in one_error(mynah(*add), 1)
    assert mynah(*add, "--transcript", "We waited there.").returncode == 0

    one, other, added_offline = (cluster.pcm(TEXT, voice=name) for name in ("one", "other", "clip"))
    for state in data_dir.glob("voices/one-*/*.state"):
        state.unlink()
    model = mynah_cluster.load(breeze_folder, data_dir=data_dir)
    learned_again = model.synthesize(TEXT, voice="one").pcm
    assert [each == one for each in (added_offline, learned_again, other)] == [True, True, False]
    (record,) = data_dir.glob("voices/one-*/voice.json")
    assert json.loads(record.read_text())["format"] == 2


def test_say_takes_instructions(cluster, breeze_folder):
    flags = "--instructions", "Shout!", "--guidance-scale", 4, "--top-p", 0.5, "--format", "pcm"
    spoken = mynah("say", TEXT, "--model", breeze_folder, "-o", "-", *flags).stdout
    is_the_same = spoken == cluster.pcm(TEXT, instructions="Shout!", guidance_scale=4, top_p=0.5)
    assert is_the_same


def test_a_stream_keeps_its_voice_and_its_bytes_when_its_worker_is_lost(cluster):
    """It is longer than its credit and the sockets' buffers, so it cannot end before it is read."""
    fields = {"input": f"{TEXT} " * 30, "stream": True, "sample_rate": 48_000}
    expected = cluster.post(**fields).content
    response = cluster.post(lazily=True, **fields)
    start = response.raw.read(3 * 2 * 48_000)  # several segments
    psutil.Process(cluster.health()["workers"][0]["pid"]).kill()
    is_the_same = start + response.raw.read() == expected
    assert is_the_same
    eventually(lambda: cluster.metric("resumes_total") == 1)


def test_beside_pocket_a_transcript_chooses_breeze(pocket_folder, breeze_folder, tmp_path):
    with serve("--model", pocket_folder, "--model", breeze_folder, "--data-dir", tmp_path) as both:
        plain, transcribed = (both.upload(CLIP, **q).json() for q in ({}, {"transcript": "Six."}))
        assert (plain["model"], transcribed["model"]) == (
            "pocket/stand-in",
            "breeze/breeze-stand-in",
        )
        assert both.pcm("No.", voice=transcribed["id"], model="pocket")
        lacking = both.post(input="No.", voice=plain["id"], model="breeze")
        assert refusal(lacking) == (400, "transcript_required")
