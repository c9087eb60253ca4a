"""Measure the WebSocket on one worker: first audio, cancelling, and the cost of a long context.

python -m benchmarks.incremental MODEL [MINUTES_OF_AUDIO]
"""

import http.client
import json
import random
import statistics
import sys
import time
from contextlib import closing
from itertools import count, pairwise
from typing import NamedTuple

from tests.support.cluster import BOOK, Cluster, eventually, serve
from tests.support.dictating import Socket, audio_of, websocket

TRIALS = 30
NEIGHBOURS = 3
SENTENCE = "The next train leaves from the second platform."
ROLES = ("frontdoor", "router", "worker")
_BYTES_PER_SECOND = 48_000


def first_audio(cluster: Cluster, ws: Socket) -> None:
    """Time each transport in turn, on open connections, from the sentence's last word."""
    *words, last = SENTENCE.split()

    def over_http() -> float:
        start = time.monotonic()
        client.request("POST", "/v1/tts", json.dumps({"input": SENTENCE, "stream": True}))
        (response := client.getresponse()).read(1)
        delay = time.monotonic() - start
        response.read()
        return delay

    def over_websocket(ending: str, **fields: object) -> float:
        for word in words:
            ws.send("c", f"{word} ", more=True, **fields)
        time.sleep(0.02)
        start = time.monotonic()
        ws.send("c", ending, more=True, max_buffer_delay_ms=0 if ending == last else None)
        ws.until("chunk")
        delay = time.monotonic() - start
        ws.say([])
        return delay

    ways = {
        "HTTP, the whole sentence": over_http,
        "WebSocket, its last word with a flush": lambda: over_websocket(last),
        "the same with timestamps": lambda: over_websocket(last, add_timestamps=True),
        "WebSocket, its last word with the next one": lambda: over_websocket(f"{last} Please "),
    }
    with closing(http.client.HTTPConnection(cluster.url.removeprefix("http://"))) as client:
        rounds = [[way() for way in ways.values()] for _ in range(TRIALS)]
    print("From the end of the first sentence to first audio")
    for name, delays in zip(ways, zip(*rounds, strict=True), strict=True):
        _report(name, delays)


def cancelling(cluster: Cluster, ws: Socket) -> None:
    """Time a cancel until its slot is free. Each figure includes polling /health every 10 ms."""
    print("From a cancel to its row being free")
    rng = random.Random(0)
    for neighbours in (0, NEIGHBOURS):
        delays = []
        for number in range(neighbours):
            ws.send(f"neighbour {number}", BOOK)
        for _ in range(TRIALS):
            ws.send("c", BOOK[:4000])
            ws.until("chunk", "c")
            until = time.monotonic() + rng.uniform(0, 0.1)
            while time.monotonic() < until:
                ws.receive()
            ended, start = cluster.health()["ended"]["cancelled"], time.monotonic()
            ws.cancel("c")
            ws.until("done", "c")
            eventually(lambda ended=ended: cluster.health()["ended"]["cancelled"] > ended)
            delays.append(time.monotonic() - start)
        _report(f"beside {neighbours} other contexts", delays)
        for number in range(neighbours):
            ws.cancel(f"neighbour {number}")
            ws.until("done", f"neighbour {number}")


class Sample(NamedTuple):
    """The cluster's resource use after some number of segments."""

    segments: int
    cpu: list[float]  # seconds so far, of each role
    memory: list[int]


def long_context(cluster: Cluster, ws: Socket, minutes: float) -> None:
    """Track CPU and memory over one long context.

    The text stays one sentence ahead, so nearly every segment is a separate worker request.
    """
    processes = [cluster.role(role) for role in ROLES]
    samples, seconds = [], 0.0
    ws.send("c", f"{SENTENCE} ", more=True, add_timestamps=True)
    for segments in count():
        if seconds >= len(samples) * minutes * 6:
            cpu = [sum(sum(p.cpu_times()[:2]) for p in role) for role in processes]
            memory = [sum(p.memory_info().rss for p in role) for role in processes]
            samples.append(Sample(segments, cpu, memory))
        if len(samples) > 10:
            break
        ws.send("c", f"{SENTENCE} ", more=True)
        seconds += len(audio_of(ws.until("timestamps"))) / _BYTES_PER_SECOND
    ws.say([])
    print(f"One context of {seconds / 60:.0f} minutes and {segments} segments, by tenths")
    for at, role in enumerate(ROLES):
        costs = ((b.cpu[at] - a.cpu[at]) / (b.segments - a.segments) for a, b in pairwise(samples))
        print(f"  {role}, ms of CPU a segment:", *(f"{1000 * cost:.1f}" for cost in costs))
        print(f"  {role}, MiB:", *(f"{each.memory[at] / 2**20:.1f}" for each in samples[1:]))


def _report(name: str, delays: list[float] | tuple[float, ...]) -> None:
    median, longest = 1000 * statistics.median(delays), 1000 * max(delays)
    print(f"  {name}: median {median:.0f} ms, longest {longest:.0f} ms of {len(delays)}")


def main(model: str, minutes: float) -> None:
    # With no bound on its queue, the client reads on while this script polls.
    with (
        serve("--model", model, "--workers", 1) as cluster,
        websocket(cluster, max_queue=None) as ws,
    ):
        first_audio(cluster, ws)
        cancelling(cluster, ws)
        long_context(cluster, ws, minutes)


if __name__ == "__main__":
    main(sys.argv[1], float([*sys.argv, "60"][2]))
