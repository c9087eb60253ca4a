"""Benchmark programs in alternating rounds, each as one pinned process per core.

A candidate program reads a line of JSON with "texts", loads its model and prints a line. Then, for
each number of seconds that it reads, it speaks the texts in a loop for about that long and prints
its audio seconds per second.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.errors import ConfigError, MynahError
from mynah_cluster.host.children import ONE_THREAD
from mynah_cluster.host.cleanup import process_group
from mynah_cluster.host.cpus import pin
from mynah_cluster.qualify import bank

PEER = "peer"
ERROR_PREFIX = "refused: "  # starts the line in which `bench_runner` says why it cannot start


@dataclass(frozen=True)
class Candidate:
    """A program to benchmark, and the fields to add to its first line of input."""

    name: str
    command: Sequence[str]
    job: dict[str, Any] = field(default_factory=dict)


def ours(model: PreparedModel, rows: int, name: str | None = None) -> Candidate:
    """Return a candidate that runs one of our models with `rows` concurrent streams."""
    command = [sys.executable, "-P", "-m", f"{__package__}.bench_runner"]
    job = {"model": msgspec.to_builtins(model), "rows": rows}
    return Candidate(name or f"{rows} row{'s' * (rows != 1)}", command, job)


def peer(command: Sequence[str]) -> Candidate:
    """Return a candidate that runs another program, for comparison."""
    return Candidate(PEER, command)


class Costs(msgspec.Struct):
    """Where one of our candidates spent its time and memory."""

    ms_an_audio_second: dict[str, float]  # by stage
    # Audio seconds per second if only the multiply-adds took time. The first has them all at this
    # core's peak f32 rate; the second has the int8 ones at the peak int8 rate. Both are None on a
    # GPU and on our own kernels.
    matmul_limit: float | None
    mixed_matmul_limit: float | None
    private_mb: float
    pss_mb: float


@dataclass
class Result:
    """One candidate's measurements."""

    rates: list[float] = field(default_factory=list)  # the mean per core, round by round
    costs: Costs | None = None


def run_rounds(
    candidates: Sequence[Candidate],
    cpus: Sequence[int],
    seconds: float,
    rounds: int,
    with_costs: bool = True,
) -> dict[str, Result]:
    """Time the candidates in turns, so that the host's noise affects them all alike."""
    with ExitStack() as stack:
        running = {}
        for each in candidates:
            running[each.name] = [stack.enter_context(pinned(each.command, cpu)) for cpu in cpus]
            initialize(each, running[each.name])
        results = {name: Result() for name in running}
        for _ in range(rounds):
            for name, processes in running.items():
                answers = ask(name, processes, str(seconds))
                try:
                    results[name].rates.append(sum(map(float, answers)) / len(processes))
                except ValueError as error:
                    raise MynahError(f"the candidate {name!r} printed no rate: {error}") from None
                if not results[name].rates[-1] > 0:
                    raise MynahError(f"the candidate {name!r} made no audio")
        for name in (name for name in running if name != PEER and with_costs):
            results[name].costs = msgspec.json.decode(
                ask(name, running[name], "costs")[0], type=Costs
            )
        return results


@contextmanager
def pinned(command: Sequence[str], cpu: int) -> Iterator[subprocess.Popen[str]]:
    """Run a command on one CPU, and kill it and its children on exit."""
    starting = process_group(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | ONE_THREAD,
        preexec_fn=partial(pin, 0, [cpu]),
    )
    with ExitStack() as stack:
        try:
            process = stack.enter_context(starting)
        except OSError as error:
            raise MynahError(f"cannot run {command[0]}: {error.strerror}") from None
        yield process


def initialize(candidate: Candidate, processes: Sequence[subprocess.Popen[str]]) -> None:
    """Send the job and the texts to a candidate's processes, and wait until they are ready."""
    ask(candidate.name, processes, json.dumps(candidate.job | {"texts": bank.TEXTS}))


def ask(name: str, processes: Sequence[subprocess.Popen[str]], line: str) -> list[str]:
    """Send a line to every process, and return each one's reply."""
    for process in processes:
        with suppress(BrokenPipeError):
            print(line, file=process.stdin, flush=True)
    answers = [process.stdout.readline() if process.stdout else "" for process in processes]
    if not all(answers):
        raise MynahError(f"the candidate {name!r} exited early")
    if answers[0].startswith(ERROR_PREFIX):
        raise ConfigError(answers[0].removeprefix(ERROR_PREFIX).strip())
    return answers
