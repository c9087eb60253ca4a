"""Compute a response's latency and stalls from the arrival times of its chunks."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from msgspec import Struct


class ResponseTiming(Struct, frozen=True, array_like=True):
    """The timing of one streamed response, in seconds."""

    sent: float  # since the start of the measured window
    audio: float
    first_audio: float
    first_half_second: float
    rtf: float | None  # None where all the audio came in one chunk
    prebuffer: float
    longest_gap: float
    stalls_at_250: bool
    stalls_at_500: bool


def response_timing(
    sent: float, chunks: Sequence[tuple[float, float]], ended: float
) -> ResponseTiming:
    """Compute the timing from `chunks`: each one's arrival time and seconds of audio."""
    times = [time for time, _ in chunks]
    totals = list(accumulate(seconds for _, seconds in chunks))
    # For each chunk, the earliest that a player can start without an underrun at that chunk.
    safe_starts = [time - before for time, before in zip(times, [0, *totals], strict=False)]

    def chunk_that_fills(seconds: float) -> int:
        return next((i for i, total in enumerate(totals) if total >= seconds), len(totals) - 1)

    def stalls(buffer: float) -> bool:
        start = chunk_that_fills(buffer)
        return any(needed > times[start] for needed in safe_starts[start + 1 :])

    return ResponseTiming(
        sent=sent,
        audio=totals[-1],
        first_audio=times[0] - sent,
        first_half_second=times[chunk_that_fills(0.5)] - sent,
        rtf=(ended - times[0]) / (totals[-1] - totals[0]) if totals[-1] > totals[0] else None,
        prebuffer=max(safe_starts) - times[0],
        longest_gap=max((later - earlier for earlier, later in pairwise(times)), default=0.0),
        stalls_at_250=stalls(0.25),
        stalls_at_500=stalls(0.5),
    )
