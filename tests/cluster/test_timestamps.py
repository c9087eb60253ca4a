"""Word times and subtitles over HTTP, from a real Piper voice and from a Pocket stand-in."""

import base64
import json

import pytest

from mynah_cluster import load
from tests.support.cluster import eventually, mynah, refusal, serve
from tests.support.subtitles import parsed

TEXT = "Dr. Lee paid $18.05 for it. Then she left, and nobody saw her again."


@pytest.fixture(scope="module")
def cluster(piper_model, pocket_folder):
    with serve("--model", piper_model.card.name, "--model", pocket_folder) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def timed(cluster):
    return cluster.post(input=TEXT, timestamps=True).json()


def events(response):
    assert response.headers["Content-Type"] == "text/event-stream"
    return [json.loads(line.removeprefix(b"data: ")) for line in response.iter_lines() if line]


def of_type(sent, kind):
    return [event for event in sent if event["type"] == f"speech.audio.{kind}"]


@pytest.mark.parametrize("path", ["/v1/tts", "/v1/audio/speech"])
@pytest.mark.parametrize(("model", "kind"), [("piper", "exact"), ("pocket", "estimated")])
def test_json_has_the_whole_file_and_the_written_words(cluster, path, model, kind):
    response = cluster.post(path, input=TEXT, model=model, timestamps=True)
    reply = response.json()
    assert response.headers["Content-Type"] == "application/json"
    assert response.headers["X-Timestamps"] == reply["timestamps"] == kind
    assert cluster.get(f"/v1/models/{model}").json()["timestamps"] == kind
    plain = cluster.post(input=TEXT, model=model)
    assert "X-Timestamps" not in plain.headers
    assert base64.b64decode(reply["audio"], validate=True) == plain.content
    assert reply["duration"] == pytest.approx((len(plain.content) - 44) / 48_000, abs=0.002)
    assert [each["word"] for each in reply["words"]] == TEXT.split()
    times = [0, *(each[edge] for each in reply["words"] for edge in ("start", "end"))]
    assert times == sorted(times)
    assert reply["duration"] * 0.8 < times[-1] <= reply["duration"]


def test_events_have_the_same_words_and_exact_ones_come_before_their_audio(cluster, timed):
    fields = {"input": TEXT, "response_format": "pcm", "stream_format": "sse"}
    sent = events(cluster.post(**fields, timestamps=True))
    assert (sent[0]["type"], sent[0]["timestamps"]) == ("speech.audio.timestamps", "exact")
    assert sent[-1]["type"] == "speech.audio.done"
    assert [w for event in of_type(sent, "timestamps") for w in event["words"]] == timed["words"]
    audio = b"".join(base64.b64decode(event["audio"]) for event in of_type(sent, "delta"))
    assert audio == cluster.pcm(TEXT)
    assert not of_type(events(cluster.post(**fields)), "timestamps")


def test_times_follow_speed_and_stop_at_max_steps(cluster, timed):
    fast = cluster.post(input=TEXT, timestamps=True, speed=2).json()
    halves = [each["end"] / 2 for each in timed["words"]]
    assert [each["end"] for each in fast["words"]] == pytest.approx(halves, abs=0.002)
    capped = cluster.post(input=TEXT, timestamps=True, max_steps=10).json()
    assert (capped["finish_reason"], capped["duration"]) == ("capped", 0.8)
    assert 0 < len(capped["words"]) < 5
    assert capped["words"][-1]["end"] <= 0.8


@pytest.mark.parametrize(("name", "kind"), [("srt", "application/x-subrip"), ("vtt", "text/vtt")])
def test_subtitles_are_the_same_alone_in_json_and_as_events(cluster, timed, name, kind):
    alone = cluster.post("/v1/audio/speech", input=TEXT, response_format=name)
    assert alone.headers["Content-Type"] == f"{kind}; charset=utf-8"
    assert cluster.post(input=TEXT, subtitles=name).json() == timed | {"subtitles": alone.text}
    sent = events(cluster.post(input=TEXT, subtitles=name, stream_format="sse"))
    assert "".join(event["text"] for event in of_type(sent, "subtitles")) == alone.text
    words = timed["words"]
    assert parsed(alone.text, name) == [
        ("Dr. Lee paid $18.05 for it.", words[0]["start"], words[5]["end"]),
        ("Then she left, and nobody saw her again.", words[6]["start"], words[-1]["end"]),
    ]


def test_a_text_with_nothing_to_say_has_no_words(cluster):
    reply = cluster.post(input="...", subtitles="vtt").json()
    assert (reply["words"], reply["subtitles"], reply["duration"]) == ([], "WEBVTT\n\n", 0.2)
    assert cluster.post(input="...", response_format="srt").content == b""


def test_json_says_that_it_was_not_streamed(cluster):
    response = cluster.post(input="Hi.", timestamps=True, stream=True)
    assert response.headers["X-Ignored-Parameters"] == "stream"
    assert response.json()["words"][0]["word"] == "Hi."


@pytest.mark.parametrize(
    "fields",
    [
        {"timestamps": "yes"},
        {"subtitles": "ass"},
        {"response_format": "srt", "timestamps": True},
        {"response_format": "vtt", "stream_format": "sse"},
    ],
)
def test_a_wrong_request_names_its_field(cluster, fields):
    response = cluster.post(input="Hi.", **fields)
    assert refusal(response) == (400, "invalid_value")
    assert response.json()["error"]["param"] == next(iter(fields))


@pytest.mark.parametrize("fields", [{"timestamps": True}, {"response_format": "srt"}])
def test_a_hang_up_frees_the_slot(cluster, fields):
    with cluster.connect(input=TEXT * 200, **fields):
        eventually(lambda: sum(cluster.active()) == 1)
    eventually(lambda: sum(cluster.active()) == 0, seconds=30)


def captioned(cluster, **fields):
    return cluster.post("/dev/captioned_speech", input=TEXT, **fields)


def test_captioned_speech_is_whole_or_in_lines_with_no_kokoro_served(cluster, timed):
    defaults = {"model": "kokoro", "voice": "af_heart", "lang_code": "a"}
    times = [
        dict(zip(("word", "start_time", "end_time"), w.values(), strict=True))
        for w in timed["words"]
    ]
    whole = captioned(cluster, **defaults, stream=False)
    assert (whole.headers["X-Voice"], whole.headers["X-Timestamps"]) == ("ljspeech", "exact")
    mp3 = base64.b64encode(cluster.post(input=TEXT, response_format="mp3").content).decode()
    assert whole.json() == {"audio": mp3, "audio_format": "audio/mpeg", "timestamps": times}

    lines = [json.loads(line) for line in captioned(cluster, response_format="wav").iter_lines()]
    audio = b"".join(base64.b64decode(line["audio"]) for line in lines)
    assert audio == cluster.post("/v1/audio/speech", input=TEXT).content
    assert [word for line in lines for word in line["timestamps"]] == times
    assert {line["audio_format"] for line in lines} == {"audio/wav"}


def test_captioned_speech_takes_any_served_voice_and_no_other(cluster):
    other = captioned(cluster, model="kokoro", voice="alba", stream=False, return_timestamps=False)
    assert (other.headers["X-Voice"], other.json()["timestamps"]) == ("alba", [])
    assert refusal(captioned(cluster, model="kokoro", voice="af_bella")) == (400, "voice_not_found")
    assert refusal(captioned(cluster, model="piper", voice="af_heart")) == (400, "voice_not_found")
    assert refusal(captioned(cluster, model="other")) == (404, "model_not_found")


@pytest.mark.parametrize("model", ["piper", "pocket"])
def test_python_gives_the_servers_times(cluster, piper_model, pocket_folder, model):
    loaded = load(piper_model.card.name if model == "piper" else pocket_folder, threads=1)
    words = []
    with loaded.stream(iter(f"{TEXT} 👍"), speed=1.5, timestamps=True) as speech:
        for _ in speech:
            words += speech.take_words()
        words += speech.take_words()
    reply = cluster.post(input=f"{TEXT} 👍", model=model, speed=1.5, timestamps=True).json()
    expected = [tuple(each.values()) for each in reply["words"]]
    assert [(w.text, round(w.start, 3), round(w.end, 3)) for w in words] == expected


def test_say_writes_the_servers_subtitles(cluster, piper_model, tmp_path):
    flags = "--model", piper_model.card.name, "-o", "a.wav", "--subtitles", "a.VTT"
    assert mynah("say", TEXT, *flags, cwd=tmp_path).returncode == 0
    reply = cluster.post(input=TEXT, subtitles="vtt").json()
    assert (tmp_path / "a.VTT").read_text() == reply["subtitles"]
    assert (tmp_path / "a.wav").read_bytes() == base64.b64decode(reply["audio"])


def test_captioned_speech_names_the_fields_that_only_our_own_routes_have(cluster):
    reply = cluster.post("/dev/captioned_speech", input="Hi.", stream_format="sse", subtitles="srt")
    assert reply.headers["X-Ignored-Parameters"] == "stream_format, subtitles"
