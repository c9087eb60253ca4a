"""Clients that do not read hold streams open: their credit runs out, and they keep a slot."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil

from tests.support.cluster import BOOK, eventually, serve


def test_streams_spread_over_the_workers_which_share_their_weights(pocket_folder, two_cpus):
    with serve("--model", pocket_folder, "--workers", 2) as cluster, ExitStack() as clients:
        for count in range(1, 5):
            clients.enter_context(cluster.connect(input=BOOK, stream=True))
            eventually(lambda count=count: sum(cluster.active()) == count)
        assert cluster.active() == [2, 2]
        assert len({cluster.pcm("Hello.") for _ in range(4)}) == 1, "slow readers hold up nobody"

        for worker in cluster.health()["workers"]:
            maps = psutil.Process(worker["pid"]).memory_maps()
            weights = [each for each in maps if each.path.endswith((".packed", ".weights"))]
            assert len(weights) == 4  # with the encoder that cloning uses
            assert all(each.rss > 0 and each.anonymous == 0 for each in weights)


def test_a_reader_that_stops_stops_its_stream_and_can_go_on(cluster):
    worker = psutil.Process(cluster.health()["workers"][0]["pid"])
    fields = {"input": BOOK, "max_steps": 400, "stream": True}
    response = cluster.post(lazily=True, **fields)
    eventually(lambda: worker.cpu_percent(0.5) < 5)
    assert cluster.active() == [1]
    assert len(response.content) == 400 * 1920 * 2
    assert cluster.pcm(BOOK, max_steps=400) == response.content


def test_the_kernel_queues_little_for_a_client_that_reads_nothing(cluster):
    """With megabytes queued, a steady reader would seem stalled for a minute at a time."""
    worker = psutil.Process(cluster.health()["workers"][0]["pid"])
    with cluster.connect(input=BOOK, stream=True) as client:
        eventually(lambda: cluster.active() == [1] and worker.cpu_percent(0.5) < 5)
        peer = f":{client.sock.getsockname()[1]:04X}"
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        (queued,) = [int(row[4].partition(":")[0], 16) for row in rows if row[2].endswith(peer)]
    assert 0 < queued < 500_000


def test_the_queue_is_bounded_and_a_waiting_client_may_leave_or_be_served(pocket_folder):
    limits = "--max-streams", 1, "--max-queue", 1, "--queue-timeout", 100
    with serve("--model", pocket_folder, *limits) as cluster, ThreadPoolExecutor() as pool:
        with cluster.connect(input=BOOK, stream=True):
            eventually(lambda: sum(cluster.active()) == 1)
            with cluster.connect(input="Leaving."):
                eventually(lambda: cluster.health()["queued"] == 1)
                refused = cluster.post(input="Too many.", stream=True)
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
            assert "queue is full" in refused.json()["error"]["message"]
            eventually(lambda: cluster.health()["queued"] == 0)
            patient = pool.submit(cluster.pcm, "Patient.")
            eventually(lambda: cluster.health()["queued"] == 1)
        assert patient.result() == cluster.pcm("Patient.")


def test_the_queues_deadline_and_back_to_back_requests_at_capacity(pocket_folder):
    with serve("--model", pocket_folder, "--max-streams", 1, "--queue-timeout", 0) as cluster:
        for _ in range(20):  # a slot is free before its last byte leaves
            cluster.pcm("Hi.", stream=True)
        with cluster.connect(input=BOOK, stream=True):
            eventually(lambda: sum(cluster.active()) == 1)
            refused = cluster.post(input="Late.")
        assert (refused.status_code, refused.json()["error"]["code"]) == (503, "busy")
