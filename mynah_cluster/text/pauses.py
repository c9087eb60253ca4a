"""Parse pause marks such as `[pause:1s]`, and combine them with the layout's pauses."""

import re
from collections.abc import Iterator

MAX_PAUSE = 10.0
MAX_TOTAL_PAUSE = 600.0
_DEFAULT_PAUSE = 0.5

PAUSE_MARK = (
    r"\[(?i: ?pause(?: ?[:=]? ?(?P<length>-?(?:\d++(?:[.,]\d*+)?|\.\d++)) ?"
    r"(?:(?P<milli>ms|milliseconds?)|s|secs?|seconds?)?)? ?)\]"
)
_PAUSE_MARK = re.compile(PAUSE_MARK)


def split_at_pause_marks(line: str) -> Iterator[str | float]:
    """Yield the text between pause marks, and the seconds of each mark."""
    start = 0
    for mark in _PAUSE_MARK.finditer(line):
        yield line[start : mark.start()]
        length = float(mark["length"].replace(",", ".")) if mark["length"] else _DEFAULT_PAUSE
        yield max(0.0, length / 1000 if mark["milli"] else length)
        start = mark.end()
    yield line[start:]


class PendingPause:
    """The silence to insert before the next words.

    Explicit pauses add up, and replace the pause that the layout implies.
    """

    def __init__(self) -> None:
        self._budget = MAX_TOTAL_PAUSE
        self._explicit: float | None = None
        self._taken = 0.0  # the part of the explicit pause that was already returned
        self._implied = 0.0
        self._has_spoken = False

    def add_explicit(self, seconds: float) -> None:
        if self._budget > 0:
            so_far = self._explicit or 0.0
            granted = min(seconds, MAX_PAUSE - so_far, self._budget)
            self._explicit, self._budget = so_far + granted, self._budget - granted

    def add_implied(self, seconds: float) -> None:
        if self._has_spoken:
            self._implied = max(self._implied, seconds)

    def take(self) -> float:
        """Return the pause before words that are about to be spoken, and reset it."""
        seconds = self._implied if self._explicit is None else self.take_explicit()
        self._explicit, self._taken, self._implied, self._has_spoken = None, 0.0, 0.0, True
        return seconds

    def take_explicit(self) -> float:
        """Return only the explicit pause, as the layout adds none at the end of a text."""
        taken, self._taken = self._taken, self._explicit or 0.0
        return self._taken - taken
