"""What performance options cost and gain: a model with them, beside the same model without."""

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
    rates: list[float]  # audio seconds a second, round by round
    peak_mb: float  # resident, from the start of the process, its mapped weights included
    peak_gpu_mb: float | None
    identical: int  # outputs, byte for byte, to those with the options off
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
    contenders = [bench.ours(off, rows, "off"), bench.ours(on, rows, "on")]
    gpu = gpus.own() if on.card.device == "cuda" else None
    examined = [_examine(each, cpus[0], gpu, outputs) for each in contenders]
    results: dict[str, bench.Result] = {}
    # A GPU may not hold both at once.
    for racers in [[each] for each in contenders] if gpu else [contenders]:
        results |= bench.run_rounds(racers, cpus, seconds, rounds, with_costs=False)
    expected = examined[0][0]
    return {
        each.name: Side(
            *(results[each.name].rates, host, device if gpu else None),
            identical=sum(a == b for a, b in zip(digests, expected, strict=True)),
            outputs=len(expected),
        )
        for each, (digests, host, device) in zip(contenders, examined, strict=True)
    }


def _examine(
    contender: bench.Candidate, cpu: int, gpu: gpus.Gpu | None, outputs: int
) -> tuple[list[str], float, float]:
    """Alone, on a fixed piece of work: a digest of each output, and the two peaks in megabytes."""
    others = gpus.used_bytes(gpu) if gpu else 0
    with bench.pinned(contender.command, cpu) as child:
        process = psutil.Process(child.pid)
        with (
            peak_of(lambda: process.memory_info().rss) as host,
            peak_of(lambda: gpus.used_bytes(gpu) - others if gpu else 0) as device,
        ):
            bench.initialize(contender, [child])
            (answer,) = bench.ask(contender.name, [child], f"digests {outputs}")
    return json.loads(answer), host[0] / 2**20, device[0] / 2**20


@contextmanager
def peak_of(measure: Callable[[], int]) -> Iterator[list[int]]:
    """A list of one number: the highest so far."""
    peak, is_over = [0], threading.Event()

    def watch() -> None:
        with suppress(psutil.Error):  # the process has died, which its caller will hear of
            while not is_over.wait(_SAMPLE_SECONDS):
                peak[0] = max(peak[0], measure())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        is_over.set()
        watcher.join()
