"""Cartesia's HTTP routes and its buffer delay. tests/clients has its SDK."""

import copy
import io
import json

import av
import numpy as np
import pytest
import requests

from mynah_cluster.audio.pcm import from_pcm
from tests.support import sounds
from tests.support.cluster import BOOK, eventually, refusal, serve
from tests.support.dictating import audio_of, websocket, words_of

TEXT = "The ferry to the old harbour costs $2 today."
CLIP = sounds.save(sounds.speech_like(2))


@pytest.fixture(scope="module")
def shared_cluster(pocket_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "keys").write_text("owner-key\nguest-key name=guest clone=no\n")
    flags = "--data-dir", folder, "--api-key-file", folder / "keys", "--public-lists"
    with serve("--model", pocket_folder, "--workers", 1, *flags) as cluster:
        cluster.headers = {"X-API-Key": "owner-key"}
        yield cluster


def with_key(cluster, key):
    other = copy.copy(cluster)
    other.headers = {"Authorization": f"Bearer {key}"} if key else {}
    return other


def speak(cluster, path="/tts/bytes", **fields):
    return cluster.post(path, **{"transcript": TEXT, "model_id": "sonic-3", **fields})


def clone(cluster, clip=CLIP, **fields):
    url, files = f"{cluster.url}/voices/clone", {"clip": clip}
    return requests.post(url, fields, files=files, headers=cluster.headers, timeout=120)


def ids(cluster, query=""):
    return [voice["id"] for voice in cluster.get(f"/voices?{query}").json()["data"]]


@pytest.mark.parametrize("encoding", ["pcm_s16le", "pcm_f32le", "pcm_mulaw", "pcm_alaw"])
def test_wav_is_the_raw_audio_after_a_header_that_ffmpeg_reads(cluster, encoding):
    output = {"encoding": encoding, "sample_rate": 16_000}
    response = speak(cluster, output_format={"container": "wav", **output})
    assert response.headers["Content-Type"] == "audio/wav"
    assert response.content[44:] == speak(cluster, output_format=output).content
    with av.open(io.BytesIO(response.content)) as file:
        assert (file.streams[0].codec_context.name, file.streams[0].rate) == (encoding, 16_000)
    expected = from_pcm(cluster.pcm(TEXT, sample_rate=16_000))
    assert np.allclose(sounds.decode(response.content, rate=16_000), expected, atol=0.04)


def test_mp3_is_ours_at_the_bit_rate_that_is_asked_for(cluster):
    def mp3(**output):
        return speak(cluster, output_format={"container": "mp3", "encoding": "pcm_f32le", **output})

    ours = cluster.post("/v1/audio/speech", input=TEXT, response_format="mp3")
    assert mp3().content == mp3(bit_rate=64_000).content == ours.content
    with av.open(io.BytesIO(mp3(bit_rate=192_000, sample_rate=44_100).content)) as file:
        assert (file.streams[0].bit_rate, file.streams[0].rate) == (192_000, 44_100)
    assert mp3(bit_rate=192_000).json()["error"]["param"] == "bit_rate"


def test_events_have_the_audio_and_the_words_of_our_own_route(cluster):
    response = speak(cluster, "/tts/sse", add_timestamps=True, context_id="a\nb")
    replies = [json.loads(line.removeprefix(b"data: ")) for line in response.iter_lines() if line]
    assert audio_of(replies) == cluster.pcm(TEXT)
    ours = cluster.post(input=TEXT, timestamps=True).json()["words"]
    assert words_of(replies) == [tuple(word.values()) for word in ours]
    assert {reply["context_id"] for reply in replies} == {"a\nb"}
    assert [reply["done"] for reply in replies] == [False] * (len(replies) - 1) + [True]
    assert refusal(speak(cluster, "/tts/sse", voice="nobody")) == (400, "voice_not_found")
    wav = speak(cluster, "/tts/sse", output_format={"container": "wav"})
    assert wav.json()["error"]["param"] == "container"


def test_a_hang_up_cancels_the_events(cluster):
    before = cluster.health()["ended"]["cancelled"]
    with speak(cluster, "/tts/sse", transcript=BOOK, lazily=True) as response:
        next(response.iter_lines())
    eventually(lambda: cluster.health()["ended"]["cancelled"] == before + 1)


def test_locale_normalization_and_volume(cluster):
    date = "It sails from the old harbour on 03/04/2025."
    british = speak(cluster, transcript=date, locale="en-GB").content
    assert british == cluster.pcm(date, language="en-GB") != cluster.pcm(date)
    assert speak(cluster, transcript=date, normalization="en-GB").content == british
    unread = speak(cluster, normalization="off").content
    assert unread == cluster.pcm(TEXT, normalize=False) != cluster.pcm(TEXT)
    quiet = speak(cluster, generation_config={"volume": 0.5, "emotion": "sad"}, save=True)
    assert quiet.content == cluster.pcm(TEXT, volume=0.5) != cluster.pcm(TEXT)
    assert quiet.headers["X-Ignored-Parameters"] == "emotion, save"
    assert refusal(speak(cluster, locale="fr-FR")) == (400, "language_not_served")
    assert speak(cluster, locale="en", language="fr").json()["error"]["param"] == "locale"
    assert speak(cluster, normalization="on").json()["error"]["param"] == "normalization"


def test_text_that_has_waited_for_the_buffer_delay_is_spoken_with_no_flush(cluster):
    first, rest, heard = cluster.pcm("The ferry has"), "left the harbour.", b""
    with websocket(cluster) as ws:
        ws.send("c", "The ferry has", more=True, max_buffer_delay_ms=50)
        while len(heard) < len(first):
            heard += audio_of(ws.until("chunk"))
        assert heard == first
        ws.send("c", rest)
        replies = ws.until("done")
        assert audio_of(replies)
        assert "flush_done" not in {reply["type"] for reply in replies}
        in_time = ws.say(["The ferry has ", rest], max_buffer_delay_ms=60_000)
        assert audio_of(in_time) == cluster.pcm(f"The ferry has {rest}")


def test_voices_come_in_pages_whose_cursor_need_not_exist(cluster):
    assert ids(cluster) == ["alba", "jean", "marius"]
    first = cluster.get("/voices?limit=2").json()
    assert (first["has_more"], first["next_page"]) == (True, "jean")
    assert ids(cluster, "starting_after=jean") == ids(cluster, "starting_after=Kim") == ["marius"]
    assert ids(cluster, "starting_after=marius") == ids(cluster, "is_owner=true") == []
    assert ids(cluster, "ending_before=marius&limit=1") == ids(cluster, "q=EA") == ["jean"]
    for query in ("limit=0", "limit=many", "is_owner=maybe", "gender=feminine"):
        response = cluster.get(f"/voices?{query}")
        assert refusal(response) == (400, "invalid_value")
        assert response.json()["error"]["param"] == query.partition("=")[0]


def test_a_clone_is_one_of_ours_and_only_a_key_with_the_right_makes_or_deletes_it(cluster):
    guest, stranger = with_key(cluster, "guest-key"), with_key(cluster, None)
    long = sounds.save(sounds.speech_like(25))
    assert len(long) > 1 << 20, "over the limit of other bodies"
    made = clone(cluster, long, name="clone", language="en", seconds=2)
    assert (made.status_code, made.json()["id"], made.json()["is_owner"]) == (200, "clone", True)
    assert cluster.get("/voices/clone").json().items() < made.json().items()
    assert speak(cluster, voice={"id": "clone"}).content == cluster.pcm(TEXT, voice="clone")
    assert (ids(guest, "is_owner=true"), ids(stranger, "is_owner=true")) == (["clone"], [])
    assert refusal(stranger.get("/voices/clone")) == (401, "invalid_api_key")
    assert refusal(clone(stranger, name="b")) == (401, "invalid_api_key")
    assert refusal(clone(guest, name="b")) == (403, "cloning_not_allowed")
    assert refusal(guest.delete("/voices/clone")) == (403, "cloning_not_allowed")
    assert refusal(clone(cluster, name="clone")) == (409, "name_taken")
    assert refusal(clone(cluster, name="b", language="fr")) == (400, "language_not_served")
    assert refusal(clone(cluster, bytes((25 << 20) + 1), name="b")) == (413, "body_too_large")
    assert refusal(cluster.delete("/voices/alba")) == (403, "voice_is_preset")
    deleted = cluster.delete("/voices/clone")
    assert (deleted.status_code, deleted.content) == (204, b"")
    assert refusal(cluster.get("/v1/voices/clone")) == (404, "voice_not_found")
