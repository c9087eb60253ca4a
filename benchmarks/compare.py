"""Compare our server with a reference package, on the same cores in one run.

    .venv-reference/bin/python -m benchmarks.compare MODEL throughput first-audio capacity

MODEL is a Pocket folder, a Piper .onnx or a Kokoro folder. `capacity` is for Pocket.
"""

import os
import socket
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import psutil
import requests

from benchmarks import reference
from mynah_cluster.host import cpus, machine
from mynah_cluster.qualify import bank, bench, soak
from mynah_cluster.qualify.report import SoakReport
from mynah_cluster.qualify.server import served
from mynah_cluster.qualify.verdict import Verdict

SECONDS = int(os.environ.get("SECONDS_A_ROUND", "30"))
ROUNDS = int(os.environ.get("ROUNDS", "3"))
STREAMS_PER_CORE = {"pocket": 4, "piper": 2, "kokoro": 2}
FIRST_AUDIO_TEXTS = bank.TEXTS[:24]  # the bank's mix: six short, fifteen medium and three long
CPUS = cpus.detect().usable
REFERENCE = [sys.executable, reference.__file__]


def cpu_seconds(server: psutil.Process) -> np.ndarray:
    """Return the CPU time so far of the front door and router, and that of the workers."""

    def of(*roles: str) -> float:
        children = server.children(recursive=True)
        chosen = (p for p in children if any(role in p.cmdline()[-1] for role in roles))
        return sum(sum(process.cpu_times()[:2]) for process in chosen)

    return np.array([of("frontdoor", "router"), of("worker")])


def summary(ours: list[float], theirs: list[float], ratios: list[float]) -> str:
    return (
        f"{statistics.median(ours):.2f} audio-s/s against {statistics.median(theirs):.2f}: "
        f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def screen(url: str, streams: int) -> SoakReport:
    """Run a short soak and print the gates that it misses. Exit if it tells nothing."""
    report = soak.run(soak.Soak(url, streams, SECONDS, warm_up=3))
    missed = [f"{gate.name} {gate.value:.3g}" for gate in report.gates if not gate.holds]
    print(f"  {report.title}", *missed, sep="; ", flush=True)
    if not report.figures.requests:
        sys.exit("that server answered no request")
    if report.verdict is Verdict.INCONCLUSIVE:
        sys.exit("raise SECONDS_A_ROUND, or stop other work on this host")
    return report


def throughput(model: str, url: str, server: psutil.Process) -> None:
    """Compare throughput. Each of our rounds runs between two of the peer's, on every core."""
    streams = STREAMS_PER_CORE[reference.engine_of(Path(model))] * len(CPUS)
    peer = bench.peer([*REFERENCE, "peer", model])

    with ExitStack() as stack:
        processes = [stack.enter_context(bench.pinned(peer.command, cpu)) for cpu in CPUS]
        bench.initialize(peer, processes)

        def peer_round() -> float:
            return sum(map(float, bench.ask(peer.name, processes, str(SECONDS / 2))))

        before = cpu_seconds(server)
        ours, theirs = [], [peer_round()]
        for _ in range(ROUNDS):
            ours.append(soak.run(soak.Soak(url, streams, SECONDS, warm_up=3)).figures.throughput)
            theirs.append(peer_round())
    serving, working = cpu_seconds(server) - before
    ratios = [2 * rate / sum(pair) for rate, pair in zip(ours, pairwise(theirs), strict=True)]
    print(
        f"throughput at {streams} streams: {summary(ours, theirs, ratios)}; "
        f"front door and router: {serving / (serving + working):.1%} of the CPU"
    )


def first_audio(model: str, url: str, server: psutil.Process) -> None:
    """Compare time to first audio, and also audio length, since the two pause differently."""
    ours, theirs = [], []
    with (
        requests.Session() as session,
        bench.pinned([*REFERENCE, "first-audio", model], CPUS[0]) as peer,
    ):
        peer.stdout.readline()
        for text in FIRST_AUDIO_TEXTS:
            start, body = time.monotonic(), {"input": text, "stream": True}
            chunks = session.post(f"{url}/v1/tts", json=body, stream=True).iter_content(None)
            first = next(chunks)
            ours.append((time.monotonic() - start, (len(first) + sum(map(len, chunks))) / 48_000))
            theirs.append(tuple(map(float, bench.ask(bench.PEER, [peer], text)[0].split())))
    for average in (statistics.median, statistics.mean):
        our, their = (1e3 * average(delay for delay, _ in side) for side in (ours, theirs))
        print(
            f"first audio, {average.__name__}: {our:.0f} ms against {their:.0f}: {our / their:.2f}x"
        )
    our, their = (sum(seconds for _, seconds in side) for side in (ours, theirs))
    print(f"audio for the same texts: {our:.1f} s against {their:.1f}: {our / their:.2f}x")


def capacity(model: str, url: str, server: psutil.Process) -> None:
    """Find the reference's highest GOOD level, and test ours at three and four times that."""

    def is_good(at: str, streams: int) -> bool:
        return screen(at, streams).verdict is Verdict.GOOD

    port = soak.free_port()
    with subprocess.Popen([*REFERENCE, "serve", model, str(port)]) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.2)
            # It has one process, but its threads can fill every core.
            theirs = next(n for n in count(len(CPUS)) if not is_good(f"127.0.0.1:{port}", n)) - 1
        finally:
            process.kill()
    held = [factor for factor in (3, 4) if is_good(url, factor * max(1, theirs))]
    print(f"capacity: the reference holds at most {theirs}; we hold {held} times that")


if __name__ == "__main__":
    measures = {"throughput": throughput, "first-audio": first_audio, "capacity": capacity}
    print(machine.detect().cpu_name)
    with served("--model", sys.argv[1]) as (address, pid):
        for name in sys.argv[2:]:
            measures[name](sys.argv[1], address, psutil.Process(pid))
