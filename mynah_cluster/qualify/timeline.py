"""What one listener experienced, from when each chunk of its response arrived."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from msgspec import Struct


class ResponseTiming(Struct, frozen=True, array_like=True):
    """All in seconds."""

    sent: float  # since the start of the measured window
    audio: float
    first_audio: float
    first_half_second: float
    rtf: float | None  # None where all the audio came in one chunk
    prebuffer: float
    longest_gap: float
    stalls_at_250: bool
    stalls_at_500: bool


def hear(sent: float, chunks: Sequence[tuple[float, float]], ended: float) -> ResponseTiming:
    """`chunks` holds each chunk's arrival time and its seconds of audio."""
    times = [time for time, _ in chunks]
    held = list(accumulate(seconds for _, seconds in chunks))
    # A player that starts at s runs dry unless s is at least each of these.
    latest_starts = [time - before for time, before in zip(times, [0, *held], strict=False)]

    def holding(seconds: float) -> int:
        return next((i for i, total in enumerate(held) if total >= seconds), len(held) - 1)

    def stalls(buffer: float) -> bool:
        start = holding(buffer)
        return any(needed > times[start] for needed in latest_starts[start + 1 :])

    return ResponseTiming(
        sent=sent,
        audio=held[-1],
        first_audio=times[0] - sent,
        first_half_second=times[holding(0.5)] - sent,
        rtf=(ended - times[0]) / (held[-1] - held[0]) if held[-1] > held[0] else None,
        prebuffer=max(latest_starts) - times[0],
        longest_gap=max((later - earlier for earlier, later in pairwise(times)), default=0.0),
        stalls_at_250=stalls(0.25),
        stalls_at_500=stalls(0.5),
    )
