"""Run `mynah serve` on a free loopback port for the duration of a measurement."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mynah_cluster.errors import MynahError
from mynah_cluster.host.cleanup import process_group

_INHERITED = ("MYNAH_CACHE", "MYNAH_TILE")  # these describe the host, not the server


class StartError(MynahError):
    """The server exited before it was ready."""

    server_exit_code: int | None = None


@contextmanager
def served(*flags: object, checkout: Path | None = None) -> Iterator[tuple[str, int]]:
    """Start a server with these flags, and yield its URL and process id once it is ready.

    `checkout` is a folder with the code to run, in place of the installed package.
    """
    command = [sys.executable, "-P", "-m", "mynah_cluster", "serve", "--host=127.0.0.1", "--port=0"]
    # Only the flags may configure what is measured.
    env = {k: v for k, v in os.environ.items() if not k.startswith("MYNAH_") or k in _INHERITED}
    if checkout:
        env["PYTHONPATH"] = str(checkout)
    command += ["--quiet", *map(str, flags)]
    # In a group of its own, so that a shell's SIGHUP does not replace its workers in mid-trial.
    with process_group(command, stdout=subprocess.PIPE, env=env) as process:
        try:
            lines = process.stdout or ()
            found = next(filter(None, (re.search(r"curl (\S+)/v1/", x) for x in lines)), None)
            if found is None:
                error = StartError(f"the server exited with {process.wait()} before it was ready")
                error.server_exit_code = process.returncode
                raise error
            yield found[1], process.pid
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()
