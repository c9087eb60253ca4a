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
from mynah_cluster.errors import MynahError
from mynah_cluster.host.children import ONE_THREAD
from mynah_cluster.host.cpus import pin

PEER = "peer"
TEXTS = (
    "Your table is ready, and the kitchen closes at ten this evening.",
    "The next train to the airport leaves from the second platform.",
    "I have moved your appointment to Thursday morning at nine.",
    "Please hold the line while I look up the details of your order.",
    "The parcel was left with a neighbour across the road today.",
    "There will be light rain at first, and then a bright afternoon.",
    "Would you like me to send a copy of the receipt to your phone?",
    "Turn left after the bridge, and the library is on your right.",
)


@dataclass(frozen=True)
class Contender:
    name: str
    command: Sequence[str]
    job: dict[str, Any] = field(default_factory=dict)


def ours(model: PreparedModel, rows: int) -> Contender:
    command = [sys.executable, "-P", "-m", f"{__package__}.contender"]
    job = {"model": msgspec.to_builtins(model), "rows": rows}
    return Contender(f"{rows} row{'s' * (rows != 1)}", command, job)


def peer(command: Sequence[str]) -> Contender:
    return Contender(PEER, command)


def race(
    contenders: Sequence[Contender], cpus: Sequence[int], seconds: float, rounds: int
) -> dict[str, list[float]]:
    """Each contender's mean rate per core, round by round. Taking turns shares out the noise."""
    with ExitStack() as stack:
        teams = {}
        for each in contenders:
            teams[each.name] = [stack.enter_context(_pinned(each.command, cpu)) for cpu in cpus]
            _ask(each.name, teams[each.name], json.dumps(each.job | {"texts": TEXTS}))
        rates: dict[str, list[float]] = {name: [] for name in teams}
        for _ in range(rounds):
            for name, team in teams.items():
                answers = _ask(name, team, str(seconds))
                try:
                    rates[name].append(sum(map(float, answers)) / len(team))
                except ValueError as error:
                    raise MynahError(f"the contender {name!r} printed no rate: {error}") from None
        return rates


@contextmanager
def _pinned(command: Sequence[str], cpu: int) -> Iterator[subprocess.Popen[str]]:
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


def _ask(name: str, team: Sequence[subprocess.Popen[str]], line: str) -> list[str]:
    for process in team:
        with suppress(BrokenPipeError):
            print(line, file=process.stdin, flush=True)
    answers = [process.stdout.readline() if process.stdout else "" for process in team]
    if not all(answers):
        raise MynahError(f"the contender {name!r} exited early")
    return answers
