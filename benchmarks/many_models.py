"""Serve 12 Piper models on two cores, and measure cold starts, memory and stalls.

    python -m benchmarks.many_models [LISTENERS [SOAK_SECONDS]]

Three published voices are each linked under four names, whose configs set espeak to four
languages. A worker loads, counts and unloads each name on its own. The four share their converted
files, so a load from disk is timed only when none of them is loaded, after the kernel has been told
to drop those files.
"""

import json
import os
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

from mynah_cluster.engines import cache, hub, registry
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.host import cpus
from mynah_cluster.qualify.bank import TEXTS
from mynah_cluster.qualify.tally import percentile
from mynah_cluster.qualify.timeline import ResponseTiming, response_timing
from tests.support.cluster import Cluster, megabytes, serve
from tests.support.many_models import configure, listed, reload

VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
LANGUAGES = ("en-us", "de", "fr", "es")
SOAK_GIB = 0.35  # three of the soak's four models, so that a worker keeps having to unload
_BYTES_PER_SECOND = 44_100


def write_models(folder: Path) -> dict[str, list[Path]]:
    """Write the 12 models, and return each name with its converted files."""
    models = {}
    for language in LANGUAGES:
        for voice in VOICES:
            prepared = registry.prepare(f"piper/{voice}", ModelOptions())
            graph = hub.cached_files("rhasspy/piper-voices", f"**/{voice}.onnx")[0]
            config = json.loads(Path(f"{graph}.json").read_bytes())
            config["espeak"]["voice"], name = language, f"{voice}-{language}"
            (folder / f"{name}.onnx").symlink_to(graph)
            (folder / f"{name}.onnx.json").write_text(json.dumps(config))
            entries = set(cache.entries_in(prepared.settings))
            models[name] = sorted(path for entry in entries for path in entry.iterdir())
    return models


def listen(cluster: Cluster, model: str, text: str) -> tuple[ResponseTiming, float]:
    """Return a stream's timing, and its seconds of audio."""
    sent, fields = time.monotonic(), {"stream": True, "response_format": "pcm"}
    with cluster.post(input=text, model=model, lazily=True, **fields) as response:
        response.raise_for_status()
        pieces = response.iter_content(None)
        chunks = [(time.monotonic(), len(each) / _BYTES_PER_SECOND) for each in pieces]
    return response_timing(sent, chunks, time.monotonic()), sum(size for _, size in chunks)


def loaded(cluster: Cluster) -> set[str]:
    workers = cluster.health()["workers"]
    return {name.removeprefix("piper/") for worker in workers for name in worker["loaded"]}


def drop_from_page_cache(files: list[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cold_starts(cluster: Cluster, models: dict[str, list[Path]], from_disk: bool) -> None:
    times = []
    for name, files in models.items():
        warm = loaded(cluster)
        if name in warm or (from_disk and any(models[other] == files for other in warm)):
            continue
        if from_disk:
            drop_from_page_cache(files)
        times.append(listen(cluster, name, TEXTS[0])[0].first_audio)
    print(
        f"first audio of an unloaded voice, from {'disk' if from_disk else 'the page cache'}: "
        f"median {statistics.median(times):.2f} s, at most {max(times):.2f} s, of {len(times)}; "
        f"the workers then hold {megabytes(cluster.role('worker'))} MB of their own"
    )


def soak(cluster: Cluster, names: list[str], listeners: int, seconds: float) -> None:
    """Listeners mix four models in real time. One more keeps asking for the other eight."""
    mixed, others = names[:4], cycle(names[4:])
    deadline, before = time.monotonic() + seconds, cluster.metric("loads_total")

    def listener(number: int) -> list[ResponseTiming]:
        rng, timings = random.Random(number), []
        time.sleep(3 * rng.random())
        while (began := time.monotonic()) < deadline:
            model = rng.choice(mixed) if number else next(others)
            timing, audio = listen(cluster, model, rng.choice(TEXTS))
            timings.append(timing)
            ends = began + timing.first_audio + audio if number else began + 2
            time.sleep(max(0, min(ends, deadline) - time.monotonic()))
        return timings

    with ThreadPoolExecutor(listeners + 1) as pool:
        timings = [each for own in pool.map(listener, range(listeners + 1)) for each in own]
    first = [each.first_audio for each in timings]
    print(
        f"{listeners} listeners for {seconds:g} s: {len(timings)} streams, "
        f"{sum(each.stalls_at_250 for each in timings)} stalled at 250 ms, during "
        f"{cluster.metric('loads_total') - before:.0f} loads; first audio p50 "
        f"{percentile(first, 50):.2f} s, p95 {percentile(first, 95):.2f} s"
    )


def main(listeners: int = 8, seconds: int = 90) -> None:
    cpus.pin(0, cpus.detect().usable[:2])  # the clients share them too
    with tempfile.TemporaryDirectory() as scratch:
        models = write_models(folder := Path(scratch))
        paths = [f"./{name}.onnx" for name in models]
        # With no budget a worker holds one model, so nearly every request finds its own unloaded.
        with serve("--config", configure(folder, model=paths, model_memory=0)) as cluster:
            print(f"{len(listed(cluster))} models on {len(cluster.active())} workers")
            for from_disk in (False, True):
                cold_starts(cluster, models, from_disk)
            configure(folder, model=paths, model_memory=SOAK_GIB)
            reload(cluster)
            soak(cluster, list(models), listeners, seconds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
