"""Time contenders in alternating rounds, each as one pinned process per core.

A contender is a program. It reads a line of JSON with "texts", gets ready and prints a line. Then,
for each number of seconds that it reads, it speaks the texts in a loop for about that long and
prints its audio seconds per second.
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
from mynah_cluster.host.cpus import pin
from mynah_cluster.qualify import bank

PEER = "peer"
REFUSAL = "refused: "  # how ours begin the line that says why they cannot start


@dataclass(frozen=True)
class Candidate:
    name: str
    command: Sequence[str]
    job: dict[str, Any] = field(default_factory=dict)


def ours(model: PreparedModel, rows: int, name: str | None = None) -> Candidate:
    command = [sys.executable, "-P", "-m", f"{__package__}.bench_runner"]
    job = {"model": msgspec.to_builtins(model), "rows": rows}
    return Candidate(name or f"{rows} row{'s' * (rows != 1)}", command, job)


def peer(command: Sequence[str]) -> Candidate:
    return Candidate(PEER, command)


class Costs(msgspec.Struct):
    """Where one of our contenders spent its time."""

    ms_an_audio_second: dict[str, float]  # by stage
    # The audio seconds a second that its multiply-adds alone would allow: all at this core's best
    # rate for f32, and then with the int8 ones at their own, higher, best. None on a GPU, and on
    # our kernels.
    matmul_limit: float | None
    mixed_matmul_limit: float | None
    private_mb: float
    pss_mb: float


@dataclass
class Result:
    rates: list[float] = field(default_factory=list)  # the mean per core, round by round
    costs: Costs | None = None


def run_rounds(
    contenders: Sequence[Candidate],
    cpus: Sequence[int],
    seconds: float,
    rounds: int,
    with_costs: bool = True,
) -> dict[str, Result]:
    """Taking turns shares the host's noise out among the contenders."""
    with ExitStack() as stack:
        teams = {}
        for each in contenders:
            teams[each.name] = [stack.enter_context(pinned(each.command, cpu)) for cpu in cpus]
            initialize(each, teams[each.name])
        results = {name: Result() for name in teams}
        for _ in range(rounds):
            for name, team in teams.items():
                answers = ask(name, team, str(seconds))
                try:
                    results[name].rates.append(sum(map(float, answers)) / len(team))
                except ValueError as error:
                    raise MynahError(f"the contender {name!r} printed no rate: {error}") from None
                if not results[name].rates[-1] > 0:
                    raise MynahError(f"the contender {name!r} made no audio")
        for name in (name for name in teams if name != PEER and with_costs):
            results[name].costs = msgspec.json.decode(
                ask(name, teams[name], "costs")[0], type=Costs
            )
        return results


@contextmanager
def pinned(command: Sequence[str], cpu: int) -> Iterator[subprocess.Popen[str]]:
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | ONE_THREAD,
            preexec_fn=partial(pin, 0, [cpu]),
            process_group=0,
        )
    except OSError as error:
        raise MynahError(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


def initialize(contender: Candidate, team: Sequence[subprocess.Popen[str]]) -> None:
    """Returns once they are ready."""
    ask(contender.name, team, json.dumps(contender.job | {"texts": bank.TEXTS}))


def ask(name: str, team: Sequence[subprocess.Popen[str]], line: str) -> list[str]:
    for process in team:
        with suppress(BrokenPipeError):
            print(line, file=process.stdin, flush=True)
    answers = [process.stdout.readline() if process.stdout else "" for process in team]
    if not all(answers):
        raise MynahError(f"the contender {name!r} exited early")
    if answers[0].startswith(REFUSAL):
        raise ConfigError(answers[0].removeprefix(REFUSAL).strip())
    return answers
