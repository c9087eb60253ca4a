"""Measure the time from `mynah serve` to first audio, and an idle worker's private memory.

python -m benchmarks.footprint MODEL
"""

import statistics
import sys
import time

import psutil
import requests

from mynah_cluster.qualify import bank
from mynah_cluster.qualify.server import served


def private_mb(server: int) -> int:
    """Return the largest worker's private memory, which excludes pages that workers share."""
    children = psutil.Process(server).children(recursive=True)
    workers = [process for process in children if "worker" in process.cmdline()[-1]]
    return max(worker.memory_full_info().uss for worker in workers) >> 20


def speak(url: str, text: str) -> float:
    """Stream a text, and return the clock time of its first audio."""
    body = {"input": text, "stream": True}
    with requests.post(f"{url}/v1/tts", json=body, stream=True) as response:
        response.raise_for_status()
        return min(time.monotonic() for _ in response.iter_content(None))


def main(model: str) -> None:
    flags = "--model", model, "--workers", 2
    with served(*flags) as (url, pid):  # this one may have to convert
        fresh = private_mb(pid)
        for text in bank.TEXTS[:24]:
            speak(url, text)
        print(f"an idle worker's private memory: {fresh} MB, and {private_mb(pid)} after 24 texts")
    starts = []
    for _ in range(5):
        start = time.monotonic()
        with served(*flags) as (url, _):
            starts.append(speak(url, bank.TEXTS[1]) - start)
    print(
        f"start to first audio: {statistics.median(starts):.2f} s, and {max(starts):.2f} at worst"
    )


if __name__ == "__main__":
    main(sys.argv[1])
