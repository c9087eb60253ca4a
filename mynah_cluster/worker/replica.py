"""The one state machine behind streams, whole replies and `mynah say`: pick, run, update."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mynah_cluster.audio.pcm import SAMPLE_BYTES, duration, to_pcm
from mynah_cluster.engines.seam import AnyEngine, Clone, Output, Segment
from mynah_cluster.errors import first_line
from mynah_cluster.wire.messages import Chunk, End, Learn, Reason, Report, Speak, StatePart
from mynah_cluster.worker import scheduler, script
from mynah_cluster.worker.clones import CloneCache
from mynah_cluster.worker.lessons import Lessons

STEP_SECONDS = 0.08  # the unit of `max_steps`, whatever the model's own frame
_PREFILL_SECONDS = 0.04  # a step starts no further slice of prefill after this long

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Stream:
    speak: Speak
    listener: scheduler.Listener
    bytes_left: int | None  # under `max_steps`
    clone: Clone | None = None
    arriving: bytearray = field(default_factory=bytearray)  # the clone's state so far
    script: Iterator[str | float] | None = None
    segment: Segment | None = None
    row: Any = None
    prefilled: bool = False
    capped: bool = False

    @property
    def has_voice(self) -> bool:
        return self.speak.clone is None or self.clone is not None


class Replica:
    """Timing decides only when a stream steps, never what it sounds like."""

    def __init__(
        self,
        engine: AnyEngine,
        max_batch: int,
        clock: Callable[[], float] = time.monotonic,
        logs_failures: bool = True,
    ) -> None:
        self._engine = engine
        self._rate = engine.card.sample_rate
        self._width = min(max_batch, engine.widest_batch)
        self._brisk_width = 1
        self._clock = clock
        self._logs_failures = logs_failures
        self._streams: dict[str, _Stream] = {}
        self._lessons = Lessons(engine, clock, logs_failures)
        self._report = Report()
        self.clones = CloneCache()

    @property
    def has_work(self) -> bool:
        ready = (listener.credit > 0 for listener, _ in self._listeners())
        return not self._report.is_empty or bool(self._lessons) or any(ready)

    def add(self, speak: Speak) -> None:
        """The caller keeps to the engine's slots. A stream that is already here is left alone."""
        listener = scheduler.Listener.arriving(speak.live, speak.credit, self._clock())
        limit = None if speak.max_steps is None else self._bytes_in(speak.max_steps * STEP_SECONDS)
        clone = self.clones.get(speak.clone) if speak.clone else None
        stream = self._streams.setdefault(speak.stream, _Stream(speak, listener, limit, clone))
        if not stream.has_voice:
            self._report.needs.append(speak.stream)

    def learn(self, order: Learn) -> None:
        self._lessons.add(order)

    def supply(self, part: StatePart) -> None:
        stream = self._streams.get(part.stream)
        if stream is None or stream.has_voice or part.offset != len(stream.arriving):
            return
        stream.arriving += part.data
        if len(stream.arriving) == part.size and (key := stream.speak.clone):
            stream.clone = self.clones.keep(Clone(key, bytes(stream.arriving)))
            stream.arriving.clear()

    def credit(self, name: str, seconds: float) -> None:
        if stream := self._streams.get(name):
            stream.listener.credit += seconds

    def cancel(self, name: str) -> None:
        if stream := self._streams.get(name):
            self._end(stream, Reason.CANCELLED)
        elif self._lessons.drop(name):
            self._report.ends.append(End(name, Reason.CANCELLED))

    def clear(self) -> None:
        """Drop every stream without a report, as nobody is left to read one."""
        for name in [*self._streams, *self._lessons]:
            self.cancel(name)
        self._report = Report()

    def step(self) -> Report:
        # A cancel or a need is reported ahead of the next step, as somebody waits for it.
        if self._report.is_empty:
            # Ahead of the step, so that the audio which a step makes leaves at once.
            if self._lessons:
                listeners = (listener for listener, _ in self._listeners())
                self._lessons.advance(self._report, scheduler.has_slack(listeners, self._clock()))
            start = self._clock()
            picked = scheduler.pick(self._listeners(), self._width, start, self._brisk_width)
            for stream in picked:
                self._prefill(stream, until=start + _PREFILL_SECONDS)
            self._run([stream for stream in picked if stream.prefilled])
        report, self._report = self._report, Report()
        return report

    def _listeners(self) -> Iterator[tuple[scheduler.Listener, _Stream]]:
        return ((stream.listener, stream) for stream in self._streams.values() if stream.has_voice)

    def _prefill(self, stream: _Stream, until: float) -> None:
        try:
            if stream.script is None and not self._next_segment(stream):
                self._end(stream, Reason.DONE)
                return
            while stream.segment and not stream.prefilled and self._clock() < until:
                if stream.row is None:
                    stream.row = self._engine.open(stream.segment)
                stream.prefilled = self._engine.prefill(stream.row)
        except Exception as error:
            self._fail([stream], error)

    def _run(self, batch: list[_Stream]) -> None:
        start = self._clock()
        try:
            outputs = self._engine.step([stream.row for stream in batch]) if batch else []
        except Exception as error:
            self._fail(batch, error)
            return
        if samples := max((len(output.audio) for output in outputs), default=0):
            pace = (self._clock() - start) * self._rate / samples
            self._brisk_width = scheduler.brisk_width_after(self._brisk_width, len(batch), pace)
        for stream, output in zip(batch, outputs, strict=True):
            try:
                self._update(stream, output)
            except Exception as error:
                self._fail([stream], error)

    def _update(self, stream: _Stream, output: Output) -> None:
        self._emit(stream, to_pcm(output.audio))
        stream.capped |= output.capped
        if output.finished and not self._next_segment(stream):
            self._end(stream, Reason.CAPPED if stream.capped else Reason.DONE)
        elif stream.bytes_left == 0:
            self._end(stream, Reason.CAPPED)

    def _emit(self, stream: _Stream, pcm: bytes) -> None:
        if stream.bytes_left is not None:
            pcm = pcm[: stream.bytes_left]
            stream.bytes_left -= len(pcm)
        stream.listener.served(duration(pcm, self._rate), self._clock())
        if pcm:
            number = stream.segment.number if stream.segment else 0
            self._report.chunks.append(Chunk(stream.speak.stream, number, pcm))

    def _next_segment(self, stream: _Stream) -> bool:
        self._close_row(stream)
        speak = stream.speak
        if stream.script is None:
            stream.script = script.lines(speak, self._engine.split)
        while not isinstance(text := next(stream.script, None), str):
            if text is None:
                return False
            self._emit(stream, bytes(self._bytes_in(text)))
        number = stream.segment.number + 1 if stream.segment else 0
        stream.segment = Segment(
            *(text, speak.voice, speak.seed, number),
            *(speak.language, speak.temperature, speak.top_k, stream.clone),
        )
        return True

    def _fail(self, streams: list[_Stream], error: Exception) -> None:
        if self._logs_failures:
            log.exception("the engine failed on %d stream(s)", len(streams))
        for stream in streams:
            self._end(stream, Reason.FAILED, first_line(error))

    def _end(self, stream: _Stream, reason: Reason, detail: str = "") -> None:
        self._close_row(stream)
        del self._streams[stream.speak.stream]
        self._report.ends.append(End(stream.speak.stream, reason, detail))

    def _close_row(self, stream: _Stream) -> None:
        if stream.row is not None:
            self._engine.close(stream.row)
        stream.row, stream.prefilled = None, False

    def _bytes_in(self, seconds: float) -> int:
        return round(seconds * self._rate) * SAMPLE_BYTES
