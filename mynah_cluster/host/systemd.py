"""Send systemd's notifications for a Type=notify unit."""

import os
import socket
import time
from contextlib import suppress


class Notifier:
    """A client of sd_notify and the watchdog. Outside systemd it does nothing."""

    def __init__(self) -> None:
        # Taken out of the environment, or gunicorn would report readiness on our behalf.
        path = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + path[1:] if path.startswith("@") else path
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        is_ours = os.environ.pop("WATCHDOG_PID", "") in ("", str(os.getpid()))
        self._interval = int(microseconds) / 2e6 if is_ours and microseconds.isdecimal() else None
        self._next_beat = 0.0

    def send(self, **fields: object) -> None:
        if not self._address:
            return
        message = "\n".join(f"{name}={value}" for name, value in fields.items())
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
            sender.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)

    def reloading(self) -> None:
        self.send(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000)

    def beat(self) -> None:
        """Ping the watchdog if due. Call it from the main loop, so that a hang is detected."""
        if self._interval and (now := time.monotonic()) >= self._next_beat:
            self._next_beat = now + self._interval
            self.send(WATCHDOG=1)
