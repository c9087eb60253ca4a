"""Collect a soak's raw observations, and compute its figures.

Load generators send every request's record, not a summary, so merged percentiles are exact.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from mynah_cluster.qualify.timeline import ResponseTiming

DRIFT_WINDOW_SECONDS = 180
_LATE_SECONDS = 0.1
_PLOT_POINTS = 60


class Tally(Struct):
    """A soak's raw observations.

    Seconds count from the start of the measured window, so those of the warm-up are negative.
    """

    heard: list[ResponseTiming] = []  # one for each successful request
    failures: dict[str, int] = {}  # by cause, whenever they happened
    audio: dict[int, float] = {}  # delivered in each second
    lateness: dict[int, float] = {}  # the load generator's own worst delay in each second

    def add(self, other: "Tally") -> None:
        self.heard += other.heard
        for cause, count in other.failures.items():
            self.failures[cause] = self.failures.get(cause, 0) + count
        for second, audio in other.audio.items():
            self.audio[second] = self.audio.get(second, 0) + audio
        for second, late in other.lateness.items():
            self.lateness[second] = max(self.lateness.get(second, 0), late)


class Figures(Struct, frozen=True, kw_only=True):
    """The statistics of a soak, or of a slice of it. A percentile of no values is None."""

    seconds: int
    requests: int
    failures: int
    throughput: float
    rtf_p50: float | None
    rtf_p95: float | None
    first_audio_p50_ms: float | None
    first_audio_p95_ms: float | None
    first_half_second_p95_ms: float | None
    prebuffer_p95_ms: float | None
    longest_gap_ms: float | None
    stalls_at_250: int
    stalls_at_500: int
    rtf_drift: float | None  # None in a run of fewer than three windows
    delay_drift_ms: float | None  # the larger of first audio's and the prebuffer's
    generator_late_share: float  # the share of seconds in which the load generator ran late


def figures(tally: Tally, seconds: int, start: int = 0) -> Figures:
    window = range(start, start + seconds)
    timings = [each for each in tally.heard if start <= each.sent < window.stop]
    delay_drifts = [_drift(timings, name, seconds) for name in ("first_audio", "prebuffer")]
    late = sum(tally.lateness.get(second, 0) > _LATE_SECONDS for second in window)
    return Figures(
        seconds=seconds,
        requests=len(timings),
        failures=sum(tally.failures.values()),
        throughput=sum(tally.audio.get(second, 0) for second in window) / max(1, seconds),
        rtf_p50=_percentile_of(timings, "rtf", 50),
        rtf_p95=_percentile_of(timings, "rtf", 95),
        first_audio_p50_ms=_ms(_percentile_of(timings, "first_audio", 50)),
        first_audio_p95_ms=_ms(_percentile_of(timings, "first_audio", 95)),
        first_half_second_p95_ms=_ms(_percentile_of(timings, "first_half_second", 95)),
        prebuffer_p95_ms=_ms(_percentile_of(timings, "prebuffer", 95)),
        longest_gap_ms=_ms(_percentile_of(timings, "longest_gap", 100)),
        stalls_at_250=sum(each.stalls_at_250 for each in timings),
        stalls_at_500=sum(each.stalls_at_500 for each in timings),
        rtf_drift=_drift(timings, "rtf", seconds),
        delay_drift_ms=_ms(percentile(delay_drifts, 100)),
        generator_late_share=late / max(1, seconds),
    )


def over_time(tally: Tally, seconds: int) -> dict[int, Figures]:
    """Return the figures of equal slices of the run, keyed by each slice's first second."""
    step = max(10, math.ceil(seconds / _PLOT_POINTS))
    slices = _grouped(tally.heard, step, 0)
    return {
        start: figures(
            Tally(slices[start // step], {}, tally.audio, tally.lateness),
            min(step, seconds - start),
            start,
        )
        for start in range(0, seconds, step)
    }


def percentile(values: Iterable[float | None], rank: float) -> float | None:
    """Return the nearest-rank percentile, which is always one of the values. None is skipped."""
    ordered = sorted(value for value in values if value is not None)
    return ordered[math.ceil(len(ordered) * rank / 100) - 1] if ordered else None


def _percentile_of(timings: Iterable[ResponseTiming], name: str, rank: float) -> float | None:
    return percentile((getattr(each, name) for each in timings), rank)


def _drift(timings: Sequence[ResponseTiming], name: str, seconds: int) -> float | None:
    """Return the last window's p95 minus the best window's. Windows count back from the end."""
    count, spare = divmod(seconds, DRIFT_WINDOW_SECONDS)
    if count < 3:
        return None
    windows = _grouped(timings, DRIFT_WINDOW_SECONDS, spare)
    p95s = [_percentile_of(windows[number], name, 95) for number in range(count)]
    last = p95s[-1]
    return None if last is None else last - min(p95 for p95 in p95s if p95 is not None)


def _grouped(
    timings: Iterable[ResponseTiming], step: int, start: int
) -> defaultdict[int, list[ResponseTiming]]:
    groups = defaultdict(list)
    for each in timings:
        groups[int((each.sent - start) // step)].append(each)
    return groups


def _ms(seconds: float | None) -> float | None:
    return None if seconds is None else 1000 * seconds
