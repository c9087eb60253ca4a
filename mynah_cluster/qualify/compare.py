"""Compare a model's speed, memory and output with its performance options on and off."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.host import gpus
from mynah_cluster.qualify import bench

_SAMPLE_SECONDS = 0.002


@dataclass(frozen=True)
class Side:
    """The measurements of a model with its options either on or off."""

    rates: list[float]  # audio seconds per second, round by round
    peak_mb: float  # resident, from the start of the process, its mapped weights included
    peak_gpu_mb: float | None
    identical: int  # how many outputs are byte-identical to those with the options off
    outputs: int


def compare(
    off: PreparedModel,
    on: PreparedModel,
    rows: int,
    cpus: Sequence[int],
    seconds: float,
    rounds: int,
    outputs: int,
) -> dict[str, Side]:
    candidates = [bench.ours(off, rows, "off"), bench.ours(on, rows, "on")]
    gpu = gpus.own() if on.card.device == "cuda" else None
    checked = [_digests_and_peaks(each, cpus[0], gpu, outputs) for each in candidates]
    results: dict[str, bench.Result] = {}
    # A GPU may not hold both at once.
    for group in [[each] for each in candidates] if gpu else [candidates]:
        results |= bench.run_rounds(group, cpus, seconds, rounds, with_costs=False)
    expected = checked[0][0]
    return {
        each.name: Side(
            *(results[each.name].rates, host, device if gpu else None),
            identical=sum(a == b for a, b in zip(digests, expected, strict=True)),
            outputs=len(expected),
        )
        for each, (digests, host, device) in zip(candidates, checked, strict=True)
    }


def _digests_and_peaks(
    candidate: bench.Candidate, cpu: int, gpu: gpus.Gpu | None, outputs: int
) -> tuple[list[str], float, float]:
    """Run a fixed job alone. Return each output's hash, and peak host and GPU megabytes."""
    others = gpus.used_bytes(gpu) if gpu else 0
    with bench.pinned(candidate.command, cpu) as child:
        process = psutil.Process(child.pid)
        with (
            peak_of(lambda: process.memory_info().rss) as host,
            peak_of(lambda: gpus.used_bytes(gpu) - others if gpu else 0) as device,
        ):
            bench.initialize(candidate, [child])
            (answer,) = bench.ask(candidate.name, [child], f"digests {outputs}")
    return json.loads(answer), host[0] / 2**20, device[0] / 2**20


@contextmanager
def peak_of(measure: Callable[[], int]) -> Iterator[list[int]]:
    """Poll `measure` in a thread, and yield a one-item list that holds its highest value."""
    peak, finished = [0], threading.Event()

    def watch() -> None:
        with suppress(psutil.Error):  # the process has died, which the caller reports
            while not finished.wait(_SAMPLE_SECONDS):
                peak[0] = max(peak[0], measure())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        finished.set()
        watcher.join()
