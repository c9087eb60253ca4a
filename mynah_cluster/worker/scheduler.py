"""Which streams take the next step: those whose listeners are nearest to silence."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

# A newcomer waits this long for first audio before it counts as being in silence.
_FIRST_AUDIO_SECONDS = 0.2
# A whole-file job has no listener. It ranks as one who held this much audio at its last step, so
# it runs in the slack, and still advances when there is none.
_WHOLE_FILE_SECONDS = 2.0
# While someone holds less than the first, those with more than the second sit out: a narrower
# step is a faster one.
_URGENT_SECONDS, _COMFORTABLE_SECONDS = 0.4, 1.2


@dataclass(eq=False)
class Listener:
    live: bool
    credit: float  # seconds of audio that the front door will still accept
    due: float  # when the listener runs out of audio
    started: bool = False

    @classmethod
    def arriving(cls, live: bool, credit: float, now: float) -> "Listener":
        return cls(live, credit, now + (_FIRST_AUDIO_SECONDS if live else _WHOLE_FILE_SECONDS))

    def served(self, seconds: float, now: float) -> None:
        self.credit -= seconds
        if not self.live:
            self.due = now + _WHOLE_FILE_SECONDS
        elif seconds:
            # A player starts with its first audio, and after a stall it goes on where it stopped.
            self.due = (max(self.due, now) if self.started else now) + seconds
            self.started = True


Stream = TypeVar("Stream")


def pick(streams: Iterable[tuple[Listener, Stream]], width: int, now: float) -> list[Stream]:
    """Up to `width` streams, the most urgent first. Only a lack of credit leaves a worker idle."""
    ready = sorted((pair for pair in streams if pair[0].credit > 0), key=lambda pair: pair[0].due)
    if ready and ready[0][0].due < now + _URGENT_SECONDS:
        ready = [pair for pair in ready if pair[0].due < now + _COMFORTABLE_SECONDS]
    return [stream for _, stream in ready[:width]]
