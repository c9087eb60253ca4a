"""Run cloning jobs one slice per step, while no stream is near an underrun."""

import logging
import math
from collections.abc import Callable, Generator, Iterator
from typing import cast

from mynah_cluster.engines.seam import AnyEngine, Learner, TranscriptLearner
from mynah_cluster.errors import RequestError, first_line
from mynah_cluster.wire.messages import End, Learn, Reason, Report, StatePart, state_parts

_LONGEST_WAIT_SECONDS = 0.5  # between slices, even if a stream is near an underrun

log = logging.getLogger(__name__)

_Job = Generator[StatePart | None, None, None]


class CloningJobs:
    """A worker's cloning jobs, which run one at a time in order of arrival."""

    def __init__(self, engine: AnyEngine, clock: Callable[[], float], logs_failures: bool) -> None:
        self._engine = engine
        self._clock = clock
        self._logs_failures = logs_failures
        self._jobs: dict[str, _Job] = {}
        self._last_slice = -math.inf

    def __len__(self) -> int:
        return len(self._jobs)

    def __iter__(self) -> Iterator[str]:
        return iter(self._jobs)

    @property
    def is_overdue(self) -> bool:
        """Whether the next slice must run even if a stream is near an underrun."""
        return self._clock() >= self._last_slice + _LONGEST_WAIT_SECONDS

    def add(self, request: Learn) -> None:
        self._jobs.setdefault(request.stream, self._clone(request))

    def drop(self, name: str) -> bool:
        """Cancel a job, and return whether there was one."""
        if job := self._jobs.pop(name, None):
            job.close()
        return job is not None

    def advance(self, report: Report, has_slack: bool) -> None:
        """Run one slice of the oldest job, and add its output to the report."""
        if not (has_slack or self.is_overdue):
            return
        name, job = next(iter(self._jobs.items()))
        try:
            if part := next(job):
                report.parts.append(part)
        except StopIteration:
            self._end(report, End(name, Reason.DONE))
        except RequestError as error:
            self._end(report, End(name, Reason.REFUSED, str(error)))
        except Exception as error:
            if self._logs_failures:
                log.exception("the engine failed to learn a voice")
            self._end(report, End(name, Reason.FAILED, first_line(error)))
        self._last_slice = self._clock()

    def _clone(self, request: Learn) -> _Job:
        card = self._engine.card
        if not card.can_clone(request.kind, request.transcript):
            raise RequestError(f"{card.name} cannot clone voices: {card.cloning_remedy}")
        if card.needs_transcript:
            learner = cast(TranscriptLearner, self._engine)
            voice = yield from learner.learn_transcribed(request.sample, request.transcript or "")
        else:
            voice = yield from cast(Learner, self._engine).learn(request.kind, request.sample)
        yield from state_parts(request.stream, voice.state, voice.frames)

    def _end(self, report: Report, end: End) -> None:
        del self._jobs[end.stream]
        report.ends.append(end)
