"""Search for the most streams that a host holds.

The search depends only on the trials' results, so replaying a journal resumes it.
"""

from collections.abc import Callable, Sequence

from msgspec import Struct

from mynah_cluster.config.settings import MAX_SLOTS
from mynah_cluster.qualify.report import SoakReport
from mynah_cluster.qualify.verdict import Verdict


class Trial(Struct, frozen=True):
    """One soak to run: the cluster's shape, the load and the duration."""

    workers: int
    threads: int
    streams: int
    seconds: int


NO_CEILING = 1_000_000
Measure = Callable[[Trial], SoakReport | None]  # None if the host has no room for the trial


def candidate_shapes(cpus: int) -> list[tuple[int, int]]:
    """Return (workers, threads) pairs to try. More threads help a model whose step is slow."""
    return [(cpus // threads, threads) for threads in (1, 2, 4) if threads <= cpus]


def search(
    shapes: Sequence[tuple[int, int]],
    measure: Measure,
    screen_seconds: int,
    soak_seconds: int,
    ceiling: int = NO_CEILING,
    start: int | None = None,
) -> Trial | None:
    """Screen each shape, soak the best, and return the GOOD soak, or None if there was none.

    `start` is the first number of streams to try, in place of one for each worker.
    """
    best = None
    for workers, threads in shapes:
        most = min(ceiling, workers * MAX_SLOTS)
        if best and best.streams >= most:
            continue

        def screen(streams: int, shape: tuple[int, int] = (workers, threads)) -> SoakReport | None:
            return measure(Trial(*shape, streams, screen_seconds))

        # A later shape is of interest only if it beats the best so far.
        first = best.streams + 1 if best else start or workers
        if streams := highest_good(screen, first, most, may_go_lower=not best):
            best = Trial(workers, threads, streams, soak_seconds)
    while best and not _is_good(measure(best)):
        fewer = best.streams - max(1, best.streams // 10)
        best = Trial(best.workers, best.threads, fewer, soak_seconds) if fewer else None
    return best


def highest_good(
    screen: Callable[[int], SoakReport | None],
    streams: int,
    ceiling: int = NO_CEILING,
    may_go_lower: bool = True,
) -> int:
    """Return the most streams that screen as GOOD, to within 5%, or 0 if no level does."""
    good, bad = 0, None
    while True:
        report = screen(streams := min(streams, ceiling))
        throughput = report.figures.throughput if report else streams / 2
        if _is_good(report):
            good = streams
        elif good or may_go_lower:
            bad = streams
        else:
            return 0
        if good == ceiling:
            return good
        if bad is None:
            # A listener plays one audio second per second, so throughput estimates how many fit.
            streams = max(good + max(1, good // 10), int(0.8 * throughput))
        elif bad - good <= max(1, good // 20):
            return good
        elif not good:  # the first guess was too high, but may be close
            streams = max(1, min(bad - max(1, bad // 10), int(0.9 * throughput)))
        else:
            streams = (good + bad) // 2


def _is_good(report: SoakReport | None) -> bool:
    return report is not None and report.verdict is Verdict.GOOD
