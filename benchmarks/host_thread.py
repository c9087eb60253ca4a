"""Measure the CPU time of a GPU worker's step, with the model's calls replaced by no-ops.

    python -m benchmarks.host_thread [ROWS]

The engine, the replica and the socket are the real ones. Another process plays the router: it reads
every report, returns credit, and sends a new request from the text bank for each one that ends.
"""

import gc
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
from msgspec.structs import replace

from mynah_cluster.engines import registry
from mynah_cluster.engines.pocket.settings import FRAME_SAMPLES
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.qualify.bank import TEXTS
from mynah_cluster.runtime.cuda.resident import Program
from mynah_cluster.synthesis import request
from mynah_cluster.wire.keys import BindAddress, Endpoint
from mynah_cluster.wire.messages import Credit, Hello, Report
from mynah_cluster.wire.sockets import Link, RouterSocket
from mynah_cluster.worker import process
from mynah_cluster.worker.replica import Replica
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


def no_op(rows):
    rng = np.random.default_rng(0)
    download = rng.integers(-9000, 9000, (rows, FRAME_SAMPLES + 1), np.int16)

    def run(program, upload):
        download[:, -1] = rng.random(rows) < STOP_CHANCE
        return download[: len(upload)]

    return run


def timed_split(engine):
    """Wrap `engine.split`, and return a list that collects the time spent on each segment."""
    seconds, split = [], engine.split

    def timed(*arguments):
        segments = split(*arguments)
        while True:
            start, segment = time.thread_time(), next(segments, None)
            seconds.append(time.thread_time() - start)
            if segment is None:
                return
            yield segment

    engine.split = timed
    return seconds


def main(rows=1024):
    with tempfile.TemporaryDirectory() as scratch:
        model = registry.prepare(str(stand_in.write(Path(scratch, "model"))), ModelOptions("f16"))
        address = f"ipc://{scratch}/router"
        router = multiprocessing.get_context("spawn").Process(
            target=play_router, args=(address, model.card, rows), daemon=True
        )
        router.start()
        engine = registry.load(model, slots=rows, threads=1)
        replica, split_seconds = Replica(engine, rows), timed_split(engine)
        link = Link(Endpoint(address), Hello(model.card, rows, 0, "", (), ()))
        while not link.wait(0.25):
            link.keep_alive()

        turns = []
        gc.freeze()  # as a worker does
        with patch.object(Program, "run", no_op(rows)):
            for _ in range(WARM_STEPS + STEPS):
                time.sleep(0.02)  # where the GPU would work
                start = time.thread_time()
                report = process.take_turn(replica, link)
                width = sum(step.width for step in report.steps)
                turns.append((time.thread_time() - start, sum(split_seconds), width))
                split_seconds.clear()
        router.kill()
    times, texts, widths = zip(*turns[WARM_STEPS:], strict=True)
    print(
        f"{statistics.mean(widths):.0f} rows a step: mean {1000 * statistics.mean(times):.1f} ms, "
        f"p95 {1000 * statistics.quantiles(times, n=20)[-1]:.1f} ms of the stepping thread; "
        f"{1000 * statistics.mean(texts):.1f} ms of the mean cuts and tokenises new sentences"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
