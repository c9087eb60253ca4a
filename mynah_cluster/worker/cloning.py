"""Voices that a worker is learning: one at a time, a slice a step, in the listeners' slack."""

import logging
import math
from collections.abc import Callable, Generator, Iterator
from typing import cast

from mynah_cluster.engines.seam import AnyEngine, Learner
from mynah_cluster.errors import RequestError, first_line
from mynah_cluster.wire.messages import End, Learn, Reason, Report, StatePart, state_parts

_LONGEST_WAIT_SECONDS = 0.5  # for a slice, on a worker that has no slack

log = logging.getLogger(__name__)

_Lesson = Generator[StatePart | None, None, None]


class CloningJobs:
    def __init__(self, engine: AnyEngine, clock: Callable[[], float], logs_failures: bool) -> None:
        self._engine = engine
        self._clock = clock
        self._logs_failures = logs_failures
        self._lessons: dict[str, _Lesson] = {}
        self._last_slice = -math.inf

    def __len__(self) -> int:
        return len(self._lessons)

    def __iter__(self) -> Iterator[str]:
        return iter(self._lessons)

    def add(self, order: Learn) -> None:
        self._lessons.setdefault(order.stream, self._lesson(order))

    def drop(self, name: str) -> bool:
        if lesson := self._lessons.pop(name, None):
            lesson.close()
        return lesson is not None

    def advance(self, report: Report, has_slack: bool) -> None:
        if not has_slack and self._clock() < self._last_slice + _LONGEST_WAIT_SECONDS:
            return
        name, lesson = next(iter(self._lessons.items()))
        try:
            if part := next(lesson):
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

    def _lesson(self, order: Learn) -> _Lesson:
        card = self._engine.card
        if order.kind not in card.clones_from:
            raise RequestError(f"{card.name} cannot clone voices: {card.cloning_remedy}")
        learnt = yield from cast(Learner, self._engine).learn(order.kind, order.sample)
        yield from state_parts(order.stream, learnt.state, learnt.frames)

    def _end(self, report: Report, end: End) -> None:
        del self._lessons[end.stream]
        report.ends.append(end)
