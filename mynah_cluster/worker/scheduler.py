"""Choose the streams of the next step: those whose listeners are nearest to an underrun."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeVar

# A new stream waits this long for its first audio before it ranks as having an underrun.
_FIRST_AUDIO_SECONDS = 0.2
# No stream ranks as having more than this buffered at its last step. So a whole-file job, which has
# no listener, and a download that is minutes ahead share the spare time, and never starve.
_LONGEST_WAIT_SECONDS = 2.0
# While a listener has less than the first buffered, those with more than the second join a step
# only as long as it stays faster than real time: a wider step is more efficient, but slower.
_URGENT_SECONDS, _COMFORTABLE_SECONDS = 0.4, 1.2
_MAX_PACE = 0.8  # the limit on a step's time, over the audio that it gives each row
# A stream whose steps give no audio keeps its rank for this long, and is then ranked again.
_TURN_SECONDS = 0.1
# Audio that comes all at once may be seconds of work away, so such a stream gives way to whole-file
# jobs only gradually, and is their equal once its listener has this much buffered.
_FAR_AHEAD_SECONDS = 6.0
_DUE = attrgetter("due")


@dataclass(eq=False, slots=True)
class Listener:
    """The scheduler's model of one client: how much audio it has buffered, and will accept."""

    live: bool
    credit: float  # seconds of audio that the front door will still accept
    due: float  # when it should next be served
    runs_dry: float | None = None  # when its buffer empties; None before its first audio
    served_at: float = 0.0
    replaying: float = 0.0  # seconds still to make that the listener has already been sent
    turn_began: float | None = None  # its first step without audio since it was last ranked
    is_in_long_run: bool = False  # its steps have given no audio for more than a turn
    has_audio_made: bool = False  # its next step only has to return audio that is already made

    @classmethod
    def arriving(cls, live: bool, credit: float, now: float) -> "Listener":
        """Create the listener of a new stream."""
        due = now + (_FIRST_AUDIO_SECONDS if live else _LONGEST_WAIT_SECONDS)
        return cls(live, credit, due, served_at=now)

    @classmethod
    def holding(cls, seconds: float, live: bool, credit: float, now: float) -> "Listener":
        """Create a listener that has `seconds` of audio from earlier requests still to play."""
        due = now + min(seconds if live else math.inf, _LONGEST_WAIT_SECONDS)
        return cls(live, credit, due, runs_dry=now + seconds, served_at=now)

    def replay(self, seconds: float) -> None:
        """Expect repeated audio, which uses no credit and adds nothing to the buffer."""
        self.replaying = seconds

    def served(self, seconds: float, now: float) -> None:
        """Record a step's audio. It runs for every row of every step, so avoids `min` and `max`."""
        self.served_at = now
        if not seconds:
            self._stepped_without_audio(now)
            return
        self.turn_began, self.is_in_long_run = None, False
        if self.replaying:
            repeated = min(seconds, self.replaying)
            self.replaying, seconds = self.replaying - repeated, seconds - repeated
            if self.live and not seconds:
                return
        self.credit -= seconds
        # A player starts with its first audio, and after a stall it goes on where it stopped.
        dry, latest = self.runs_dry or now, now + _LONGEST_WAIT_SECONDS
        self.runs_dry = dry = (dry if dry > now else now) + seconds
        self.due = dry if self.live and dry < latest else latest

    def can_wait(self, now: float) -> bool:
        """Return whether this is a whole-file job, or a download that is far ahead."""
        return not self.live or (self.runs_dry or now) >= now + _FAR_AHEAD_SECONDS

    def _stepped_without_audio(self, now: float) -> None:
        """Record a step that gave no audio, and rank the stream again if its turn is over."""
        if self.turn_began is None:
            self.turn_began = now
        if now - self.turn_began < _TURN_SECONDS:
            return
        self.turn_began, self.is_in_long_run = None, True
        if not self.live:
            self.due = now + _LONGEST_WAIT_SECONDS
        elif self.runs_dry is not None:  # a new stream keeps its rank, ahead of later ones
            held = self.runs_dry - now
            ahead = (held - _COMFORTABLE_SECONDS) / (_FAR_AHEAD_SECONDS - _COMFORTABLE_SECONDS)
            wait = _COMFORTABLE_SECONDS + ahead * (_LONGEST_WAIT_SECONDS - _COMFORTABLE_SECONDS)
            self.due = min(self.runs_dry, now + min(wait, _LONGEST_WAIT_SECONDS))


Stream = TypeVar("Stream")
Rank = tuple[bool, float]
AT_ONCE: Rank = False, -math.inf


def pick(
    streams: Mapping[Listener, Stream], width: int, now: float, realtime_width: int = 1
) -> list[Stream]:
    """Return up to `width` streams, most urgent first. Only a lack of credit leaves none.

    `realtime_width` is the widest step that is well ahead of real time, by `next_realtime_width`.
    """
    ready = sorted([listener for listener in streams if listener.credit > 0], key=_DUE)
    if width == 1 and (made := next((each for each in ready if each.has_audio_made), None)):
        # It takes no time, and the rest of a segment must not wait while another is made.
        return [streams[made]]
    if width == 1 and any(each.is_in_long_run and each.can_wait(now) for each in ready):
        # Half-made segments hold memory, and interleaving them would make each of them later.
        ready = [each for each in ready if each.is_in_long_run or not each.can_wait(now)]
    if ready and ready[0].due < now + _URGENT_SECONDS:
        short_of_audio = bisect_left(ready, now + _COMFORTABLE_SECONDS, key=_DUE)
        width = min(width, max(short_of_audio, realtime_width))
    return [streams[listener] for listener in ready[:width]]


def has_slack(listeners: Iterable[Listener], now: float) -> bool:
    """Return whether every listener can wait for a slice of other work."""
    return all(each.due >= now + _URGENT_SECONDS for each in listeners if each.credit > 0)


def least_held(listeners: Iterable[Listener], now: float) -> float:
    """Return the least audio that a playing listener holds, of those who would accept more."""
    playing = (each for each in listeners if each.live and each.credit > 0)
    return min((x.runs_dry - now for x in playing if x.runs_dry is not None), default=math.inf)


def rank(listeners: Collection[Listener], now: float, other_due: float = math.inf) -> Rank | None:
    """Rank one model's listeners against another's, the lowest first. None if nothing is due.

    A listener who is near silence goes before any newcomer, whose first audio may take seconds.
    """
    due = min((each.due for each in listeners if each.credit > 0), default=math.inf)
    if min(due, other_due) == math.inf:
        return None
    return least_held(listeners, now) >= _URGENT_SECONDS, min(due, other_due)


def due_in_slack(now: float) -> float:
    """Return when other work counts as due, if it is to run only while `has_slack`."""
    return now + _URGENT_SECONDS


def next_realtime_width(realtime_width: int, rows: int, pace: float) -> int:
    """Update the widest step that is well ahead of real time, after `rows` ran at `pace`."""
    if pace > _MAX_PACE:
        return max(1, min(realtime_width, rows - 1))
    # One more row adds about half of a row's share, since the weights are read once for all.
    more = max(1, rows // 16)  # or a GPU would take a thousand steps to reach its width
    return max(realtime_width, rows + more * (pace * (rows + more / 2) / rows <= _MAX_PACE))
