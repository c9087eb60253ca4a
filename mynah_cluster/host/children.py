"""Child processes that cannot outlive their parent.

A child reads its settings from standard input, and ends its whole process group when that pipe
closes. If it fails with a message for the user, it writes that to standard output, so that the
parent can show it once however many children fail alike.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from mynah_cluster import logs
from mynah_cluster.errors import MynahError
from mynah_cluster.host.cpus import pin

Settings = TypeVar("Settings")

# NumPy and the tokenizer would each start a thread per CPU of the machine, and never need one.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}


class _Orders(msgspec.Struct, Generic[Settings]):
    name: str
    settings: Settings


class Child:
    def __init__(
        self,
        name: str,
        module: str,
        settings: object,
        *,
        cpus: Sequence[int] = (),
        fds: Sequence[int] = (),
    ) -> None:
        # In a session of its own, Ctrl-C reaches the parent alone, which stops things in order.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD,
            pass_fds=fds,
            start_new_session=True,
        )
        self.pid = self._process.pid
        if cpus:
            pin(self.pid, cpus)  # it starts no thread before it has its settings
        if self._process.stdin:
            with suppress(BrokenPipeError):
                self._process.stdin.write(msgspec.json.encode(_Orders(name, settings)) + b"\n")
                self._process.stdin.flush()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def kill(self) -> str:
        """End the child and all that it started, and return its message, if it left one."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        return self._process.communicate()[0].decode(errors="replace")


def run_as_child(run: Callable[[Settings], None], kind: type[Settings]) -> None:
    last_words = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if not (line := sys.stdin.buffer.readline()):
        return  # the parent is already gone
    orders = msgspec.json.decode(line, type=_Orders[kind])  # type: ignore[valid-type]
    logs.configure(f"mynah {orders.name}")
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        run(orders.settings)
    except MynahError as error:
        os.write(last_words, str(error).encode(errors="replace"))
        sys.exit(error.exit_code)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)
