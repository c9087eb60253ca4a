"""The one state machine behind streams, whole replies and `mynah say`: pick, run, update."""

import logging
import math
import time
from collections.abc import Callable
from operator import attrgetter

from mynah_cluster.audio.pcm import SAMPLE_BYTES
from mynah_cluster.engines.seam import AnyEngine, Clone
from mynah_cluster.errors import DeviceError, first_line
from mynah_cluster.wire.messages import Chunk, End, Learn, Reason, Report, Speak, StatePart, Step
from mynah_cluster.worker import scheduler
from mynah_cluster.worker.active_request import ActiveRequest
from mynah_cluster.worker.clones import CloneCache
from mynah_cluster.worker.cloning import CloningJobs

_PREFILL_SECONDS = 0.04  # a step starts no further slice of prefill after this long
_AUDIO = attrgetter("audio")

log = logging.getLogger(__name__)


class Replica:
    """Timing decides only when a stream steps, never what it sounds like."""

    def __init__(
        self,
        engine: AnyEngine,
        max_batch: int,
        clock: Callable[[], float] = time.monotonic,
        logs_failures: bool = True,
        park_after: float = math.inf,
    ) -> None:
        """A stream with no credit for `park_after` seconds finishes its segment, and leaves."""
        self._engine = engine
        self._width = min(max_batch, engine.widest_batch)
        self._brisk_width = 1
        self._clock = clock
        self._logs_failures = logs_failures
        self._park_after = park_after
        self._streams: dict[str, ActiveRequest] = {}
        self._voiced: dict[scheduler.Listener, ActiveRequest] = {}  # those that have their voice
        self._suspects: list[ActiveRequest] = []
        self._chunks: list[Chunk] = []
        self._lessons = CloningJobs(engine, clock, logs_failures)
        self._on_trial: ActiveRequest | None = None
        self._report = Report()
        self.clones = CloneCache()

    @property
    def is_empty(self) -> bool:
        return not self._streams and not self.has_work

    @property
    def has_work(self) -> bool:
        if not self._report.is_empty or self._lessons or self._on_trial:
            return True
        return any(listener.credit > 0 for listener in self._voiced) or bool(self._next_suspect())

    def add(self, speak: Speak) -> None:
        """The caller keeps to the engine's slots. A stream that is already here is left alone."""
        if (stream := self._streams.get(speak.stream)) is None:
            clone = self.clones.get(speak.clone) if speak.clone else None
            stream = ActiveRequest(speak, self._engine, clone, self._chunks, self._clock())
            self._streams[speak.stream] = stream
            self._suspects += [stream] * stream.is_suspect
        if stream.has_voice:
            self._voiced[stream.listener] = stream
        else:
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
            self._voiced[stream.listener] = stream

    def credit(self, name: str, seconds: float) -> None:
        if stream := self._streams.get(name):
            stream.listener.credit += seconds

    def cancel(self, name: str) -> None:
        if stream := self._streams.get(name):
            self._end(stream, Reason.CANCELLED)
        elif self._lessons.drop(name):
            self._report.ends.append(End(name, Reason.CANCELLED))

    def hand_over(self) -> None:
        """Have each stream leave after its segment, where another worker need repeat nothing."""
        for listener, stream in self._voiced.items():
            listener.credit, stream.is_parking = math.inf, True

    def clear(self) -> None:
        """Drop every stream without a report, as nobody is left to read one."""
        for name in [*self._streams, *self._lessons]:
            self.cancel(name)
        self._report, self._on_trial = Report(), None

    def step(self) -> Report:
        # A cancel or a need is reported ahead of the next step, as somebody waits for it.
        if self._report.is_empty:
            suspect = self._next_suspect()
            if suspect is not self._on_trial:
                # So is a trial: should we die, the router must know what alone was running.
                self._on_trial = suspect
                self._report.trials.append(suspect.speak.stream if suspect else None)
            elif suspect:
                self._advance([suspect])
            else:
                self._step_everyone()
        report, self._report = self._report, Report()
        report.chunks.extend(self._chunks)
        self._chunks.clear()
        return report

    def _step_everyone(self) -> None:
        # Ahead of the step, so that the audio which a step makes leaves at once.
        if self._lessons:
            self._lessons.advance(self._report, scheduler.has_slack(self._voiced, self._clock()))
        now = self._clock()
        for listener, stream in self._voiced.items():
            if listener.credit <= 0 and now - listener.served_at > self._park_after:
                listener.credit, stream.is_parking = math.inf, True
        self._advance(scheduler.pick(self._voiced, self._width, now, self._brisk_width))

    def _next_suspect(self) -> ActiveRequest | None:
        return next((each for each in self._suspects if each.is_suspect and each.has_voice), None)

    def _advance(self, picked: list[ActiveRequest]) -> None:
        start = self._clock()
        for stream in picked:
            if not stream.is_prefilled:
                self._prepare(stream, until=start + _PREFILL_SECONDS)
        if batch := [stream for stream in picked if stream.is_prefilled]:
            cap_hits = self._run(batch)
            self._report.steps.append(Step(len(batch), self._clock() - start, cap_hits))

    def _prepare(self, stream: ActiveRequest, until: float) -> None:
        try:
            while not (stream.is_prefilled or stream.end) and (now := self._clock()) < until:
                stream.prepare(now)
        except Exception as error:
            self._fail([stream], error)
        else:
            if stream.end:
                self._end(stream, stream.end)

    def _run(self, batch: list[ActiveRequest]) -> int:
        """The number of segments that hit the length cap."""
        start = self._clock()
        try:
            outputs = self._engine.step([stream.row for stream in batch])
        except Exception as error:
            self._fail(batch, error)
            return 0
        now = self._clock()
        longest = max(map(_AUDIO, outputs), key=len)
        if samples := len(longest) // (SAMPLE_BYTES if isinstance(longest, bytes) else 1):
            pace = (now - start) * self._engine.card.sample_rate / samples
            self._brisk_width = scheduler.brisk_width_after(self._brisk_width, len(batch), pace)
        others = ActiveRequest.update_most(batch, outputs, now)
        for stream, output in others:
            try:
                stream.update(output, now)
            except Exception as error:
                self._fail([stream], error)
            else:
                if stream.end:
                    self._end(stream, stream.end)
        return sum(output.capped for _, output in others)

    def _fail(self, streams: list[ActiveRequest], error: Exception) -> None:
        if isinstance(error, DeviceError):
            raise error  # so that a new worker takes over, instead of this one failing everybody
        if self._logs_failures:
            names = [stream.speak.stream for stream in streams]
            log.exception("the engine failed", extra={"facts": {"streams": names}})
        # Of several, any may be to blame. They come back, and in the end are tried alone.
        reason = Reason.FAILED if len(streams) == 1 else Reason.LOST
        for stream in streams:
            self._end(stream, reason, first_line(error))

    def _end(self, stream: ActiveRequest, reason: Reason, detail: str = "") -> None:
        stream.close_row()
        del self._streams[stream.speak.stream]
        self._voiced.pop(stream.listener, None)
        if stream in self._suspects:
            self._suspects.remove(stream)
        self._report.ends.append(End(stream.speak.stream, reason, detail, stream.progress))
