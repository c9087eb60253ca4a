"""A `mynah serve` of our own on a free loopback port, for the length of a measurement."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mynah_cluster.errors import MynahError

_OF_THE_HOST = ("MYNAH_CACHE", "MYNAH_TILE")


@contextmanager
def served(*flags: object) -> Iterator[tuple[str, int]]:
    """Its URL and its process id."""
    command = [sys.executable, "-P", "-m", "mynah_cluster", "serve", "--host=127.0.0.1", "--port=0"]
    # What is measured must follow from the flags alone.
    env = {k: v for k, v in os.environ.items() if not k.startswith("MYNAH_") or k in _OF_THE_HOST}
    command += ["--quiet", *map(str, flags)]
    # In a group of its own, so that a shell's SIGHUP does not replace its workers in mid-trial.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=env, process_group=0
    ) as process:
        try:
            lines = process.stdout or ()
            found = next(filter(None, (re.search(r"curl (\S+)/v1/", x) for x in lines)), None)
            if found is None:
                raise MynahError(f"the server exited with {process.wait()} before it was ready")
            yield found[1], process.pid
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()
