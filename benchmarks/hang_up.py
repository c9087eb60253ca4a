"""Measure how long a slot stays taken after its client disconnects, beside other streams.

python -m benchmarks.hang_up MODEL [NEIGHBOURS]
"""

import random
import statistics
import sys
import threading
import time

from tests.support.cluster import BOOK, eventually, serve

TRIALS = 50


def main(model: str, neighbours: int) -> None:
    done, rng, delays = threading.Event(), random.Random(0), []
    with serve("--model", model, "--workers", 1) as cluster:

        def listen() -> None:
            with cluster.post(input=BOOK, stream=True, lazily=True) as response:
                for _ in response.iter_content(None):
                    if done.is_set():
                        return

        listeners = [threading.Thread(target=listen) for _ in range(neighbours)]
        for listener in listeners:
            listener.start()
        try:
            eventually(lambda: cluster.active() == [neighbours])
            for _ in range(TRIALS):
                with cluster.post(input=BOOK[:4000], stream=True, lazily=True):
                    time.sleep(rng.uniform(0, 0.3))
                start = time.monotonic()
                eventually(lambda: cluster.active() == [neighbours])
                delays.append(1000 * (time.monotonic() - start))
        finally:
            done.set()
            for listener in listeners:
                listener.join()
    print(f"median {statistics.median(delays):.0f} ms, longest {max(delays):.0f} ms of {TRIALS}")


if __name__ == "__main__":
    main(sys.argv[1], int([*sys.argv, "3"][2]))
