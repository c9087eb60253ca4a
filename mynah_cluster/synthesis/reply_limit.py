"""The limits on a whole reply, which the server holds until it is complete. A stream has none."""

import math

from mynah_cluster.catalog import FRAME_SECONDS
from mynah_cluster.errors import RequestError
from mynah_cluster.wire.messages import Speak

MAX_SURPLUS_SILENCE = 600  # seconds by which its pauses may exceed its speech
_CHARACTERS_A_SECOND = 20  # faster than the voices are, so that an estimate is too short


def check_estimate(request: Speak, speed: float, max_seconds: float) -> None:
    """Refuse a whole reply from its text, before any of it is spoken."""
    cap = math.inf if request.max_steps is None else request.max_steps * FRAME_SECONDS / speed
    speech = len(request.text) / _CHARACTERS_A_SECOND / speed
    gaps = sum(map(bool, request.text.split("\n\n"))) - 1
    pauses = [seconds for _, seconds in request.pauses]
    silence = max(sum(pauses), gaps * request.segment_pause)
    silence = min(silence / speed, cap)
    if silence > speech + MAX_SURPLUS_SILENCE:
        raise _refusal(
            f"the pauses come to {silence:,.0f} s at this speed, and in a whole reply they may "
            f"exceed the speech by {MAX_SURPLUS_SILENCE} s"
        )
    check_length(min(speech + silence, cap), max_seconds)


def check_length(seconds: float, max_seconds: float) -> None:
    if seconds > max_seconds:
        raise _refusal(
            f"the audio is longer than the limit of {max_seconds:,g} s for a whole reply"
        )


def _refusal(why: str) -> RequestError:
    advice = 'send less text, or ask for "stream": true (with timestamps, "stream_format": "sse")'
    return RequestError(f"{why}; {advice}", param="input", code="reply_too_long")
