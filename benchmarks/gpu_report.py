"""Run the GPU's tests, its benchmarks and a short soak, within ten minutes.

    python -m benchmarks.gpu_report [FOLDER] [--only STEP ...] [--rehearse]

Each step's output is printed, and kept in FOLDER. A step that fails or runs out of time does not
stop the others. Models are written and converted while the tests run, and take 20 GB of disk.
The steps of `--only` share the whole ten minutes. `--rehearse` runs the same steps on the
CPU provider, with small stand-ins.
"""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from mynah_cluster.host.cleanup import process_group
from mynah_cluster.table import print_table

_SECONDS, _STOP_SECONDS = 590, 5
_MYNAH, _PASSED = "mynah_cluster", "passed"
# The module that writes each model, and its size on a GPU.
_MODELS = {
    "pocket": ("stand_in", "deep"),
    "magpie": ("magpie_stand_in", "full"),
    "breeze": ("breeze_stand_in", "full"),
    "kokoro": ("kokoro_folders", ""),
}

Command = list[object]  # a Python module and its arguments


@dataclass(frozen=True)
class Step:
    """A command, its share of the time, and the model that it needs."""

    share: int
    command: Command
    model: str | None = None


def steps(models: Path, rehearses: bool) -> dict[str, Step]:
    device = _device_flags(rehearses)
    wide, streams = (2, 1) if rehearses else (256, 1536)

    def bench(share: int, model: str, *flags: object) -> Step:
        command = [_MYNAH, "bench", "--model", models / model, *device, "--cores", 1]
        return Step(share, [*command, "--seconds", 1, "--rounds", 3, *flags], model)

    fast = "--perf-mode", "fast"
    peer = [sys.executable, "-m", "benchmarks.reference", "peer", str(models / "kokoro")]
    peer[:0] = ["env", f"PEER_DEVICE={'cpu' if rehearses else 'cuda'}"]
    soak = [_MYNAH, "qualify", "--model", models / "pocket", *device, *fast, "--no-listen"]
    soak += ["--threads", 2, "--start-streams", streams, "--max-streams", streams]
    soak += ["--screen-seconds", 20, "--soak-seconds", 20, "-o", models / "profile.toml"]
    return {
        "doctor": Step(5, [_MYNAH, "doctor"]),
        "tests": Step(170, ["pytest", "-m", "gpu", "tests/gpu", "tests/runtime", "-v"]),
        "pocket": bench(55, "pocket", *fast, "--rows", 1, wide, 4 * wide),
        "kokoro": bench(
            45, "kokoro", *fast, "--rows", 1, wide // 16 + 1, "--peer", shlex.join(peer)
        ),
        "magpie": bench(35, "magpie", *fast, "--rows", 1),
        "breeze": bench(100, "breeze", *fast, "--compare", "--rows", 1, "--outputs", 1),
        "soak": Step(130, soak, "pocket"),
        "contiguous": bench(50, "pocket", "--compare", "--contiguous-kv", "--rows", wide),
    }


def preparation(folder: Path, rehearses: bool) -> list[Command]:
    """Return the commands that write a model and convert it."""
    writer, size = _MODELS[folder.name]
    pull = [_MYNAH, "pull", folder, *_device_flags(rehearses), "--perf-mode", "fast"]
    return [[f"tests.support.{writer}", folder, "small" if rehearses else size], pull]


def _device_flags(rehearses: bool) -> list[str]:
    return ["--precision", "f16"] if rehearses else ["--device", "cuda"]


def run(commands: list[Command], deadline: float, log: Path) -> str:
    """Run commands in turn, until one fails or the deadline passes. Return the result's name."""
    with log.open("w") as file:
        for command in commands:
            arguments = [sys.executable, "-u", "-m", *map(str, command)]
            with process_group(arguments, stdout=file, stderr=file) as process:
                try:
                    if process.wait(deadline - _STOP_SECONDS - time.monotonic()):
                        return "FAILED"
                except subprocess.TimeoutExpired:
                    process.send_signal(signal.SIGINT)  # so that it stops its servers
                    time.sleep(_STOP_SECONDS)
                    return "OUT OF TIME"
    return _PASSED


def report(plan: dict[str, Step], models: Path, logs: Path, rehearses: bool) -> list[list[str]]:
    """Run the steps, and return a row for each. Time that one leaves goes to those after it."""
    deadline, rows = time.monotonic() + _SECONDS, []
    with ThreadPoolExecutor(len(_MODELS)) as pool:
        prepared = {
            name: pool.submit(
                run, preparation(models / name, rehearses), deadline, logs / f"{name}-model.log"
            )
            for name in {step.model for step in plan.values() if step.model}
        }
        for number, (name, step) in enumerate(plan.items()):
            if step.model:
                pool.shutdown()  # or a conversion would disturb the timing
            start, log = time.monotonic(), logs / f"{name}.log"
            if step.model and prepared[step.model].result() != _PASSED:
                result, log = "NO MODEL", logs / f"{step.model}-model.log"
            else:
                share = step.share / sum(each.share for each in [*plan.values()][number:])
                result = run([step.command], start + max(15, share * (deadline - start)), log)
            rows.append([name, result, f"{time.monotonic() - start:.0f}"])
            print(f"== {name}\n{log.read_text()}", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", dest="steps", nargs="+", default=[], metavar="STEP")
    parser.add_argument("folder", nargs="?", type=Path, default=Path("build/gpu-report"))
    parser.add_argument("--rehearse", action="store_true")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MYNAH_CACHE"] = f"{scratch}/cache"
        plan = steps(Path(scratch), given.rehearse)
        if unknown := set(given.steps) - plan.keys():
            parser.error(f"{min(unknown)} is not among the steps: {', '.join(plan)}")
        plan = {name: plan[name] for name in given.steps or plan}
        rows = report(plan, Path(scratch), given.folder, given.rehearse)
    print_table(["step", "result", "seconds"], rows)
    sys.exit(any(result != _PASSED for _, result, _ in rows))


if __name__ == "__main__":
    main()
