"""Temporary folders and subprocesses that are removed even if this process gets SIGKILL.

For each, a detached shell waits on a pipe from this process, and cleans up if that closes early.
"""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

# A background job's standard input is /dev/null, so the pipe moves to descriptor 3.
_WAIT_THEN_RUN = 'exec 3<&0; { read -r line <&3 || "$@"; } &'


@contextmanager
def temporary_folder(parent: str | None = None) -> Iterator[Path]:
    """Make a folder that only this user can enter."""
    folder = tempfile.TemporaryDirectory(prefix="mynah-", dir=parent)
    path = Path(folder.name).absolute()
    with _if_killed("rm", "-rf", "--", str(path)), folder:
        yield path


@contextmanager
def process_group(command: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """Start a command in a process group of its own, and kill that whole group afterwards."""
    process = subprocess.Popen(command, text=True, process_group=0, **options)
    with _if_killed("kill", "-s", "KILL", "--", f"-{process.pid}"):
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


@contextmanager
def _if_killed(*command: str) -> Iterator[None]:
    """Have a command run if this process dies within the block."""
    read_end, write_end = os.pipe()
    try:
        with suppress(OSError):  # an image may have no shell
            subprocess.run(
                ["/bin/sh", "-c", _WAIT_THEN_RUN, "mynah-cleanup", *command],
                stdin=read_end,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        yield
    finally:
        os.write(write_end, b"\n")
        os.close(write_end)
        os.close(read_end)
