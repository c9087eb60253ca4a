"""Pass values between running processes through an unnamed file that is only appended to.

Unlike a pipe, it never blocks a writer on a frozen reader. Any number of processes can read it,
and one that starts or forks later finds what was written before.
"""

import fcntl
import os
import tempfile
from typing import Generic, TypeVar

import msgspec

from mynah_cluster.errors import ConfigError, MynahError, quoted

Value = TypeVar("Value")


def create() -> int:
    """Return the descriptor of a new file, for child processes to inherit."""
    if hasattr(os, "memfd_create"):  # so that API keys reach no disk
        descriptor = os.memfd_create("mynah-updates")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
    return descriptor


def encoded(value: object) -> bytes:
    try:
        return msgspec.json.encode(value) + b"\n"
    except UnicodeEncodeError as error:
        raise ConfigError(f"a setting is not valid UTF-8: {quoted(error.object)}") from None


def publish(descriptor: int, value: object) -> None:
    size, line = os.fstat(descriptor).st_size, encoded(value)
    try:
        while line:
            line = line[os.write(descriptor, line) :]
    except OSError as error:
        os.ftruncate(descriptor, size)
        raise MynahError(f"cannot pass on the new settings: {error.strerror}") from None


class Reader(Generic[Value]):
    """One process's position in such a file. With no descriptor, nothing is ever new."""

    def __init__(self, descriptor: int | None, kind: type[Value]) -> None:
        self._descriptor, self._kind = descriptor, kind
        self._offset = 0

    @property
    def has_new(self) -> bool:
        return self._descriptor is not None and os.fstat(self._descriptor).st_size > self._offset

    def all_new(self) -> list[Value]:
        return [msgspec.json.decode(line, type=self._kind) for line in self._new_lines()]

    def latest(self) -> Value | None:
        """Return the last value, if it has been published since the previous call."""
        lines = self._new_lines()
        return msgspec.json.decode(lines[-1], type=self._kind) if lines else None

    def _new_lines(self) -> list[bytes]:
        if self._descriptor is None:
            return []
        size = os.fstat(self._descriptor).st_size
        new = os.pread(self._descriptor, max(0, size - self._offset), self._offset)
        *lines, unfinished = new.split(b"\n")
        self._offset += len(new) - len(unfinished)
        return lines
