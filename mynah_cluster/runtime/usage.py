"""The time that this process has spent in each graph, on any back end. `mynah bench` prints it."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

seconds_in: defaultdict[str, float] = defaultdict(float)


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    if name:
        seconds_in[name] += time.perf_counter() - start
