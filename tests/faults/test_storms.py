"""Faults by the dozen, under a load that checks every byte. The model is the small stand-in."""

import random
import signal
import time

import psutil
import pytest
import requests

from tests.support import faults, sounds
from tests.support.cluster import BOOK, eventually, running, serve


@pytest.fixture
def cluster(pocket_folder, tmp_path):
    with serve("--model", pocket_folder, "--workers", 2, "--data-dir", tmp_path) as cluster:
        cluster.upload(sounds.save(sounds.speech_like()), name="mine")
        yield cluster


def busy_worker(cluster):
    """Return the oldest worker if it is busy, so that no restart backs off for long."""
    workers = cluster.health()["workers"]
    if len(workers) == 2:
        oldest = min(workers, key=lambda each: psutil.Process(each["pid"]).create_time())
        return oldest["active"] and psutil.Process(oldest["pid"])
    return None


def busy_router(cluster):
    return busy_worker(cluster) and cluster.role("router")[0]


@pytest.mark.parametrize(
    ("times", "find", "number", "calm"),
    [
        (50, busy_worker, signal.SIGKILL, 2),
        (10, busy_worker, signal.SIGSTOP, 0),
        (10, busy_router, signal.SIGKILL, 5),
    ],
    ids=["50 kills", "10 freezes", "10 router restarts"],
)
def test_every_response_is_complete_and_identical(cluster, times, find, number, calm):
    rng = random.Random(0)
    with faults.checked_load(cluster, faults.varied_requests(["mine", "alba", "jean"])) as checked:
        for _ in range(times):
            time.sleep(calm + rng.random())
            victim = eventually(lambda: find(cluster))
            victim.send_signal(number)
            eventually(lambda victim=victim: not running([victim]))
            eventually(lambda pid=victim.pid: f"(pid {pid})" in cluster.log)
            time.sleep(0.5)  # for the router to notice too
    resumed = cluster.log.count(" resumes=")
    print(f"\n{len(checked)} responses were identical, and {resumed} of them were resumed")
    assert resumed >= times
    eventually(lambda: cluster.active() == [0, 0])
    assert cluster.metric("restarts_total") == times


def test_a_killed_front_door_breaks_every_body_and_frees_every_row(cluster):
    forms = [{}, {"response_format": "mp3"}, {"response_format": "wav"}, {"stream_format": "sse"}]
    responses = [cluster.post(input=BOOK, stream=True, lazily=True, **form) for form in forms]
    with cluster.connect(input=BOOK) as whole:
        eventually(lambda: sum(cluster.active()) == 5)
        cluster.role("frontdoor")[-1].kill()
        with pytest.raises(ConnectionError):
            whole.getresponse()
    for response in responses:
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            response.content  # noqa: B018
    eventually(lambda: cluster.active() == [0, 0])
