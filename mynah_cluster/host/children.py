"""Child processes that cannot outlive their parent, and that it can tell to be working.

A child reads its settings from standard input, and ends its whole process group when that pipe
closes. Its standard output carries a zero byte for each heartbeat. If it fails with a message for
the user, that follows, so that the parent can show it once however many children fail alike.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from mynah_cluster import logs
from mynah_cluster.errors import MynahError
from mynah_cluster.host.cpus import pin

Settings = TypeVar("Settings")

# NumPy and the tokenizer would each start a thread per CPU of the machine, and never need one.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
_BEAT = b"\0"
_PR_SET_PDEATHSIG = 1


class _Orders(msgspec.Struct, Generic[Settings]):
    name: str
    settings: Settings
    restarts: int
    log_format: logs.Format


class Child:
    def __init__(
        self,
        name: str,
        module: str,
        settings: object,
        restarts: int = 0,
        *,
        cpus: Sequence[int] = (),
        fds: Sequence[int] = (),
        environment: Mapping[str, str] = {},
    ) -> None:
        self._output, written = os.pipe()
        os.set_blocking(self._output, False)
        self._message = b""
        # In a session of its own, Ctrl-C reaches the parent alone, which stops things in order.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=written,
            env={**os.environ, **ONE_THREAD, **environment},
            pass_fds=fds,
            start_new_session=True,
        )
        os.close(written)
        self.pid = self._process.pid
        if cpus:
            pin(self.pid, cpus)  # it starts no thread before it has its settings
        if self._process.stdin:
            orders = _Orders(name, settings, restarts, logs.current_format())
            with suppress(BrokenPipeError):
                self._process.stdin.write(msgspec.json.encode(orders) + b"\n")
                self._process.stdin.flush()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def has_beaten(self) -> bool:
        """Since the last call."""
        with suppress(BlockingIOError):
            output = os.read(self._output, 1 << 20)
            self._message += output.replace(_BEAT, b"")
            return _BEAT in output
        return False

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def kill(self) -> str:
        """End the child and all that it started, and return its message, if it left one."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.communicate()
        self.has_beaten()
        os.close(self._output)
        return self._message.decode(errors="replace")


@dataclass(frozen=True)
class Parent:
    """What a child has of its parent."""

    restarts: int  # of the children before this one
    _pipe: int

    def beat(self) -> None:
        """Call this from the main loop. The first call says that the child is ready."""
        with suppress(BlockingIOError):
            os.write(self._pipe, _BEAT)


def run_as_child(
    run: Callable[[Settings, Parent], None], kind: type[Settings], *, forks: bool = False
) -> None:
    pipe = os.dup(sys.stdout.fileno())
    os.set_blocking(pipe, False)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if sys.platform == "linux" and not forks:
        # This works on a child that is frozen too. One that forks must end its group itself.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if not (line := sys.stdin.buffer.readline()):
        return  # the parent is already gone
    orders = msgspec.json.decode(line, type=_Orders[kind])  # type: ignore[valid-type]
    logs.configure(f"mynah {orders.name}", orders.log_format)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        run(orders.settings, Parent(orders.restarts, pipe))
    except MynahError as error:
        os.write(pipe, str(error).encode(errors="replace"))
        sys.exit(error.exit_code)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)
