"""What admitted listeners hear when ten times a host's capacity is offered, and beside a book.

python -m benchmarks.overload MODEL MAX_STREAMS [SECONDS]
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from benchmarks.listening import listen
from mynah_cluster.qualify.bank import TEXTS
from mynah_cluster.qualify.tally import percentile
from mynah_cluster.qualify.timeline import Heard
from tests.support.cluster import BOOK, Cluster, serve


def offer(label: str, cluster: Cluster, clients: int, seconds: float) -> None:
    numbers, deadline, results = count(), time.monotonic() + seconds, []

    def client(_: int) -> None:
        while time.monotonic() < deadline:
            number = next(numbers)
            results.append(result := listen(cluster, TEXTS[number % len(TEXTS)], number))
            if not isinstance(result, Heard):
                time.sleep(1)  # as Retry-After asks

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    heard = [each for each in results if isinstance(each, Heard)]
    refusals = [each for each in results if not isinstance(each, Heard)]
    print(
        f"{label}: {len(heard)} served, {sum(each.stalls_at_250 for each in heard)} stalled at "
        f"250 ms, RTF p95 {percentile((each.rtf for each in heard), 95):.2f}; "
        f"{len(refusals)} refused, the slowest after {max(refusals, default=0):.2f} s"
    )


def main(model: str, streams: int, seconds: float) -> None:
    with serve("--model", model, "--max-streams", streams) as cluster:
        offer("ten times the capacity", cluster, 10 * streams, seconds)
        with cluster.connect(input=(BOOK * 2)[:100_000]):
            offer("at capacity, one of them a book", cluster, streams - 1, seconds)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float([*sys.argv, "60"][3]))
