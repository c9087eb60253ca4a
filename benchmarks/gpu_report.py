"""Run the GPU's tests, its benchmarks and a short soak, within ten minutes.

    python -m benchmarks.gpu_report [FOLDER] [--rehearse]

Each step's output is printed, and kept in FOLDER. A step that fails or runs out of time does not
stop the others. `--rehearse` runs the same steps on the CPU provider, with a small stand-in.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mynah_cluster.host.cleanup import process_group
from mynah_cluster.table import print_table

_STOP_SECONDS = 5


def steps(model: str, folder: Path, rehearses: bool) -> dict[str, tuple[int, list[object]]]:
    """Return each step's limit in seconds, and its module and arguments."""
    mynah, device = "mynah_cluster", ["--precision", "f16"] if rehearses else ["--device", "cuda"]
    size, rows, streams = ("small", [1, 2], 1) if rehearses else ("deep", [1, 64, 512], 512)
    bench = [mynah, "bench", "--model", model, *device, "--cores", 1, "--seconds", 1, "--rounds", 2]
    qualify = [mynah, "qualify", "--model", model, *device, "--no-listen", "--threads", 2]
    qualify += ["--start-streams", streams, "--max-streams", streams, "--cuda-graphs"]
    qualify += ["--screen-seconds", 20, "--soak-seconds", 20, "-o", folder / "profile.toml"]
    option = "--int8-kv" if rehearses else "--cuda-graphs"
    return {
        "doctor": (15, [mynah, "doctor"]),
        "tests": (210, ["pytest", "-m", "gpu", "tests/gpu", "-v"]),
        "stand-in": (25, ["tests.support.stand_in", model, size]),
        "bench": (100, [*bench, "--rows", *rows]),
        "option": (70, [*bench, "--compare", option, "--rows", rows[1]]),
        "soak": (150, qualify),
    }


def run(command: list[object], seconds: int, log: Path) -> str:
    arguments = [sys.executable, "-u", "-m", *map(str, command)]
    with log.open("w") as file, process_group(arguments, stdout=file, stderr=file) as process:
        try:
            return "passed" if process.wait(seconds) == 0 else "FAILED"
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)  # so that it stops the servers that it started
            time.sleep(_STOP_SECONDS)
            return "OUT OF TIME"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build/gpu-report"))
    parser.add_argument("--rehearse", action="store_true")
    given, results = parser.parse_args(), []
    given.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        plan = steps(f"{scratch}/stand-in", Path(scratch), given.rehearse)
        for name, (seconds, command) in plan.items():
            start, log = time.monotonic(), given.folder / f"{name}.log"
            results.append([name, run(command, seconds, log), f"{time.monotonic() - start:.0f}"])
            print(f"== {name}\n{log.read_text()}", flush=True)
    print_table(["step", "result", "seconds"], results)
    sys.exit(any(result != "passed" for _, result, _ in results))


if __name__ == "__main__":
    main()
