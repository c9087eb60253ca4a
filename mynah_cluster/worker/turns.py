"""A worker's turns: handle the waiting messages, run one step, and send its report."""

from collections.abc import Iterator

from mynah_cluster.errors import ConfigError
from mynah_cluster.wire.messages import (
    Cancel,
    Credit,
    Message,
    Ping,
    Refused,
    Report,
    Speak,
    Stranger,
)
from mynah_cluster.wire.sockets import Link
from mynah_cluster.worker.helper import Helper
from mynah_cluster.worker.pool import Pool
from mynah_cluster.worker.replica import Replica

_WIDE_STEP = 64  # rows; a narrower step leaves the host too little work to be worth any delay
_POLL_SECONDS = 0.003


class Turns:
    """Runs a replica for a link.

    If the engine is `Overlapping`, a wide step's report waits until the device has begun the next
    step. A helper thread then sends it, reads messages, and prepares the segments that come next.
    """

    def __init__(self, replica: Replica | Pool, link: Link) -> None:
        self._replica, self._link = replica, link
        self._helper = Helper(self._during_step)
        self._unsent: list[Report] = []
        self._postponed: list[Message] = []  # until the running step has ended

    def take(self) -> Report:
        """Take one turn, and return its step's report."""
        replica = self._replica
        for message in self._link.receive():
            self._handle(message)
        try:
            report = replica.step(self._helper if self._unsent else None)
            self._helper.raise_if_failed()
        finally:
            self.flush()  # if the turn never got as far as the device
        self._unsent.append(report)
        if self._postponed:
            for message in self._postponed:
                self._handle(message)
            self._postponed.clear()
            self._unsent.append(replica.take_report())  # or a cancel would take a turn of its own
        is_wide = any(step.width >= _WIDE_STEP for step in report.steps)
        if not (is_wide and replica.can_overlap and replica.has_work):
            self.flush()
        return report

    def flush(self) -> None:
        """Send the reports that are waiting."""
        while self._unsent:
            if not (report := self._unsent.pop(0)).is_empty:
                self._link.send(report)

    def _handle(self, message: Message) -> None:
        if isinstance(message, Refused):
            raise ConfigError(message.why)
        if isinstance(message, Stranger):
            self._unsent.clear()  # its streams may come back, resumed, under the same names
        self._replica.handle(message)

    def _during_step(self) -> Iterator[float]:
        self.flush()
        while True:
            for message in self._link.receive():
                if self._may_overlap(message):
                    self._replica.handle(message)
                else:
                    self._postponed.append(message)
                yield 0
            while self._replica.look_ahead():
                yield 0
            yield _POLL_SECONDS

    def _may_overlap(self, message: Message) -> bool:
        """Whether a message leaves the running rows alone, and may overtake the postponed ones."""
        if not isinstance(message, Speak | Credit):
            return isinstance(message, Ping)
        return all(isinstance(x, Cancel) and x.stream != message.stream for x in self._postponed)
