"""Faults planted in real workers, and a load that checks every byte while they happen."""

import base64
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

from mynah_cluster.qualify.bank import TEXTS

# Python imports this in every process that has its folder on PYTHONPATH.
_SITECUSTOMIZE = """
import os, sys, time

if "mynah_cluster.worker.process" in sys.orig_argv:
    from mynah_cluster.engines.pocket.cpu_engine import PocketEngine

    real_open, real_step = PocketEngine.open, PocketEngine.step

    def open_(self, segment):
        row = real_open(self, segment)
        row.text = segment.text
        if "Die" in row.text:
            os._exit(11)
        return row

    def step(self, rows):
        time.sleep({step_seconds})
        late = [row.text for row in rows if self.rows.frame[row.slot] == 3]
        if any("Crash" in text for text in late):
            os._exit(11)
        if any("Hang" in text for text in late):
            time.sleep(600)
        if any("Raise" in text for text in late):
            raise RuntimeError("planted")
        outputs = real_step(self, rows)
        for row, output in zip(rows, outputs):
            if "Wobble" in row.text:
                output.audio[:1] = os.getpid() % 1000 / 1000
        return outputs

    PocketEngine.open, PocketEngine.step = open_, step
"""


def planted(folder, step_seconds=0.0):
    """Return environment variables that make Pocket's workers fail on certain words.

    A worker dies at "Crash" (or, before any audio, at "Die"), freezes at "Hang" and raises at
    "Raise". Each gives slightly different audio for "Wobble", as a GPU might.
    """
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(step_seconds=step_seconds))
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))}


def varied_requests(voices=("alba", "jean", "marius")):
    """Return requests that cover each output stage, and each field that a resume must keep."""
    extras = [
        {"response_format": "pcm"},
        {"response_format": "mp3", "speed": 1.3},
        {"response_format": "opus", "stream_format": "sse", "segment_pause": 0.3},
        {"response_format": "wav", "sample_rate": 16_000, "stream": False},
        {"response_format": "flac", "max_steps": 150},
        {"response_format": "pcm", "stream_format": "sse", "normalize": False},
    ]
    return [
        {"input": "[pause:0.2s]" + "\n\n".join(TEXTS[5 * n : 5 * n + 5]), "seed": n, "stream": True}
        | {"voice": voices[n % len(voices)]}
        | extra
        for n, extra in enumerate(extras)
    ]


def payload(response):
    """Return the body. Server-sent events are joined, since their boundaries depend on timing."""
    if response.headers["Content-Type"] != "text/event-stream":
        return response.content
    *deltas, done = (json.loads(event[6:]) for event in response.content.split(b"\n\n")[:-1])
    return b"".join(base64.b64decode(delta["audio"]) for delta in deltas), done


@contextmanager
def checked_load(cluster, requests, streams=4):
    """Repeat the requests until the block ends. Each reply must equal the first one to it."""
    with ThreadPoolExecutor(streams) as pool:
        expected = list(pool.map(lambda fields: cluster.post(**fields), requests))
        assert all(response.ok for response in expected)
        stop, numbers, checked = threading.Event(), count(), []

        def client():
            while not stop.is_set():
                number = next(numbers) % len(requests)
                response = cluster.post(**requests[number])
                assert response.ok, response.text
                is_the_same = payload(response) == payload(expected[number])
                assert is_the_same, f"request {response.headers['X-Request-Id']} differs"
                checked.append(number)

        clients = [pool.submit(client) for _ in range(streams)]
        try:
            yield checked
        finally:
            stop.set()
            for each in clients:
                each.result()
