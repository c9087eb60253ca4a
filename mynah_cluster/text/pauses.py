"""The pauses that a text asks for, and those that its layout implies."""

import re
from collections.abc import Iterator

LONGEST_PAUSE = 10.0
MOST_PAUSE_IN_A_TEXT = 600.0
_PLAIN_PAUSE = 0.5

PAUSE_MARK = (
    r"\[(?i: ?pause(?: ?[:=]? ?(?P<length>-?(?:\d++(?:[.,]\d*+)?|\.\d++)) ?"
    r"(?:(?P<milli>ms|milliseconds?)|s|secs?|seconds?)?)? ?)\]"
)
_PAUSE_MARK = re.compile(PAUSE_MARK)


def around_marks(line: str) -> Iterator[str | float]:
    """The stretches of a line, with the seconds of each pause mark between them."""
    start = 0
    for mark in _PAUSE_MARK.finditer(line):
        yield line[start : mark.start()]
        length = float(mark["length"].replace(",", ".")) if mark["length"] else _PLAIN_PAUSE
        yield max(0.0, length / 1000 if mark["milli"] else length)
        start = mark.end()
    yield line[start:]


class Silence:
    """What is owed before the next words.

    Pauses that were asked for add up, and take the place of those that the layout implies.
    """

    def __init__(self) -> None:
        self._allowance = MOST_PAUSE_IN_A_TEXT
        self._asked: float | None = None
        self._given = 0.0  # of what was asked
        self._implied = 0.0
        self._has_spoken = False

    def ask(self, seconds: float) -> None:
        if self._allowance > 0:
            asked = self._asked or 0.0
            granted = min(seconds, LONGEST_PAUSE - asked, self._allowance)
            self._asked, self._allowance = asked + granted, self._allowance - granted

    def imply(self, seconds: float) -> None:
        if self._has_spoken:
            self._implied = max(self._implied, seconds)

    def take(self) -> float:
        """For when words follow."""
        seconds = self._implied if self._asked is None else self.take_asked()
        self._asked, self._given, self._implied, self._has_spoken = None, 0.0, 0.0, True
        return seconds

    def take_asked(self) -> float:
        """For when none may, since the layout adds no pause at the end."""
        given, self._given = self._given, self._asked or 0.0
        return self._given - given
