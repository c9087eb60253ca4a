"""Measure stalls and refusals at ten times a host's capacity, and beside a book or cloning.

python -m benchmarks.overload MODEL MAX_STREAMS [SECONDS]
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from benchmarks.listening import listen
from mynah_cluster.qualify.bank import TEXTS
from mynah_cluster.qualify.tally import percentile
from mynah_cluster.qualify.timeline import ResponseTiming
from tests.support import sounds
from tests.support.cluster import BOOK, Cluster, serve


def offer(label: str, cluster: Cluster, clients: int, seconds: float) -> None:
    numbers, deadline, results = count(), time.monotonic() + seconds, []

    def client(_: int) -> None:
        while time.monotonic() < deadline:
            number = next(numbers)
            results.append(result := listen(cluster, TEXTS[number % len(TEXTS)], number))
            if not isinstance(result, ResponseTiming):
                time.sleep(1)  # as Retry-After asks

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    served = [each for each in results if isinstance(each, ResponseTiming)]
    refusals = [each for each in results if not isinstance(each, ResponseTiming)]
    print(
        f"{label}: {len(served)} served, {sum(each.stalls_at_250 for each in served)} stalled at "
        f"250 ms, RTF p95 {percentile((each.rtf for each in served), 95):.2f}; "
        f"{len(refusals)} refused, the slowest after {max(refusals, default=0):.2f} s"
    )


def main(model: str, streams: int, seconds: float) -> None:
    with (
        tempfile.TemporaryDirectory() as data,
        serve("--model", model, "--max-streams", streams, "--data-dir", data) as cluster,
    ):
        offer("ten times the capacity", cluster, 10 * streams, seconds)
        with cluster.connect(input=(BOOK * 2)[:100_000]):
            offer("at capacity, one of them a book", cluster, streams - 1, seconds)
        if "clip" in cluster.get("/v1/models").json()["data"][0]["clones_from"]:
            with ThreadPoolExecutor() as pool:
                label = "at capacity, one of them cloning"
                load = pool.submit(offer, label, cluster, streams - 1, seconds)
                clip, times = sounds.save(sounds.speech_like(10)), []
                while not load.done():
                    (response := cluster.upload(clip)).raise_for_status()
                    times.append(response.elapsed.total_seconds())
            print(f"  {len(times)} clones of 10 s, the slowest in {max(times):.1f} s")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float([*sys.argv, "60"][3]))
