"""Our server beside a reference package, on the same cores in one run.

    .venv-reference/bin/python -m benchmarks.compare MODEL throughput first-audio capacity

MODEL is a Pocket folder or a Piper .onnx. `capacity` is for Pocket.
"""

import os
import socket
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from itertools import count

import psutil
import requests

from benchmarks import reference
from mynah_cluster.host import cpus
from mynah_cluster.qualify import bench, soak
from mynah_cluster.qualify.server import served
from mynah_cluster.qualify.verdict import Verdict

SECONDS = int(os.environ.get("SECONDS_A_ROUND", "30"))
CPUS = cpus.detect().usable
REFERENCE = [sys.executable, reference.__file__]


def throughput(model: str, url: str, server: psutil.Process) -> None:
    def theirs() -> float:
        peer = bench.peer([*REFERENCE, "peer", model])
        return bench.race([peer], CPUS, SECONDS / 2, rounds=1)[bench.PEER].rates[0] * len(CPUS)

    def cpu_seconds(*roles: str) -> float:
        family = server.children(recursive=True)
        chosen = (p for p in family if any(role in p.cmdline()[-1] for role in roles))
        return sum(sum(process.cpu_times()[:2]) for process in chosen)

    before = theirs()
    serving, working = -cpu_seconds("frontdoor", "router"), -cpu_seconds("worker")
    ours = soak.run(soak.Soak(url, 4 * len(CPUS), SECONDS, warm_up=3)).figures.throughput
    serving, working = serving + cpu_seconds("frontdoor", "router"), working + cpu_seconds("worker")
    after = theirs()
    print(
        f"throughput: {ours:.2f} audio-s/s against {before:.2f} before and {after:.2f} after: "
        f"{2 * ours / (before + after):.2f}x; front door and router: "
        f"{serving / (serving + working):.1%} of the CPU"
    )


def first_audio(model: str, url: str, server: psutil.Process) -> None:
    delays = []
    with requests.Session() as session:
        for text in reference.FIRST_AUDIO_TEXTS:
            start, body = time.monotonic(), {"input": text, "stream": True}
            chunks = session.post(f"{url}/v1/tts", json=body, stream=True).iter_content(None)
            next(chunks)
            delays.append(time.monotonic() - start)
            sum(map(len, chunks))
    on_one_core = partial(cpus.pin, 0, CPUS[:1])
    command = [*REFERENCE, "first-audio", model]
    theirs = float(subprocess.check_output(command, preexec_fn=on_one_core))
    ours = statistics.median(delays)
    print(f"first audio: {ours * 1e3:.0f} ms against {theirs * 1e3:.0f} ms: {ours / theirs:.2f}x")


def capacity(model: str, url: str, server: psutil.Process) -> None:
    """The reference's highest GOOD level, and then whether we hold three and four times that."""

    def is_good(at: str, streams: int) -> bool:
        report = soak.run(soak.Soak(at, streams, SECONDS, warm_up=3))
        missed = [f"{gate.name} {gate.value:.3g}" for gate in report.gates if not gate.holds]
        print(f"  {report.title}", *missed, sep="; ")
        if not report.figures.requests:
            sys.exit("that server answered no request")
        if report.verdict is Verdict.INCONCLUSIVE:
            sys.exit("raise SECONDS_A_ROUND, or stop other work on this host")
        return report.verdict is Verdict.GOOD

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
    with served("--model", sys.argv[1]) as (address, pid):
        for name in sys.argv[2:]:
            measures[name](sys.argv[1], address, psutil.Process(pid))
