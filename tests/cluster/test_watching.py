"""Metrics and logs, and clients that are slow or silent."""

import json
import re
import socket
from contextlib import suppress
from pathlib import Path

import pytest
import requests
import yaml

from tests.support import faults, stand_in
from tests.support.cluster import BOOK, eventually, refusal, serve

ALERTS = Path(__file__).parents[2] / "deploy" / "alerts.yml"


def test_the_metrics_count_what_happened(tmp_path):
    endless = stand_in.configure(stand_in.write(tmp_path / "endless"), default_eos_threshold=99)
    flags = "--model", endless, "--workers", 1, "--max-streams", 1, "--queue-timeout", 0
    with serve(*flags, env=faults.planted(tmp_path, step_seconds=0.1)) as cluster:
        cluster.pcm("Hi.", stream=True, max_steps=25)  # each 80 ms takes over 100, so it stalls
        cluster.pcm("Hi.")
        eventually(lambda: cluster.metric("responses_total") == 2)
        assert cluster.metric("stalls_total") == 1
        with cluster.connect(input=BOOK, stream=True):
            eventually(lambda: cluster.metric("streams") == 1)
            assert refusal(cluster.post(input="Hi.")) == (503, "busy")
        eventually(lambda: cluster.metric("cancels_total") == 1)

        once = ["refusals_total", "length_cap_hits_total", "workers", "capacity"]
        assert [cluster.metric(name) for name in once] == [1] * 4
        assert cluster.metric("queue_wait_seconds_count") == 3
        assert cluster.metric("first_audio_seconds_sum") > 0.1
        assert (
            cluster.metric("stream_rtf_bucket", le="1.0") == 0 < cluster.metric("stream_rtf_count")
        )
        steps = cluster.metric("batch_width_sum", model="pocket/endless")
        assert cluster.metric("step_seconds_sum") > 0.1 * steps > 5
        assert cluster.metric("audio_seconds_total") > 4
        assert cluster.metric("worker_memory_bytes") > 20e6

        rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
        for name in {name for rule in rules for name in re.findall(r"mynah_(\w+)", rule["expr"])}:
            assert cluster.metric(name) >= 0


def test_each_request_has_one_json_line_with_the_id_that_it_returned(pocket_folder):
    with serve("--model", pocket_folder, "--workers", 1, "--log-format", "json") as cluster:

        def logged(response):
            wanted = response.headers["X-Request-Id"]
            (line,) = eventually(lambda: [x for x in cluster.log.splitlines() if wanted in x])
            return json.loads(line)

        line = logged(cluster.post(input="A secret.", max_steps=5))
        expected = {"status": 200, "outcome": "complete", "voice": "alba", "audio": 0.4}
        assert expected.items() <= line.items()
        assert logged(cluster.post(input="A secret.", voice="x"))["code"] == "voice_not_found"
        assert "secret" not in cluster.log

        cluster.headers = {"X-Request-Id": "from-the-proxy"}
        assert logged(cluster.post(input="Hi."))["request_id"] == "from-the-proxy"
        cluster.headers = {"X-Request-Id": 'x" level="error'}
        assert logged(cluster.post(input="Hi."))["request_id"].isalnum()


def test_a_client_that_stops_reading_holds_no_row_and_loses_nothing(pocket_folder):
    with serve("--model", pocket_folder, "--max-streams", 1, "--park-after", 0.2) as cluster:
        fields = {"input": BOOK[:600], "stream": True}
        paused = cluster.post(lazily=True, **fields)
        eventually(lambda: cluster.metric("parks_total") and sum(cluster.active()) == 0)
        expected = cluster.post(**fields).content
        is_the_same = paused.content == expected
        assert is_the_same
        assert cluster.metric("resumes_total") == 0


@pytest.fixture(scope="module")
def short_timeout(pocket_folder):
    with serve("--model", pocket_folder, "--workers", 1, "--client-timeout", 1) as cluster:
        yield cluster


@pytest.mark.parametrize(
    "sent",
    [
        [],
        [b"POST /v1/tts HTTP/1.1\r\nHost: a"],
        [b"GET /v1 HTTP/1.1\r\nHost: a\r\n\r\n", b"GET /"],
        [b"POST /v1/tts HTTP/1.1\r\nHost: a\r\nContent-Length: 9000000\r\n\r\n", b"more"],
        [b"POST /v1/tts HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{"],
    ],
    ids=["nothing", "half a request", "half a second request", "after a refusal", "half a body"],
)
def test_a_silent_connection_is_closed(short_timeout, sent):
    port = int(short_timeout.url.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
        for number, data in enumerate(sent):
            assert not number or client.recv(4096)
            client.sendall(data)
        with suppress(ConnectionResetError):
            while client.recv(4096):
                pass
    assert short_timeout.get("/health").ok


def test_a_client_that_never_reads_is_dropped_and_can_tell(short_timeout):
    response = short_timeout.post(input=BOOK, stream=True, lazily=True)
    eventually(lambda: response.headers["X-Request-Id"] in short_timeout.log)
    eventually(lambda: short_timeout.active() == [0])
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        response.content  # noqa: B018
