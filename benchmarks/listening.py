"""Stream one request, and time its chunks."""

import time

from mynah_cluster.qualify.timeline import ResponseTiming, response_timing
from tests.support.cluster import Cluster

_BYTES_PER_SECOND = 48_000


def listen(cluster: Cluster, text: str, seed: int = 0) -> ResponseTiming | float:
    """Return the response's timing, or the seconds until a 503 if it was refused."""
    sent = time.monotonic()
    with cluster.post(input=text, seed=seed, stream=True, lazily=True) as response:
        if response.status_code == 503 and "Retry-After" in response.headers:
            return time.monotonic() - sent
        response.raise_for_status()
        chunks = [
            (time.monotonic(), len(c) / _BYTES_PER_SECOND) for c in response.iter_content(None)
        ]
    return response_timing(sent, chunks, time.monotonic())
