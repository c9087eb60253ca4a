"""Our own contender for `bench`: a worker's replica, kept at a fixed number of streams."""

import math
import sys
import time
from itertools import count

import msgspec

from mynah_cluster.audio.pcm import duration
from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.wire.messages import Speak
from mynah_cluster.worker.alone import warm
from mynah_cluster.worker.replica import Replica


class _Job(msgspec.Struct):
    model: PreparedModel
    rows: int
    texts: list[str]


def main() -> None:
    job = msgspec.json.decode(input(), type=_Job)
    card = job.model.card
    engine = registry.load(job.model, slots=job.rows, threads=1)
    warm(engine)
    replica, numbers = Replica(engine, job.rows), count()

    def add_stream() -> None:
        n = next(numbers)
        text = job.texts[n % len(job.texts)]
        replica.add(Speak(str(n), card.name, text, card.default_voice, n, math.inf, live=False))

    for _ in range(job.rows):
        add_stream()
    print("ready", flush=True)
    for line in sys.stdin:
        start, audio = time.monotonic(), 0.0
        while (elapsed := time.monotonic() - start) < float(line):
            report = replica.step()
            audio += sum(duration(chunk.pcm, card.sample_rate) for chunk in report.chunks)
            for end in report.ends:
                if not end.reason.is_complete:
                    sys.exit(end.detail)
                add_stream()
        print(audio / elapsed, flush=True)


if __name__ == "__main__":
    main()
