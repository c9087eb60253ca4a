"""Time listeners at a host's capacity, and /health, while every kind of bad input arrives.

python -m benchmarks.bad_input MODEL MAX_STREAMS [SECONDS]
"""

import multiprocessing
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import count, cycle
from multiprocessing.sharedctypes import Synchronized

from mynah_cluster.qualify.bank import TEXTS
from mynah_cluster.qualify.tally import percentile
from mynah_cluster.qualify.timeline import ResponseTiming, response_timing
from tests.support.bad_load import bad_inputs
from tests.support.cluster import Cluster, megabytes, serve

_BYTES_PER_SECOND = 48_000
_SENDERS = 4


def send_bad_input(cluster: Cluster, sent: Synchronized) -> None:
    inputs = bad_inputs()
    random.Random(0).shuffle(inputs)
    print(f"{len(inputs)} bad inputs", flush=True)

    def loop(first: int) -> None:
        for send in cycle(inputs[first::_SENDERS]):
            send(cluster)
            sent.value += 1

    pool = ThreadPoolExecutor(_SENDERS)
    next(as_completed([pool.submit(loop, first) for first in range(_SENDERS)])).result()


def measure(label: str, cluster: Cluster, streams: int, seconds: float, heard: dict) -> None:
    """`heard` collects the hashes of each text's audio."""
    numbers, deadline = count(), time.monotonic() + seconds
    timings: list[ResponseTiming] = []
    refusals, health, memory, family = [], [], [], cluster.descendants()

    def listen() -> None:
        while (sent := time.monotonic()) < deadline:
            text = TEXTS[next(numbers) % len(TEXTS)]
            with cluster.post(input=text, stream=True, lazily=True) as response:
                if response.status_code == 503:
                    refusals.append(text)
                    continue
                response.raise_for_status()
                chunks = [(time.monotonic(), chunk) for chunk in response.iter_content(None)]
            arrivals = [(when, len(chunk) / _BYTES_PER_SECOND) for when, chunk in chunks]
            timings.append(response_timing(sent, arrivals, time.monotonic()))
            heard.setdefault(text, set()).add(hash(b"".join(chunk for _, chunk in chunks)))

    with ThreadPoolExecutor(streams) as pool:
        listeners = [pool.submit(listen) for _ in range(streams)]
        while time.monotonic() < deadline:
            health.append(cluster.get("/health").elapsed.total_seconds())
            memory.append(sum(megabytes(family)))
            time.sleep(0.2)
        for each in listeners:
            each.result()
    quarter = len(memory) // 4
    print(
        f"{label}: {len(timings)} served, {len(refusals)} refused, "
        f"{sum(each.stalls_at_250 for each in timings)} stalled at 250 ms, "
        f"{sum(len(hashes) > 1 for hashes in heard.values())} texts with differing bytes; "
        f"RTF p95 {percentile((each.rtf for each in timings), 95):.2f}, first audio p95 "
        f"{percentile((each.first_audio for each in timings), 95):.2f} s; "
        f"/health in {max(health):.2f} s at most; peak MB by quarter:",
        *(round(max(memory[n * quarter : (n + 1) * quarter])) for n in range(4)),
    )


def main(model: str, streams: int, seconds: float) -> None:
    flags, heard = ("--max-streams", streams, "--wyoming-port", 0, "--park-after", 5, "--quiet"), {}
    with (
        tempfile.TemporaryDirectory() as data,
        serve("--model", model, "--data-dir", data, *flags) as cluster,
    ):
        measure("alone", cluster, streams, seconds / 4, heard)
        # In a process of its own, so that it does not delay the listeners' clocks.
        fork = multiprocessing.get_context("fork")
        sender = fork.Process(target=send_bad_input, args=(cluster, sent := fork.Value("i")))
        sender.start()
        try:
            measure("beside bad input", cluster, streams, seconds, heard)
        finally:
            sender.kill()
        print(f"{sent.value} were sent; {cluster.metric('restarts_total'):g} restarts")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float([*sys.argv, "120"][3]))
