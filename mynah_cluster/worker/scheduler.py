"""Which streams take the next step: those whose listeners are nearest to silence."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

# A newcomer waits this long for first audio before it counts as being in silence.
_FIRST_AUDIO_SECONDS = 0.2
# No stream ranks as holding more than this at its last step. So a whole-file job, which has no
# listener, and a download that is minutes ahead share the slack, and advance when there is none.
_LONGEST_WAIT_SECONDS = 2.0
# While someone holds less than the first, those with more than the second sit out: a narrower
# step is a faster one.
_URGENT_SECONDS, _COMFORTABLE_SECONDS = 0.4, 1.2


@dataclass(eq=False)
class Listener:
    live: bool
    credit: float  # seconds of audio that the front door will still accept
    due: float  # when it should next be served
    runs_dry: float | None = None  # None before its first audio

    @classmethod
    def arriving(cls, live: bool, credit: float, now: float) -> "Listener":
        return cls(live, credit, now + (_FIRST_AUDIO_SECONDS if live else _LONGEST_WAIT_SECONDS))

    def served(self, seconds: float, now: float) -> None:
        self.credit -= seconds
        if not seconds:
            return
        # A player starts with its first audio, and after a stall it goes on where it stopped.
        self.runs_dry = max(self.runs_dry or now, now) + seconds
        self.due = min(self.runs_dry if self.live else math.inf, now + _LONGEST_WAIT_SECONDS)


Stream = TypeVar("Stream")


def pick(streams: Iterable[tuple[Listener, Stream]], width: int, now: float) -> list[Stream]:
    """Up to `width` streams, the most urgent first. Only a lack of credit leaves a worker idle."""
    ready = sorted((pair for pair in streams if pair[0].credit > 0), key=lambda pair: pair[0].due)
    if ready and ready[0][0].due < now + _URGENT_SECONDS:
        ready = [pair for pair in ready if pair[0].due < now + _COMFORTABLE_SECONDS]
    return [stream for _, stream in ready[:width]]
