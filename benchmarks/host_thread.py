"""The host's share of a GPU worker's step: its whole turn, with the model's calls as no-ops.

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
from mynah_cluster.runtime.onnx.resident import Program
from mynah_cluster.synthesis import request
from mynah_cluster.wire.keys import BindAddress, Endpoint
from mynah_cluster.wire.messages import Credit, Hello, Report
from mynah_cluster.wire.sockets import Link, RouterSocket
from mynah_cluster.worker import process
from mynah_cluster.worker.replica import Replica
from tests.support import stand_in

WARM_STEPS, STEPS = 150, 400
CHUNKS_A_CREDIT = 13  # a front door returns it by the second
STOP_CHANCE = 1 / 36  # which makes a sentence last 45 frames


def play_router(address, card, rows):
    board, heard, numbers = RouterSocket(BindAddress((address,))), Counter(), count()
    orders = [request.parse({"input": text}, stream=True).speak(card, 0) for text in TEXTS]

    def order():
        n = next(numbers)
        return replace(orders[n % len(orders)], stream=f"{n:016x}/{n:012x}", seed=n)

    while True:
        board.wait(1)
        for peer, message in board.receive():
            if isinstance(message, Hello):
                for _ in range(rows):
                    board.send(peer, order())
            elif isinstance(message, Report):
                for chunk in message.chunks:
                    heard[chunk.stream] += 1
                    if heard[chunk.stream] % CHUNKS_A_CREDIT == 0:
                        board.send(peer, Credit(chunk.stream, CHUNKS_A_CREDIT * 0.08))
                for _ in message.ends:
                    board.send(peer, order())


def no_op(rows):
    rng = np.random.default_rng(0)
    download = rng.integers(-9000, 9000, (rows, FRAME_SAMPLES + 1), np.int16)

    def run(program, upload):
        download[:, -1] = rng.random(rows) < STOP_CHANCE
        return download[: len(upload)]

    return run


def timed_split(engine):
    """A list that gains the time that each sentence takes to be cut out and tokenised."""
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
        replica, on_text = Replica(engine, rows), timed_split(engine)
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
                turns.append((time.thread_time() - start, sum(on_text), width))
                on_text.clear()
        router.kill()
    times, texts, widths = zip(*turns[WARM_STEPS:], strict=True)
    print(
        f"{statistics.mean(widths):.0f} rows a step: mean {1000 * statistics.mean(times):.1f} ms, "
        f"p95 {1000 * statistics.quantiles(times, n=20)[-1]:.1f} ms of the stepping thread; "
        f"{1000 * statistics.mean(texts):.1f} ms of the mean cuts and tokenises new sentences"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
