"""The program that `bench` runs for our models: one replica with a fixed number of streams."""

import gc
import json
import math
import sys
import time
from collections import Counter, defaultdict
from hashlib import sha256
from itertools import count
from typing import Any

import msgspec
import psutil

from mynah_cluster.audio.pcm import duration
from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import AnyEngine, PreparedModel, RampedSplitter
from mynah_cluster.errors import ConfigError, MynahError
from mynah_cluster.host.cleanup import temporary_folder
from mynah_cluster.qualify.bench import ERROR_PREFIX, Costs
from mynah_cluster.runtime.onnx import meter, sessions
from mynah_cluster.text.spoken import normalize
from mynah_cluster.wire.messages import Report, Speak
from mynah_cluster.worker.offline import warm
from mynah_cluster.worker.replica import Replica

_COUNTED_AUDIO_SECONDS = 40  # enough sentences for prefill to have its usual share
# A slow model stops earlier, or its profile would take gigabytes and overflow the profiler.
_MAX_COUNT_SECONDS = 30


class _Job(msgspec.Struct):
    """The first line of input: the model, the number of streams and the texts."""

    model: PreparedModel
    rows: int
    texts: list[str]

    def request(self, number: int) -> Speak:
        card, text = self.model.card, self.texts[number % len(self.texts)]
        voice, language = card.default_voice, card.language_for(card.default_voice)
        return Speak(str(number), card.name, text, voice, number, math.inf, False, language)


class _TimedPrefill:
    """An engine wrapper that times prefill as its own stage, whichever graph it runs."""

    def __init__(self, engine: AnyEngine) -> None:
        self._engine = engine
        if isinstance(engine, RampedSplitter):  # `isinstance` does not look through `__getattr__`
            self.split_ramped = engine.split_ramped

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def prefill(self, row: object) -> bool:
        before, start = dict(sessions.seconds_in), time.perf_counter()
        ready = self._engine.prefill(row)
        sessions.seconds_in.clear()
        sessions.seconds_in.update(before)
        sessions.seconds_in["prefill"] += time.perf_counter() - start
        return ready


class _ClosedLoop:
    """A replica that gets a new request whenever one ends."""

    def __init__(self, job: _Job, engine: Any) -> None:
        self._job, self._replica, self._numbers = job, Replica(engine, job.rows), count()
        self.audio = 0.0
        for _ in range(job.rows):
            self._add_stream()

    def step(self) -> None:
        report = self._replica.step()
        self.audio += sum(duration(c.pcm, self._job.model.card.sample_rate) for c in report.chunks)
        _require_complete(report)
        for _ in report.ends:
            self._add_stream()

    def _add_stream(self) -> None:
        self._replica.add(self._job.request(next(self._numbers)))


def _digests(job: _Job, engine: AnyEngine, outputs: int) -> list[str]:
    """Return the SHA-256 of each output. The clock is frozen, so that batches are repeatable."""
    replica, digests = Replica(engine, job.rows, clock=lambda: 0.0), defaultdict[str, Any](sha256)
    waiting = [job.request(number) for number in reversed(range(outputs))]
    free_slots = job.rows
    while waiting or not replica.is_empty:
        while waiting and free_slots:
            replica.add(waiting.pop())
            free_slots -= 1
        report = replica.step()
        for chunk in report.chunks:
            digests[chunk.stream].update(chunk.pcm)
        _require_complete(report)
        free_slots += len(report.ends)
    return [digests[str(number)].hexdigest() for number in range(outputs)]


def _require_complete(report: Report) -> None:
    for end in report.ends:
        if not end.reason.is_complete:
            sys.exit(end.detail)


def main() -> None:
    job = msgspec.json.decode(input(), type=_Job)
    card = job.model.card
    for number, text in enumerate(job.texts):  # as a front door would
        passages = normalize(
            text,
            card.locale(card.language_for(card.default_voice)),
            shortest_segment=card.shortest_segment,
            keeps_events=card.has_events,
        )
        job.texts[number] = "\n\n".join(passage.text for passage in passages)
    engine = registry.load(job.model, slots=job.rows, threads=1)
    warm(engine)
    gc.freeze()
    sessions.seconds_in.clear()
    loop, busy = _ClosedLoop(job, _TimedPrefill(engine)), 0.0
    print("ready", flush=True)
    while (line := input()) != "costs":
        if line.startswith("digests "):
            print(json.dumps(_digests(job, engine, int(line.split()[1]))), flush=True)
            continue
        start, before = time.monotonic(), loop.audio
        while (elapsed := time.monotonic() - start) < float(line) or loop.audio == before:
            loop.step()
        busy += elapsed
        print((loop.audio - before) / elapsed, flush=True)

    seconds = sessions.seconds_in | {"outside the graphs": busy - sum(sessions.seconds_in.values())}
    stages = {stage: 1000 * each / loop.audio for stage, each in seconds.items()}
    memory = psutil.Process().memory_full_info()
    megabytes = memory.uss / 2**20, getattr(memory, "pss", memory.rss) / 2**20
    # The count comes from ONNX Runtime's profile of a CPU.
    is_counted = job.model.card.precision == "f32"
    plain, mixed = _matmul_limits(job) if is_counted else (None, None)
    costs = Costs(stages, plain, mixed, *megabytes)
    print(msgspec.json.encode(costs).decode(), flush=True)


def _matmul_limits(job: _Job) -> tuple[float, float]:
    with temporary_folder() as scratch:
        with sessions.profiling(scratch):
            loop = _ClosedLoop(job, registry.load(job.model, slots=job.rows, threads=1))
        deadline = time.monotonic() + _MAX_COUNT_SECONDS
        while (audio := loop.audio) < _COUNTED_AUDIO_SECONDS:
            if audio and time.monotonic() > deadline:
                break
            loop.step()
        del loop
        gc.collect()
        macs = sum(map(meter.counted_macs, scratch.iterdir()), Counter[str]())
    limits = meter.matmul_limits()
    mixed_seconds = sum(each / limits[kind] for kind, each in macs.items())
    return audio * limits["f32"] / macs.total(), audio / mixed_seconds


if __name__ == "__main__":
    try:
        main()
    except ConfigError as error:
        print(ERROR_PREFIX + " ".join(error.problems), flush=True)
    except MynahError as error:
        sys.exit(str(error))
    except EOFError:
        pass  # the parent has exited
