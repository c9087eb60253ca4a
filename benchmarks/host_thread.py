"""Measure the host's share of a GPU worker's step, with a sleep in place of the device.

    python -m benchmarks.host_thread [ROWS [DEVICE_MS]]

Only ONNX Runtime's run is replaced. The engine, its uploads and downloads, the replica and the
socket are the real ones. Another process plays the router: it reads every report, returns credit,
and sends a new request from the text bank for each one that ends.
"""

import gc
import multiprocessing
import sys
import tempfile
import threading
import time
from collections import Counter
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
from msgspec.structs import replace

from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.qualify.bank import TEXTS
from mynah_cluster.runtime.onnx.sessions import Session
from mynah_cluster.synthesis import request
from mynah_cluster.wire.keys import BindAddress, Endpoint
from mynah_cluster.wire.messages import Credit, Hello, Report
from mynah_cluster.wire.sockets import Link, RouterSocket
from mynah_cluster.worker.replica import Replica
from mynah_cluster.worker.turns import Turns
from tests.support import stand_in

WARM_STEPS, STEPS = 150, 400
CHUNKS_PER_CREDIT = 13  # a front door returns credit about once per audio second
STOP_CHANCE = 1 / 36  # which makes a sentence last 45 frames


def play_router(address, card, rows):
    socket, received, numbers = RouterSocket(BindAddress((address,))), Counter(), count()
    requests = [request.parse({"input": text}, stream=True).speak(card, 0) for text in TEXTS]

    def next_request():
        n = next(numbers)
        return replace(requests[n % len(requests)], stream=f"{n:016x}/{n:012x}", seed=n)

    while True:
        socket.wait(1)
        for peer, message in socket.receive():
            if isinstance(message, Hello):
                for _ in range(rows):
                    socket.send(peer, next_request())
            elif isinstance(message, Report):
                for chunk in message.chunks:
                    received[chunk.stream] += 1
                    if received[chunk.stream] % CHUNKS_PER_CREDIT == 0:
                        socket.send(peer, Credit(chunk.stream, CHUNKS_PER_CREDIT * 0.08))
                for _ in message.ends:
                    socket.send(peer, next_request())


def simulated_device(engine, seconds):
    """Return a stand-in for a session's run. A step sleeps, and then some of its rows stop."""
    rng, steps = np.random.default_rng(0), engine._step.launch._bound

    def run(session, binding, options=None):
        for bound in steps.values():
            if bound.binding is binding:
                time.sleep(seconds)  # which releases the GIL, as a real run does
                signals = bound.outputs.views(bound.download.numpy())["download"][:, -1]
                signals[:] = rng.random(len(signals)) < STOP_CHANCE

    return run


def clocks():
    """Return the CPU seconds of this thread, the other Python threads and all; and the time."""
    others = [each.ident for each in threading.enumerate() if each.ident != threading.get_ident()]
    helpers = sum(time.clock_gettime(time.pthread_getcpuclockid(each)) for each in others)
    return time.thread_time(), helpers, time.process_time(), time.perf_counter()


def main(rows=1024, device_ms=30):
    with tempfile.TemporaryDirectory() as scratch:
        model = registry.prepare(str(stand_in.write(Path(scratch, "model"))), ModelOptions("f16"))
        address = f"ipc://{scratch}/router"
        router = multiprocessing.get_context("spawn").Process(
            target=play_router, args=(address, model.card, rows), daemon=True
        )
        router.start()
        engine = registry.load(model, slots=rows, threads=1)
        link = Link(Endpoint(address), Hello(model.card, rows, 0, "", (), ()))
        while not link.wait(0.25):
            link.keep_alive()
        take_turn = Turns(Replica(engine, rows), link).take

        readings, widths = [], []
        gc.freeze()  # as a worker does
        with patch.object(
            Session, "run_with_iobinding", simulated_device(engine, device_ms / 1000)
        ):
            for _ in range(WARM_STEPS + STEPS):
                widths.append(sum(step.width for step in take_turn().steps))
                readings.append(clocks())
        router.kill()
    stepping, helper, total, wall = 1000 * np.diff(readings[WARM_STEPS - 1 :], axis=0).T
    print(f"{np.mean(widths[WARM_STEPS:]):.0f} rows a step; mean and p95 in ms")
    for name, times in {
        "CPU of the stepping thread": stepping,
        "CPU of the helper thread": helper,
        "CPU of ZeroMQ's threads": total - stepping - helper,
        f"a step, of which {device_ms} are the device's": wall,
    }.items():
        print(f"{times.mean():6.1f} {np.percentile(times, 95):6.1f}  {name}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
