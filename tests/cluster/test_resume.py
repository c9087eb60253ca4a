"""One of each fault, with real processes. tests/faults has them by the dozen."""

import json
import signal

import psutil
import pytest
import requests

from tests.support import faults, sounds
from tests.support.cluster import BOOK, eventually, refusal, running, serve

# Longer than a stream's credit and the sockets' buffers.
LONG = {"input": BOOK[:600], "voice": "mine", "speed": 0.9, "response_format": "wav"}


@pytest.fixture(scope="module")
def shared_cluster(pocket_folder, two_cpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    flags = "--model", pocket_folder, "--workers", 2, "--data-dir", folder, "--heartbeat-timeout", 3
    with serve(*flags, env=faults.planted(folder), tracebacks=True) as cluster:
        cluster.upload(sounds.save(sounds.speech_like()), name="mine")
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    eventually(lambda: shared_cluster.active() == [0, 0])
    return shared_cluster


def workers(cluster):
    return [psutil.Process(worker["pid"]) for worker in cluster.health()["workers"]]


def held_midway(cluster, **fields):
    """Start a stream that cannot finish before it is read, and return it with its worker."""
    response = cluster.post(lazily=True, stream=True, **fields)
    (worker,) = [each for each in cluster.health()["workers"] if each["active"]]
    return response, psutil.Process(worker["pid"])


@pytest.fixture(scope="module")
def expected(shared_cluster):
    return shared_cluster.post(stream=True, **LONG).content


@pytest.mark.parametrize("fault", ["kill", "freeze", "router kill", "router freeze"])
def test_a_stream_outlives_the_fault_byte_for_byte(cluster, expected, fault):
    response, victim = held_midway(cluster, **LONG)
    if "router" in fault:
        (victim,) = cluster.role("router")
    victim.send_signal(signal.SIGKILL if "kill" in fault else signal.SIGSTOP)
    is_the_same = response.content == expected
    assert is_the_same
    eventually(lambda: not running([victim]) and cluster.active() == [0, 0])
    request_id = response.headers["X-Request-Id"]
    (line,) = eventually(lambda: [each for each in cluster.log.splitlines() if request_id in each])
    assert "resumes=1" in line
    assert f"(pid {victim.pid}) {'died' if 'kill' in fault else 'has been frozen'}" in cluster.log


def test_sighup_replaces_every_worker_with_no_failed_request(cluster):
    old = workers(cluster)
    with faults.checked_load(cluster, faults.varied_requests(["mine", "alba"])) as checked:
        resumes = cluster.metric("resumes_total")
        cluster.process.send_signal(signal.SIGHUP)
        eventually(lambda: len(cluster.active()) in (2, 3) and not running(old), seconds=120)
    assert checked
    assert cluster.metric("resumes_total") == resumes
    eventually(lambda: len(workers(cluster)) == 2)


@pytest.mark.parametrize("sse", [False, True])
def test_a_replay_that_differs_aborts_the_response(pocket_folder, tmp_path, sse):
    env = faults.planted(tmp_path)
    with serve("--model", pocket_folder, "--workers", 1, env=env) as cluster:
        fields = {
            "input": "Wobble on and on and on. " * 200,
            "stream_format": "sse" if sse else None,
        }
        response, worker = held_midway(cluster, **fields)
        worker.kill()
        body = bytearray()
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            for piece in response.iter_content(None):
                body += piece
        eventually(lambda: cluster.metric("aborts_total") == 1 and cluster.active() == [0])
        assert "did not repeat its audio" in cluster.log
    if sse:
        assert json.loads(body.split(b"data: ")[-1])["type"] == "speech.audio.error"


@pytest.mark.parametrize("word", ["Crash", "Die", "Hang", "Raise"])
def test_a_segment_that_kills_workers_fails_alone(pocket_folder, tmp_path, word):
    env = faults.planted(tmp_path, step_seconds=0.005)
    with serve(
        "--model", pocket_folder, "--workers", 1, "--heartbeat-timeout", 3, env=env, tracebacks=True
    ) as cluster:
        neighbours = [{"input": BOOK[:200], "seed": seed} for seed in range(3)]
        with faults.checked_load(cluster, neighbours, streams=3):
            poisoned = cluster.post(input=f"Hello there to all of you at home. {word} now.")
        assert refusal(poisoned) == (500, "failed")
        assert ("planted" if word == "Raise" else "keeps killing workers") in poisoned.text
        assert cluster.metric("failures_total") == 1
        # Two deaths and a trial, after two more where the segment before it is suspected first.
        assert cluster.metric("restarts_total") == {"Raise": 0, "Die": 5}.get(word, 3)
