"""Start child processes that send heartbeats and cannot outlive their parent.

A child reads its settings from standard input, and kills its whole process group when that pipe
closes. It writes a zero byte to standard output for each heartbeat. If it fails with a message for
the user, it writes that too, so that the parent can show it once when many children fail alike.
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
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from mynah_cluster import logs
from mynah_cluster.errors import ConfigError, MynahError, quoted
from mynah_cluster.host.cpus import pin

Settings = TypeVar("Settings")

# NumPy and the tokenizer would each start a thread per CPU of the machine, and never need one.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
LATE_SECONDS = 1.0  # a front door that is silent for this long gets a spare beside it
_HEARTBEAT = b"\0"
_PR_SET_PDEATHSIG = 1
_NICENESS = 10


class _Startup(msgspec.Struct, Generic[Settings]):
    """The line of JSON that a child reads when it starts."""

    name: str
    settings: Settings
    restarts: int
    log_format: logs.Format


class Child:
    """The parent's handle on a child process that runs `python -m module`."""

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
        try:
            startup = msgspec.json.encode(_Startup(name, settings, restarts, logs.current_format()))
        except UnicodeEncodeError as error:
            raise ConfigError(f"a setting is not valid UTF-8: {quoted(error.object)}") from None
        self._output, write_end = os.pipe()
        os.set_blocking(self._output, False)
        self._message = b""
        # With a new session, Ctrl-C reaches only the parent, which then stops children in order.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=write_end,
            env={**os.environ, **ONE_THREAD, **environment},
            pass_fds=fds,
            start_new_session=True,
        )
        os.close(write_end)
        self.pid = self._process.pid
        if cpus:
            pin(self.pid, cpus)  # it starts no thread before it has its settings
        if self._process.stdin:
            with suppress(BrokenPipeError):
                self._process.stdin.write(startup + b"\n")
                self._process.stdin.flush()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def has_beaten(self) -> bool:
        """Whether the child has sent a heartbeat since the last call."""
        with suppress(BlockingIOError):
            output = os.read(self._output, 1 << 20)
            self._message += output.replace(_HEARTBEAT, b"")
            return _HEARTBEAT in output
        return False

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def kill(self) -> str:
        """Kill the child's process group, and return its error message, if it wrote one."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.communicate()
        self.has_beaten()
        os.close(self._output)
        return self._message.decode(errors="replace")


@dataclass(frozen=True)
class Parent:
    """A child's handle on its parent."""

    restarts: int  # how many times this child has been restarted
    _pipe: int

    def beat(self) -> None:
        """Send a heartbeat. Call it from the main loop; the first call reports readiness."""
        with suppress(BlockingIOError):
            os.write(self._pipe, _HEARTBEAT)

    def reply(self, text: bytes) -> None:
        """Send a result or an error message, which the parent's `Child.kill` returns."""
        os.set_blocking(self._pipe, True)
        with suppress(BrokenPipeError), open(self._pipe, "wb", closefd=False) as pipe:
            pipe.write(text)


def die_with_parent() -> None:
    """Have Linux kill this process when its parent ends, even if this one is frozen."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def lower_priority() -> None:
    """Take only a tenth of a CPU that a worker is using."""
    os.nice(_NICENESS)
    with suppress(OSError):  # Linux may share time among sessions first, and we have our own
        Path("/proc/self/autogroup").write_text(str(_NICENESS))


def run_as_child(
    run: Callable[[Settings, Parent], None], kind: type[Settings], *, forks: bool = False
) -> None:
    """Read settings of type `kind` from the parent, and call `run` with them.

    `forks` is for a child whose own children do not call `die_with_parent`. It must outlive its
    parent for long enough to kill them.
    """
    pipe = os.dup(sys.stdout.fileno())
    os.set_blocking(pipe, False)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if not forks:
        die_with_parent()
    if not (line := sys.stdin.buffer.readline()):
        return  # the parent is already gone
    startup = msgspec.json.decode(line, type=_Startup[kind])  # type: ignore[valid-type]
    logs.configure(f"mynah {startup.name}", startup.log_format)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    parent = Parent(startup.restarts, pipe)
    try:
        run(startup.settings, parent)
    except MynahError as error:
        parent.reply(str(error).encode(errors="replace"))
        sys.exit(error.exit_code)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)
