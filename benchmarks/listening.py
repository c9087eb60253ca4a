"""One request, as its listener experiences it."""

import time

from mynah_cluster.qualify.timeline import ResponseTiming, hear
from tests.support.cluster import Cluster

_BYTES_A_SECOND = 48_000


def listen(cluster: Cluster, text: str, seed: int = 0) -> ResponseTiming | float:
    """What was heard, or else the seconds that a refusal took."""
    sent = time.monotonic()
    with cluster.post(input=text, seed=seed, stream=True, lazily=True) as response:
        if response.status_code == 503 and "Retry-After" in response.headers:
            return time.monotonic() - sent
        response.raise_for_status()
        chunks = [(time.monotonic(), len(c) / _BYTES_A_SECOND) for c in response.iter_content(None)]
    return hear(sent, chunks, time.monotonic())
