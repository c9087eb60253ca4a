"""A client that sends too much, or reads nothing, hurts only itself."""

import os
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from mynah_cluster.voices.records import RECORD
from mynah_cluster.voices.store import VoiceStore
from tests.support import raw_clients as raw
from tests.support.bad_load import MARKS
from tests.support.cluster import BOOK, eventually, refusal, serve
from tests.support.dictating import audio_of, websocket, wyoming

MAX_CONNECTIONS = 12


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def cluster(pocket_folder, data_dir):
    flags = "--workers", 1, "--slots", 4, "--wyoming-port", 0, "--data-dir", data_dir
    limits = "--max-connections", MAX_CONNECTIONS, "--max-reply-seconds", 10
    with serve("--model", pocket_folder, *flags, *limits) as cluster:
        yield cluster


@pytest.mark.parametrize("name", ["voice", "speaker", "model", "language"])
def test_a_long_field_is_refused_by_its_length(cluster, name):
    error = cluster.post(input="Hi.", **{name: MARKS}).json()["error"]
    assert error["param"] == name
    assert error["message"].startswith(f"{name} has 40,000 characters, and the limit is 1")


def test_so_is_one_in_the_other_protocols(cluster):
    with websocket(cluster) as ws:
        for fields in (
            {"voice": {"id": MARKS}},
            {"model_id": MARKS},
            {"voice": {"id": 0, "x": MARKS}},
        ):
            ws.send("c", "Hi.", **fields)
            assert "characters, and the limit is" in ws.receive()["message"]
    with wyoming(cluster) as client:
        client.send("synthesize", text="Hi.", voice={"name": MARKS})
        assert client.receive().data["text"].startswith("name has 40,000 characters")


@pytest.mark.parametrize("name", raw.HUGE_HEADERS)
def test_huge_headers_get_a_431(cluster, name):
    with raw.connect(cluster) as connection:
        status, body = raw.answer(connection, raw.HUGE_HEADERS[name])
    assert (status, body["error"]["code"]) == (431, "headers_too_large")


def test_large_headers_within_the_limit_are_served_again_and_again(cluster):
    request = raw.HEALTH[:-2] + b"Cookie: " + b"a" * 60_000 + b"\r\n\r\n"
    with raw.connect(cluster) as connection:
        assert [raw.answer(connection, request)[0] for _ in range(3)] == [200] * 3
        assert raw.answer(connection, b"nonsense\r\n")[1]["error"]["code"] == "invalid_http"


@pytest.mark.parametrize("padding", [0, 9000])
def test_an_offer_of_h2c_is_declined_and_the_body_is_read(cluster, padding):
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHost:"
    request = raw.post(input="Hi.", padding="a" * padding, voice="bob").replace(b"Host:", offer)
    with raw.connect(cluster) as connection:
        assert raw.answer(connection, request)[1]["error"]["code"] == "voice_not_found"
        assert raw.answer(connection, raw.HEALTH)[0] == 200


def test_a_client_that_sends_its_whole_body_first_still_gets_the_refusal(cluster):
    with pytest.raises(urllib.error.HTTPError, match="413"):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(f"{cluster.url}/v1/tts", bytes(20 << 20))


def test_pipelined_requests_are_all_answered_in_order(cluster):
    requests = [b"GET /v1 HTTP/1.1\r\nX-Request-Id: %d\r\n\r\n" % n for n in range(300)]
    with raw.connect(cluster) as connection:
        connection.sendall(b"".join(requests) + b"GET /v1 HTTP/1.0\r\n\r\n")
        _, *answers, _ = raw.read_to_end(connection).split(b"x-request-id: ")
    assert [int(each.split()[0]) for each in answers] == list(range(300))


def test_pipelined_requests_are_not_read_ahead_and_a_hang_up_cancels(cluster):
    with raw.connect(cluster) as connection:
        connection.sendall(raw.post(input=BOOK, stream=True))
        eventually(lambda: cluster.active() == [1])
        connection.settimeout(0.5)
        with pytest.raises(TimeoutError):  # far more than the kernel's buffers take
            for _ in range(500):
                connection.sendall(raw.HEALTH * 2000)
    eventually(lambda: cluster.active() == [0])


@pytest.mark.parametrize("name", raw.FRAME_FLOODS)
def test_a_flood_of_empty_frames_closes_the_websocket(cluster, name):
    with raw.upgraded(cluster) as connection:
        with suppress(ConnectionError):
            connection.sendall(raw.FRAME_FLOODS[name])
        assert raw.POLICY_VIOLATION in raw.read_to_end(connection)


def test_a_message_in_fragments_with_pings_between_is_spoken(cluster):
    def fragments():
        for character in '{"transcript": "Hi there."}':
            ws.connection.ping()
            yield character

    with websocket(cluster) as ws:
        ws.connection.send(fragments())
        assert audio_of(ws.until("done")) == cluster.pcm("Hi there.")


def test_a_websocket_that_opens_every_context_and_reads_nothing_leaves_a_slot(cluster):
    expected = cluster.pcm("Hi there.")
    with websocket(cluster, max_queue=1) as ws:
        for number in range(64):
            ws.send(str(number), BOOK[:5000])
        eventually(lambda: cluster.health()["queued"] > 50)
        assert cluster.pcm("Hi there.") == expected
    eventually(lambda: cluster.active() == [0])


def test_idle_connections_make_way(cluster):
    with ExitStack() as stack:
        idle = [stack.enter_context(raw.connect(cluster)) for _ in range(MAX_CONNECTIONS + 3)]
        assert cluster.get("/health").ok
        assert raw.read_to_end(idle[0]) == b""
        assert raw.answer(idle[-1], raw.HEALTH)[0] == 200


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
def test_an_address_that_has_every_connection_is_refused_and_another_is_not(cluster):
    with ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS):
            stack.enter_context(raw.upgraded(cluster, source="127.0.0.2"))
        with raw.connect(cluster, source="127.0.0.2") as connection:
            status, body = raw.answer(connection, b"")
        assert (status, body["error"]["message"]) == (503, "the limit of 12 connections is reached")
        assert cluster.get("/health").ok


def test_a_whole_reply_has_a_limit_and_a_stream_has_none(cluster):
    eventually(lambda: cluster.active() == [0])
    before = cluster.health()["ended"]
    assert refusal(cluster.post(input="a[pause:10]" * 60, speed=0.25)) == (400, "reply_too_long")
    assert cluster.health()["ended"] == before  # it reached no worker
    text = "A.[pause:0.1]" * 16  # short, so that only its audio shows its length
    assert len(cluster.pcm(text, stream=True)) > 10 * 48_000
    assert refusal(cluster.post(input=text)) == (400, "reply_too_long")


@pytest.mark.parametrize("route", ["speech", "description"])
def test_a_voice_store_that_hangs_does_not_stop_the_event_loop(cluster, data_dir, route):
    (folder := VoiceStore(data_dir)._folder("stuck")).mkdir(parents=True, exist_ok=True)
    os.mkfifo(record := folder / RECORD)
    with ThreadPoolExecutor() as pool:
        if route == "speech":
            stuck = pool.submit(cluster.post, input="Hi.", voice="stuck")
        else:
            stuck = pool.submit(cluster.get, "/v1/voices/stuck")
        with record.open("w"):  # this returns once the server has begun to read
            record.unlink()
            assert cluster.pcm("Hi.")
        assert refusal(stuck.result()) == (500, "voice_unreadable")
