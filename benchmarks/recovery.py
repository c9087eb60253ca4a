"""Measure how long a fault interrupts a stream, and how long until every worker serves again.

python -m benchmarks.recovery MODEL [TRIALS]
"""

import random
import signal
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.listening import listen
from mynah_cluster.qualify.bank import TEXTS
from tests.support.cluster import Cluster, eventually, running, serve

TEXT = " ".join(TEXTS[:5])
FAULTS = {
    "a worker is killed": ("worker", signal.SIGKILL),
    "a worker freezes": ("worker", signal.SIGSTOP),
    "the router is killed": ("router", signal.SIGKILL),
}
_STEADY_SECONDS = 6  # so that each restart is a first one, with no back-off


def trial(cluster: Cluster, role: str, number: int, delay: float) -> tuple[float, float]:
    workers = len(cluster.active())
    with ThreadPoolExecutor() as pool:
        timing = pool.submit(listen, cluster, TEXT)
        time.sleep(delay)
        (busy,) = [each["pid"] for each in cluster.health()["workers"] if each["active"]]
        victim = psutil.Process(busy) if role == "worker" else cluster.role(role)[0]
        victim.send_signal(number)
        start = time.monotonic()

        def has_recovered() -> bool:
            time.sleep(0.05)
            pids = {each["pid"] for each in cluster.health()["workers"]} - {victim.pid}
            return len(pids) == workers and not running([victim])

        eventually(has_recovered)
        return time.monotonic() - start, timing.result().longest_gap


def main(model: str, trials: int) -> None:
    rng = random.Random(0)
    with serve("--model", model) as cluster:
        for label, (role, number) in FAULTS.items():
            results = []
            for _ in range(trials):
                time.sleep(_STEADY_SECONDS)
                results.append(trial(cluster, role, number, rng.uniform(0.3, 2)))
            times, gaps = zip(*results, strict=True)
            print(
                f"{label}: the audio's gap has a median of {statistics.median(gaps):.2f} s and is "
                f"at most {max(gaps):.2f} s; all serve again after {statistics.median(times):.1f} s"
            )


if __name__ == "__main__":
    main(sys.argv[1], int([*sys.argv, "5"][2]))
