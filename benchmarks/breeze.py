"""Time Breeze's frames against this host's memory bandwidth, with and without the fused loop.

    python -m benchmarks.breeze MODEL [--threads N] [--rounds N] [--frames N]

Each round reads memory once, and then runs every case, so a ratio is of neighbouring moments.
"""

import argparse
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

from mynah_cluster.catalog import FRAME_SECONDS
from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import ModelOptions, Segment
from mynah_cluster.host import machine
from mynah_cluster.runtime import usage
from mynah_cluster.runtime.kernels.executable import Executable
from mynah_cluster.table import print_table

TEXT = "The next train to the airport leaves from the second platform in ten minutes."
GUIDED = {"instructions": "A calm, warm voice, speaking slowly.", "guidance_scale": 4}
CASES = {"1 row": (1, {}), "4 rows": (4, {}), "1 row, guided": (1, GUIDED)}


def bandwidth(words, threads):
    """Return the bytes a second at which NumPy reads an array far larger than the caches."""
    with ThreadPoolExecutor(threads) as pool:
        start = time.perf_counter()
        for _ in range(2):
            list(pool.map(np.max, np.array_split(words, threads)))
        return 2 * words.nbytes / (time.perf_counter() - start)


def prefilled(engine, count, options):
    rows = [engine.open(Segment(TEXT, 0, seed, **options)) for seed in range(count)]
    for row in rows:
        while not engine.prefill(row):
            pass
    engine.step(rows)  # to warm up
    return rows


def seconds_a_step(engine, rows, frames):
    start = time.perf_counter()
    for _ in range(frames):
        assert not any(output.finished for output in engine.step(rows)), "ask for fewer frames"
    return (time.perf_counter() - start) / frames


def launches(engine, rows):
    """Count one step's native calls. Each returns its results to the host."""
    with mock.patch.object(Executable, "run", autospec=True, side_effect=Executable.run) as run:
        engine.step(rows)
    return run.call_count


def bytes_a_frame(model):
    """The weights that one row reads for a frame: the depth decoder's once for each later code."""
    graphs, codec = (Path(model.settings[name]) for name in ("graphs", "codec"))
    heads = list(graphs.glob("depth-*.weights"))
    files = [graphs / "backbone.weights", graphs / "head.weights", codec / "decoder.weights"]
    return sum(f.stat().st_size for f in [*files, *heads, *[graphs / "depth.weights"] * len(heads)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model")
    parser.add_argument("--precision", choices=["int8", "mixed"], default="int8")
    for name, default in {"threads": 1, "rounds": 3, "frames": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()

    runs, words = {}, np.arange(1 << 28, dtype=np.int64)
    for loop, perf in {"stepwise": (), "fused": ("fused_depth",)}.items():
        model = registry.prepare(given.model, ModelOptions(given.precision, perf=frozenset(perf)))
        slots = sum(count for count, _ in CASES.values())
        engine = registry.load(model, slots=slots, threads=given.threads)
        runs |= {(name, loop): (engine, prefilled(engine, *case)) for name, case in CASES.items()}
    reads, steps, stages = [], defaultdict(list), defaultdict(list)
    for _ in range(given.rounds):
        reads.append(bandwidth(words, given.threads))
        for key in sorted(runs):
            usage.seconds_in.clear()
            steps[key].append(seconds_a_step(*runs[key], given.frames))
            stages[key].append(dict(usage.seconds_in))

    def median(values):
        return statistics.median(list(values))

    table, size = [], bytes_a_frame(model)
    for key, (engine, rows) in sorted(runs.items()):
        own, alone = np.array(steps[key]), np.array(steps["1 row", "stepwise"])
        by_stage = (
            1000 * median(each[name] for each in stages[key]) / given.frames
            for name in ("backbone", "depth", "decoder")
        )
        table.append(
            [
                *key,
                f"{len(rows) * FRAME_SECONDS / median(own):.3f}",
                f"{median(len(rows) * alone / own):.2f}x",
                f"{median(size / own / reads):.0%}",
                str(launches(engine, rows)),
                " / ".join(f"{each:.0f}" for each in by_stage),
            ]
        )
    print(
        f"{model.card.name} ({model.card.weights} weights, {given.precision}), {machine.detect()}"
    )
    read = f"{given.threads} thread(s) read {median(reads) / 1e9:.1f} GB/s"
    print(f"{read}; a frame is {size / 1e9:.2f} GB")
    heading = ["case", "depth loop", "audio-s/s", "of 1 row", "of bandwidth", "launches"]
    print_table([*heading, "ms in backbone / depth / codec"], table)


if __name__ == "__main__":
    main()
