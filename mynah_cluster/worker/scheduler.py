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
# While someone holds less than the first, those with more than the second join a step only
# as far as it stays brisk: a wider step is more efficient, but slower.
_URGENT_SECONDS, _COMFORTABLE_SECONDS = 0.4, 1.2
_BRISK_PACE = 0.8  # a step's time over the audio that it gives each row


@dataclass(eq=False)
class Listener:
    live: bool
    credit: float  # seconds of audio that the front door will still accept
    due: float  # when it should next be served
    runs_dry: float | None = None  # None before its first audio
    served_at: float = 0.0
    replaying: float = 0.0  # seconds still to make that the listener has already been sent

    @classmethod
    def arriving(cls, live: bool, credit: float, now: float) -> "Listener":
        due = now + (_FIRST_AUDIO_SECONDS if live else _LONGEST_WAIT_SECONDS)
        return cls(live, credit, due, served_at=now)

    @classmethod
    def holding(cls, seconds: float, live: bool, credit: float, now: float) -> "Listener":
        """One who is no newcomer, and has this much of earlier orders still to hear."""
        due = now + min(seconds if live else math.inf, _LONGEST_WAIT_SECONDS)
        return cls(live, credit, due, runs_dry=now + seconds, served_at=now)

    def replay(self, seconds: float) -> None:
        """That audio is free of credit, and brings the listener no further from silence."""
        self.replaying = seconds

    def served(self, seconds: float, now: float) -> None:
        repeated = min(seconds, self.replaying)
        self.replaying -= repeated
        self.credit -= seconds - repeated
        self.served_at = now
        if not seconds or (self.live and seconds == repeated):
            return
        seconds -= repeated
        # A player starts with its first audio, and after a stall it goes on where it stopped.
        self.runs_dry = max(self.runs_dry or now, now) + seconds
        self.due = min(self.runs_dry if self.live else math.inf, now + _LONGEST_WAIT_SECONDS)


Stream = TypeVar("Stream")


def pick(
    streams: Iterable[tuple[Listener, Stream]], width: int, now: float, brisk_width: int = 1
) -> list[Stream]:
    """Up to `width` streams, the most urgent first. Only a lack of credit leaves a worker idle."""
    ready = sorted((pair for pair in streams if pair[0].credit > 0), key=lambda pair: pair[0].due)
    if ready and ready[0][0].due < now + _URGENT_SECONDS:
        needy = sum(listener.due < now + _COMFORTABLE_SECONDS for listener, _ in ready)
        width = min(width, max(needy, brisk_width))
    return [stream for _, stream in ready[:width]]


def has_slack(listeners: Iterable[Listener], now: float) -> bool:
    """Whether every listener can wait for a slice of other work."""
    return all(each.due >= now + _URGENT_SECONDS for each in listeners if each.credit > 0)


def brisk_width_after(brisk_width: int, rows: int, pace: float) -> int:
    """The widest step that is well ahead of real time, given one of `rows` that ran at `pace`."""
    if pace > _BRISK_PACE:
        return max(1, min(brisk_width, rows - 1))
    # One more row adds about half of a row's share, since the weights are read once for all.
    return max(brisk_width, rows + (pace * (rows + 0.5) / rows <= _BRISK_PACE))
