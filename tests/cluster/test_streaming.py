"""The WebSocket and Wyoming, with real processes and the small stand-in."""

import json
import random
import re
import socket
from http import HTTPStatus
from itertools import groupby

import numpy as np
import psutil
import pytest
import requests
from websockets.exceptions import ConnectionClosed, InvalidStatus

from mynah_cluster.audio.pcm import from_pcm
from mynah_cluster.frontdoor.realtime.connection import MAX_CONTEXTS
from tests.support import sounds
from tests.support.cluster import BOOK, eventually, mynah, one_error, refusal, serve
from tests.support.dictating import audio_of, payloads, pieces, websocket, words_of, wyoming

KEY = "a-key/for+tests"
SENTENCE = "The ferry has left the old harbour."
TEXT = "## Fares\n\nDr. Oak paid $18.05. No. See [the list](https://example.org/a).[pause:0.3s] Go!"


@pytest.fixture(scope="module")
def shared_cluster(pocket_folder, tmp_path_factory):
    flags = "--workers", 1, "--wyoming-port", 0, "--data-dir", tmp_path_factory.mktemp("data")
    alias = "--voice-alias", "a0e99841=mine"
    with serve("--model", pocket_folder, *flags, *alias, env={"MYNAH_API_KEY": KEY}) as cluster:
        cluster.headers = {"X-API-Key": KEY}
        assert cluster.upload(sounds.save(sounds.speech_like()), name="mine").status_code == 201
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    eventually(lambda: shared_cluster.active() == [0])
    return shared_cluster


@pytest.fixture
def ws(cluster):
    with websocket(cluster) as connection:
        yield connection


@pytest.mark.parametrize(
    ("seed", "encoding", "audio_format", "fields"),
    [
        (0, "pcm_s16le", "pcm", {"sample_rate": 24_000}),
        (1, "pcm_s16le", "pcm", {"sample_rate": 16_000, "speed": 1.3, "segment_pause": 0.5}),
        (2, "pcm_mulaw", "mulaw", {"sample_rate": 8000, "voice": "mine"}),
        (3, "pcm_alaw", "alaw", {"sample_rate": 8000, "normalize": False}),
        (4, "pcm_f32le", "pcm", {"sample_rate": 44_100, "max_steps": 30}),
    ],
)
def test_however_the_text_is_cut_the_audio_is_that_of_http(
    cluster, ws, seed, encoding, audio_format, fields
):
    whole = cluster.post(input=TEXT, seed=seed, response_format=audio_format, **fields).content
    if encoding == "pcm_f32le":
        whole = from_pcm(whole).tobytes()
    output = {"container": "raw", "encoding": encoding, "sample_rate": fields["sample_rate"]}
    fields, rng = fields | {"seed": seed, "output_format": output}, random.Random(seed)
    for context in "ab":
        assert audio_of(ws.say(pieces(TEXT, rng), context, **fields), context) == whole
    url, document = f"{cluster.url}/tts/bytes", fields | {"transcript": TEXT}
    assert requests.post(url, json=document, headers=cluster.headers, timeout=60).content == whole


def test_a_sentence_is_spoken_before_the_next_is_written_and_the_wait_holds_no_row(cluster, ws):
    voice = {"model_id": "sonic-3", "voice": {"mode": "id", "id": "a0e99841"}, "language": "en"}
    first, heard = cluster.pcm(SENTENCE, voice="mine"), b""
    ws.send("c", f"{SENTENCE} It will ", more=True, unheard_of=[1], **voice)
    while len(heard) < len(first):
        heard += audio_of(ws.until("chunk"))
    assert (heard, cluster.active()) == (first, [0])
    heard += audio_of(ws.say(["be back."], **voice))
    assert heard == cluster.pcm(f"{SENTENCE} It will be back.", voice="mine")


def test_short_sentences_are_one_segment_however_they_arrive(cluster, ws):
    short = ["Sure thing! ", "Of course. ", "I can help with that. "]
    whole = cluster.pcm("".join(short), segment_pause=2)
    assert whole == cluster.pcm("".join(short)), "a second segment would follow a pause"
    for text in short:
        ws.send("c", text, more=True, add_timestamps=True)
    replies = ws.until("timestamps")  # of one segment, and before the text has ended
    assert [word for word, *_ in words_of(replies)] == "".join(short).split()
    assert audio_of(replies + ws.say([])) == whole
    ws.send("c", short[0], more=True, flush=True)
    assert audio_of(ws.until("flush_done")) == cluster.pcm(short[0])


def test_a_flush_speaks_what_is_held_and_is_answered_after_all_its_audio(cluster, ws):
    output = {"output_format": {"sample_rate": 8000}}
    ws.send("c", "The ferry has", more=True, flush=True, **output)
    ws.send("c", "", more=True, flush=True)
    ws.send("c", SENTENCE, more=True, max_buffer_delay_ms=0)
    first = ws.until("flush_done")
    assert audio_of(first) == cluster.pcm("The ferry has", sample_rate=8000)
    assert {reply["flush_id"] for reply in first} == {1}
    later = [(reply["type"], reply["flush_id"]) for reply in (ws.receive(), ws.receive())]
    assert later == [("flush_done", 2), ("chunk", 3)]
    assert {reply["type"] for reply in ws.say([])} <= {"chunk", "done"}


def test_unbuffered_text_is_spoken_at_once_unless_it_stops_at_a_false_end(cluster, ws):
    unbuffered = {"max_buffer_delay_ms": 0, "add_timestamps": True}
    for text in ("Sure!", "It has no mark", "It is on Elm Dr. "):
        ws.send("c", text, more=True, **unbuffered)
        assert [word for word, *_ in words_of(ws.until("timestamps"))] == text.split()
    ws.say([])
    # As Pipecat cuts it.
    cut = ["See [this.", "Or it](https://example.org) for approx.", "3 steps:\n1.", "Rinse it."]
    assert audio_of(ws.say(cut, **unbuffered)) == cluster.pcm(" ".join(cut))


def test_timestamps_are_of_the_written_words_and_follow_pauses_and_speed(ws):
    text = 'Pay <emotion value="glad"/> **$18.05** today.<break time="2s"/> Thanks, Dr. Oak.'
    replies = ws.say([text], add_timestamps=True)
    texts, starts, ends = zip(*words_of(replies), strict=True)
    assert texts == ("Pay", "$18.05", "today.", "Thanks,", "Dr.", "Oak.")
    assert sorted(times := np.ravel([starts, ends], "F").tolist()) == times
    assert starts[3] - ends[2] > 2
    assert 0 < len(audio_of(replies)) / 48_000 - ends[-1] < 1
    fast = words_of(ws.say([text], add_timestamps=True, generation_config={"speed": 2}))
    assert [end for *_, end in fast] == pytest.approx(np.array(ends) / 2, abs=0.001)
    assert words_of(ws.say([SENTENCE])) == []


def test_a_cancel_stops_its_context_alone_and_frees_its_row(cluster, ws):
    cancelled = cluster.health()["ended"]["cancelled"]
    ws.send("book", BOOK, more=True)
    ws.send("other", "The ferry ", more=True)
    ws.until("chunk")
    ws.cancel("book")
    ws.cancel("never was")
    assert ws.until("done", "book")[-1]["finish_reason"] == "cancelled"
    eventually(lambda: cluster.active() == [0])
    assert cluster.health()["ended"]["cancelled"] == cancelled + 1
    after = ws.say(["has left the old harbour."], "other")
    assert {reply["context_id"] for reply in after} == {"other"}
    assert audio_of(after) == audio_of(ws.say([SENTENCE], "book")) == cluster.pcm(SENTENCE)
    assert re.search(r"context .*context_id=book outcome=cancelled .*audio=", cluster.log)


@pytest.mark.parametrize("protocol", ["websocket", "wyoming"])
def test_a_hang_up_cancels_everything(cluster, protocol):
    cancelled = cluster.health()["ended"]["cancelled"]
    with websocket(cluster) as ws, wyoming(cluster) as client:
        for context in "ab" if protocol == "websocket" else "":
            ws.send(context, BOOK)
        if protocol == "wyoming":
            client.send("synthesize", text=BOOK)
        count = 2 if protocol == "websocket" else 1
        eventually(lambda: cluster.active() == [count])
    eventually(lambda: cluster.active() == [0])
    assert cluster.health()["ended"]["cancelled"] == cancelled + count


def test_a_bad_message_is_answered_and_leaves_the_others_alone(cluster, ws):
    ws.send("good", "The ferry ", more=True)
    for message in ("{", "[]", b"\xff", '{"cancel": true}', '{"context_id": 5}', "[" * 100_000):
        ws.connection.send(message)
        reply = ws.receive()
        assert (reply["type"], reply["context_id"], reply["status_code"]) == ("error", None, 400)
    for fields, named in [
        ({"transcript": 5}, "transcript"),
        ({"transcript": "a\ud800"}, "transcript"),
        ({"transcript": "a" * 100_001}, "the limit is 100,000"),
        ({"continue": "yes"}, "continue"),
        ({"voice": {"mode": "id", "id": "nobody"}}, "unknown voice 'nobody'"),
        ({"voice": {"mode": "embedding", "embedding": [0.5]}}, "voice"),
        ({"model_id": "supersonic"}, "unknown model"),
        ({"language": "fr"}, "language 'fr'"),
        ({"output_format": "pcm"}, "output_format"),
        ({"output_format": {"container": "mp3"}}, "container"),
        ({"output_format": {"encoding": "pcm_s24le"}}, "encoding"),
        ({"output_format": {"sample_rate": 96_000}}, "sample_rate"),
        ({"generation_config": {"speed": 9}}, "speed"),
    ]:
        ws.send("bad", SENTENCE, **fields)
        reply = ws.receive()
        assert (reply["type"], reply["context_id"], reply["done"]) == ("error", "bad", False)
        assert named in reply["error"]
        assert reply["title"] == HTTPStatus(reply["status_code"]).phrase
        assert reply["message"] == reply["error"]
    assert audio_of(ws.say(["has left the old harbour."], "good")) == cluster.pcm(SENTENCE)


@pytest.mark.parametrize("why", ["voice cannot change", "unknown voice"])
def test_the_rest_of_a_failed_text_is_not_spoken_as_a_new_one(cluster, ws, why):
    if why == "voice cannot change":
        ws.send("c", "The ferry ", more=True)
    ws.send("c", "has ", more=True, voice="nobody")
    ws.send("c", "not ", more=True)
    ws.send("c", "left.")
    assert why in ws.receive()["error"]
    assert [ws.receive().get("error_code") for _ in range(2)] == ["closed"] * 2
    assert audio_of(ws.say([SENTENCE])) == cluster.pcm(SENTENCE)


def test_an_empty_context_is_done_at_once(ws):
    ws.send("c", " ")
    assert ws.receive()["done"] is True


def test_the_limits_of_a_connection(ws):
    for number in range(MAX_CONTEXTS + 1):
        ws.send(str(number), "The", more=True)
    reply = ws.receive()
    assert (reply["context_id"], reply["error_code"]) == (str(MAX_CONTEXTS), "too_many_contexts")
    with pytest.raises(ConnectionClosed) as caught:
        ws.send("big", "a" * (1 << 20))
        ws.receive()
    assert caught.value.rcvd is None or caught.value.rcvd.code == 1009  # a reset can overtake it


def handshake(cluster, path="/tts/websocket", **headers):
    try:
        with websocket(cluster, path, headers):
            return 101, None
    except InvalidStatus as error:
        return error.response.status_code, json.loads(error.response.body)["error"]["code"]


def test_the_keys_are_those_of_http_and_never_reach_the_log(cluster):
    in_query = "/tts/websocket?cartesia_version=2025-04-16&api_key="
    assert (
        handshake(cluster)
        == handshake(cluster, in_query + "wr%C3%B6ng")
        == (401, "invalid_api_key")
    )
    assert handshake(cluster, "/health") == (401, "invalid_api_key")
    assert handshake(cluster, Authorization=f"Bearer {KEY}") == (101, None)
    assert handshake(cluster, in_query + "a-key%2Ffor%2Btests") == (101, None)
    assert handshake(cluster, "/v1/tts", **cluster.headers) == (404, "not_found")
    assert refusal(cluster.get("/tts/websocket")) == (426, "upgrade_required")
    assert "method=WS path=/tts/websocket status=401" in cluster.log
    assert not re.search("a-key|api_key=|ferry", cluster.log)


def test_a_context_counts_as_one_response_however_many_worker_requests_it_took(cluster, ws):
    before = cluster.metric("responses_total"), cluster.metric("audio_seconds_total")
    seconds = len(audio_of(ws.say([SENTENCE] * 3, flush=True))) / 48_000
    assert cluster.metric("responses_total") == before[0] + 1
    assert cluster.metric("audio_seconds_total") == pytest.approx(before[1] + seconds)


def test_wyoming_describes_presets_and_cloned_voices(cluster):
    with wyoming(cluster) as client:
        client.send("transcribe")
        client.send("describe")
        (program,) = client.receive().data["tts"]
    assert program["supports_synthesize_streaming"]
    listed = [(v["id"], v["languages"], True) for v in cluster.get("/v1/voices").json()["voices"]]
    assert [(v["name"], v["languages"], v["installed"]) for v in program["voices"]] == listed
    assert ("mine", ["en"], True) in listed
    assert re.search("warning: Wyoming at .* has no authentication", cluster.log)


def test_a_wyoming_port_on_loopback_opens_no_socket_for_zeroconf(cluster):
    processes = psutil.Process(cluster.process.pid), *cluster.descendants()
    assert [each for process in processes for each in process.net_connections("udp")] == []


def test_wyoming_gives_the_audio_of_http_in_one_shot_and_however_a_stream_is_cut(cluster):
    voice, whole = {"name": "mine"}, cluster.pcm(TEXT, voice="mine")
    with wyoming(cluster) as client:
        client.send("synthesize", text=TEXT, voice=voice)
        events = client.until("audio-stop")
        assert (payloads(events), events[0].data["rate"]) == (whole, 24_000)
        for seed in range(2):
            client.send("synthesize-start", voice=voice)
            for piece in pieces(TEXT, random.Random(seed)):
                client.send("synthesize-chunk", text=piece)
            events = client.until("audio-chunk")
            client.send("synthesize", text=TEXT, voice=voice)
            client.send("synthesize-stop")
            events += client.until("synthesize-stopped")
            assert payloads(events) == whole
            kinds = [kind for kind, _ in groupby(event.type for event in events)]
            assert kinds == ["audio-start", "audio-chunk", "audio-stop", "synthesize-stopped"]


@pytest.mark.parametrize(
    ("sent", "named"),
    [
        ({"type": "synthesize", "data": {"text": "Hi.", "voice": {"name": "x"}}}, "unknown voice"),
        ({"type": "synthesize", "data": {"text": "Hi.", "voice": "x"}}, "voice must be an object"),
        ({"type": "synthesize", "data": {"text": "a" * 100_001}}, "the limit is 100,000"),
        ({"type": "synthesize"}, "text is missing"),
        ({"type": "synthesize-chunk", "data": {"text": "Hi."}}, "no synthesize-start"),
        ({"type": "synthesize", "data_length": 1 << 30}, "larger than the limit"),
        ({"type": "audio-chunk", "payload_length": 1 << 30}, "larger than the limit"),
        ({"type": "describe", "padding": "a" * (1 << 20)}, "within 1 MiB"),
        *[(sent, "a line of JSON") for sent in ({}, [], {"type": "ping", "data": 1}, "GET /")],
    ],
    ids=range(12),
)
def test_a_bad_wyoming_event_gets_an_error_and_then_the_end(cluster, sent, named):
    with wyoming(cluster) as client:
        client.file.write((sent if isinstance(sent, str) else json.dumps(sent)).encode() + b"\n")
        client.file.flush()
        event = client.receive()
        assert (event.type, client.receive()) == ("error", None)
        assert named in event.data["text"]


def test_a_taken_wyoming_port_is_a_bad_configuration(pocket_folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = mynah("serve", "--model", pocket_folder, "--port", 0, "--wyoming-port", port)
    assert "already in use; choose another with --wyoming-port" in one_error(result, 78)


def test_a_context_outlives_its_worker_byte_for_byte_and_word_for_word(cluster, ws):
    text, fields = BOOK[:192], {"voice": "mine", "add_timestamps": True, "speed": 0.9}
    expected, resumes = ws.say([text], **fields), cluster.metric("resumes_total")
    worker = psutil.Process(cluster.health()["workers"][0]["pid"])
    ws.send("c", text[:60], more=True, **fields)
    replies = ws.until("timestamps")
    worker.suspend()  # so that it dies with one of our requests, however fast it is
    ws.send("c", text[60:])
    eventually(lambda: cluster.active() == [1])
    worker.kill()
    replies += ws.until("done")
    assert (audio_of(replies), words_of(replies)) == (audio_of(expected), words_of(expected))
    assert cluster.metric("resumes_total") == resumes + 1


def test_wyomings_port_outlives_a_front_door_process(cluster):
    (child,) = [each for each in cluster.role("frontdoor") if not each.children()]
    child.kill()
    eventually(lambda: not psutil.pid_exists(child.pid))
    with wyoming(cluster) as client:
        client.send("ping", text="there?")
        assert client.receive().data == {"text": "there?"}
