"""The step loop behind the server, the Python API and `mynah say`: pick, run, update."""

import logging
import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from operator import attrgetter
from typing import cast

from mynah_cluster.audio.pcm import SAMPLE_BYTES
from mynah_cluster.engines.seam import AnyEngine, Clone, NoRoomYet, Overlapping, Waiting
from mynah_cluster.errors import CacheMissing, DeviceError, RequestError, first_line
from mynah_cluster.wire.messages import (
    Cancel,
    Chunk,
    Credit,
    End,
    Learn,
    Message,
    Reason,
    Report,
    Retain,
    Speak,
    StatePart,
    Step,
    Stranger,
)
from mynah_cluster.worker import scheduler
from mynah_cluster.worker.active_request import ActiveRequest
from mynah_cluster.worker.clones import CloneCache
from mynah_cluster.worker.cloning import CloningJobs

_PREFILL_SECONDS = 0.04  # a step starts no further slice of prefill after this long
_AUDIO = attrgetter("audio")

log = logging.getLogger(__name__)


class Replica:
    """One engine and the requests that run on it.

    Timing decides only when a stream steps, never what it sounds like.
    """

    def __init__(
        self,
        engine: AnyEngine,
        max_batch: int,
        clock: Callable[[], float] = time.monotonic,
        logs_failures: bool = True,
        park_after: float = math.inf,
    ) -> None:
        """After `park_after` seconds with no credit, a stream ends its segment and is parked."""
        self._engine = engine
        self.can_overlap = isinstance(engine, Overlapping)
        self._width = min(max_batch, engine.widest_batch)
        self._realtime_width = 1
        self._clock = clock
        self._logs_failures = logs_failures
        self.park_after = park_after
        self._streams: dict[str, ActiveRequest] = {}
        self._runnable: dict[scheduler.Listener, ActiveRequest] = {}  # not waiting for a clone
        self._isolated: list[ActiveRequest] = []
        self._to_look_ahead: dict[ActiveRequest, None] = {}  # the latest goes first
        self._chunks: list[Chunk] = []
        self._cloning = CloningJobs(engine, clock, logs_failures)
        self._running_alone: ActiveRequest | None = None
        self._report = Report()
        self.clones = CloneCache()

    @property
    def is_empty(self) -> bool:
        return not self._streams and not self.has_work

    @property
    def has_work(self) -> bool:
        if not self._report.is_empty or self._cloning or self._running_alone:
            return True
        return any(each.credit > 0 for each in self._runnable) or bool(self._next_isolated())

    @property
    def listeners(self) -> Collection[scheduler.Listener]:
        return self._runnable.keys()

    @property
    def is_isolating(self) -> bool:
        """Whether the router has been told that one of its streams runs alone."""
        return self._running_alone is not None

    @property
    def has_suspect(self) -> bool:
        """Whether one of its streams runs alone, or is about to."""
        return self.is_isolating or self._next_isolated() is not None

    def rank(self, now: float) -> scheduler.Rank | None:
        """Say how urgent a step is, in a worker that has other replicas. None if none is needed."""
        parks = any(x.credit <= 0 and now - x.served_at > self.park_after for x in self._runnable)
        clones = bool(self._cloning)
        if parks or self.has_suspect or not self._report.is_empty:
            return scheduler.AT_ONCE
        if clones and self._cloning.is_overdue:
            return scheduler.AT_ONCE
        cloning_due = scheduler.due_in_slack(now) if clones else math.inf
        return scheduler.rank(self.listeners, now, cloning_due)

    def handle(self, message: Message) -> None:
        """Act on a message from the router. One that is not about requests is ignored."""
        match message:
            case Speak():
                self.add(message)
            case Learn():
                self.learn(message)
            case StatePart():
                self.supply(message)
            case Retain():
                self.clones.retain(message.clones)
            case Credit():
                self.credit(message.stream, message.seconds)
            case Cancel():
                self.cancel(message.stream)
            case Stranger():
                self.clear()

    def add(self, speak: Speak) -> None:
        """Start a request, unless it is here already. The caller keeps to the engine's slots."""
        if (stream := self._streams.get(speak.stream)) is None:
            clone = self.clones.get(speak.clone) if speak.clone else None
            stream = ActiveRequest(speak, self._engine, clone, self._chunks, self._clock())
            self._streams[speak.stream] = stream
            self._isolated += [stream] * stream.is_isolated
        if stream.has_voice:
            self._make_runnable(stream)
        else:
            self._report.needs.append(speak.stream)

    def learn(self, request: Learn) -> None:
        """Queue a cloning job."""
        self._cloning.add(request)

    def supply(self, part: StatePart) -> None:
        """Receive part of the voice state that a stream is waiting for."""
        stream = self._streams.get(part.stream)
        if stream is None or stream.has_voice or part.offset != len(stream.partial_state):
            return
        stream.partial_state += part.data
        if len(stream.partial_state) == part.size and (key := stream.speak.clone):
            stream.clone = self.clones.keep(Clone(key, bytes(stream.partial_state)))
            stream.partial_state.clear()
            self._make_runnable(stream)

    def credit(self, name: str, seconds: float) -> None:
        if stream := self._streams.get(name):
            stream.listener.credit += seconds

    def cancel(self, name: str) -> None:
        if stream := self._streams.get(name):
            self._end(stream, Reason.CANCELLED)
        elif self._cloning.drop(name):
            self._report.ends.append(End(name, Reason.CANCELLED))

    def hand_over(self) -> None:
        """Park every stream at the end of its segment, so that the next worker repeats nothing."""
        for listener, stream in self._runnable.items():
            listener.credit, stream.is_parking = math.inf, True

    def clear(self) -> None:
        """Drop every stream without a report, for when nobody is left to read one."""
        for name in [*self._streams, *self._cloning]:
            self.cancel(name)
        self._report, self._running_alone = Report(), None

    def look_ahead(self) -> bool:
        """Prepare one stream's next segment, if the engine can. Return False if none was due."""
        if not self._to_look_ahead:
            return False
        stream, _ = self._to_look_ahead.popitem()
        stream.look_ahead(cast(Overlapping, self._engine))
        return True

    def step(self, waiting: Waiting | None = None) -> Report:
        """Run one step, and return all that has happened since the last report.

        If it `can_overlap`, it is inside `waiting` while the device works. Another thread may then
        call `add`, `credit` and `look_ahead`.
        """
        # A cancel or a missing voice is reported before the next step, as its sender is waiting.
        if self._report.is_empty:
            isolated = self._next_isolated()
            if isolated is not self._running_alone:
                # So is an isolated run: if we crash, the router must know which stream ran.
                self._running_alone = isolated
                self._report.trials.append(isolated.speak.stream if isolated else None)
            elif isolated:
                self._advance([isolated], waiting)
            else:
                self._step_batch(waiting)
        return self.take_report()

    def take_report(self) -> Report:
        """Return all that has happened since the last report."""
        report, self._report = self._report, Report()
        report.chunks.extend(self._chunks)
        self._chunks.clear()
        return report

    def _make_runnable(self, stream: ActiveRequest) -> None:
        self._runnable[stream.listener] = stream
        if self.can_overlap:
            self._to_look_ahead[stream] = None

    def _step_batch(self, waiting: Waiting | None) -> None:
        # Ahead of the step, so that the audio which a step makes leaves at once.
        if self._cloning:
            self._cloning.advance(self._report, scheduler.has_slack(self._runnable, self._clock()))
        now = self._clock()
        for listener, stream in self._runnable.items():
            if listener.credit <= 0 and now - listener.served_at > self.park_after:
                listener.credit, stream.is_parking = math.inf, True
        picked = scheduler.pick(self._runnable, self._width, now, self._realtime_width)
        self._advance(picked, waiting)

    def _next_isolated(self) -> ActiveRequest | None:
        return next((each for each in self._isolated if each.is_isolated and each.has_voice), None)

    def _advance(self, picked: list[ActiveRequest], waiting: Waiting | None) -> None:
        start = self._clock()
        with suppress(NoRoomYet):  # then later streams wait too, or they would keep taking the room
            for stream in picked:
                if not stream.is_prefilled:
                    self._prepare(stream, until=start + _PREFILL_SECONDS)
        if batch := [stream for stream in picked if stream.is_prefilled]:
            cap_hits = self._run(batch, waiting)
            self._report.steps.append(Step(len(batch), self._clock() - start, cap_hits))

    def _prepare(self, stream: ActiveRequest, until: float) -> None:
        try:
            while not (stream.is_prefilled or stream.end) and (now := self._clock()) < until:
                stream.prepare(now)
        except NoRoomYet:
            raise
        except RequestError as error:
            self._end(stream, Reason.REFUSED, str(error))
        except Exception as error:
            self._fail([stream], error)
        else:
            if stream.end:
                self._end(stream, stream.end)
            elif self.can_overlap:
                self._to_look_ahead[stream] = None

    def _run(self, batch: list[ActiveRequest], waiting: Waiting | None) -> int:
        """Step a batch, and return the number of segments that hit the length cap."""
        start, rows = self._clock(), [stream.row for stream in batch]
        try:
            if waiting and self.can_overlap:
                outputs = cast(Overlapping, self._engine).step_overlapped(rows, waiting)
            else:
                outputs = self._engine.step(rows)
        except Exception as error:
            self._fail(batch, error)
            return 0
        now = self._clock()
        longest = max(map(_AUDIO, outputs), key=len)
        if samples := len(longest) // (SAMPLE_BYTES if isinstance(longest, bytes) else 1):
            pace = (now - start) * self._engine.card.sample_rate / samples
            self._realtime_width = scheduler.next_realtime_width(
                self._realtime_width, len(batch), pace
            )
        others = ActiveRequest.update_mid_segment(batch, outputs, now)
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
        if isinstance(error, DeviceError | CacheMissing):
            raise error  # so that a new worker takes over, instead of this one failing every stream
        if self._logs_failures:
            names = [stream.speak.stream for stream in streams]
            log.exception("the engine failed", extra={"facts": {"streams": names}})
        # Any stream of a batch may be the cause, so all are retried, and finally run alone.
        reason = Reason.FAILED if len(streams) == 1 else Reason.LOST
        for stream in streams:
            self._end(stream, reason, first_line(error))

    def _end(self, stream: ActiveRequest, reason: Reason, detail: str = "") -> None:
        stream.close_row()
        del self._streams[stream.speak.stream]
        self._runnable.pop(stream.listener, None)
        self._to_look_ahead.pop(stream, None)
        if stream in self._isolated:
            self._isolated.remove(stream)
        self._report.ends.append(End(stream.speak.stream, reason, detail, stream.progress))
