"""Run a soak test with Locust, in a subprocess because importing Locust patches sockets."""

import socket
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from mynah_cluster import shipped
from mynah_cluster.errors import MynahError
from mynah_cluster.host.cleanup import process_group, temporary_folder
from mynah_cluster.profiles.schema import Gates
from mynah_cluster.qualify.report import SoakReport
from mynah_cluster.qualify.verdict import Verdict

DEFAULT_WARM_UP_SECONDS = 10


class SoakError(MynahError):
    """A soak could not run, or its report could not be written."""

    exit_code = Verdict.INCONCLUSIVE.exit_code  # as 1 would read as MARGINAL


@dataclass(frozen=True)
class Soak:
    """The settings of one soak test."""

    url: str
    streams: int
    seconds: int
    warm_up: int = DEFAULT_WARM_UP_SECONDS
    model: str | None = None
    voices: Sequence[str] = ()
    sample_rate: int = 24_000
    processes: int = 1
    gates: Gates = field(default_factory=Gates)
    fail_fast: bool = False  # whether it ends once it can no longer be GOOD


def run(soak: Soak) -> SoakReport:
    """Run the soak and return its report. Progress goes to standard error."""
    with temporary_folder() as scratch:
        result = scratch / "report.json"
        flags = {
            "locustfile": shipped.folder("loadtest") / "locustfile.py",
            "host": soak.url,
            "users": soak.streams,
            # Streams arrive over the first half of the warm-up.
            "spawn-rate": min(100, max(1, 2 * soak.streams / max(1, soak.warm_up))),
            "loglevel": "WARNING",
            "measure-seconds": soak.seconds,
            "warm-up": soak.warm_up,
            "speech-model": soak.model or "",
            "voices": ",".join(soak.voices),
            "sample-rate": soak.sample_rate,
            "gates": msgspec.json.encode(soak.gates).decode(),
            "report-json": result,
        }
        if soak.processes > 1:
            flags |= {"processes": soak.processes, "master-bind-host": "127.0.0.1"}
            flags |= dict.fromkeys(["master-bind-port", "master-port"], free_port())
        command = [sys.executable, "-P", "-m", "locust", "--headless", "--only-summary"]
        command += [f"--{name}={value}" for name, value in flags.items()]
        command += ["--fail-fast"] * soak.fail_fast
        # In the scratch folder, so that no locust.conf of the caller's applies.
        with process_group(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, cwd=scratch
        ) as locust:
            try:
                locust.wait()
            finally:
                locust.terminate()
                locust.wait()  # it writes to the scratch folder as it quits
        if not result.exists():
            raise SoakError(f"Locust exited with {locust.returncode}, and wrote no report")
        return msgspec.json.decode(result.read_bytes(), type=SoakReport)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
