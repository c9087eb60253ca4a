"""Run the requests of any number of threads on one worker `Replica`, so that they are batched.

The runner does in one process what the router does for a cluster: it queues requests for slots,
passes credit on, and resumes a stream that was parked or whose batch failed.

Only the engine thread touches the replica, and it never waits for a caller. Callers post commands
to it and hold no lock while they wait, so they cannot deadlock. Python runs signal handlers on the
main thread, so Ctrl-C never interrupts a step.
"""

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from mynah_cluster.api.threads import EngineThread, Wakeup
from mynah_cluster.audio.pcm import duration
from mynah_cluster.engines.seam import AnyEngine, Clone
from mynah_cluster.errors import MynahError
from mynah_cluster.synthesis.resume_point import MismatchError, ResumePoint
from mynah_cluster.wire.messages import (
    Chunk,
    End,
    Learn,
    Reason,
    Resume,
    Speak,
    Word,
    WorkerRequest,
)
from mynah_cluster.worker.offline import raise_if_failed
from mynah_cluster.worker.replica import Replica

_MISMATCH = "a batch failed, and the retry did not repeat the audio that had been delivered"


class Job:
    """One worker request, and the output that its caller has not taken yet."""

    def __init__(
        self, request: WorkerRequest, wake: Callable[[], None], clone: Clone | None = None
    ) -> None:
        """The engine thread calls `wake` when there is something to take."""
        self.request, self.name = request, request.stream
        self.wake, self.clone = wake, clone
        self.is_cancelled = False
        self.output: deque[bytes] = deque()
        self.words: deque[Word] = deque()  # the spoken ones, if the request is timed
        self.outcome: End | BaseException | None = None  # set after the last output
        # The caller keeps all the output of a job that is not live, so it needs no back-pressure.
        self.is_live = isinstance(request, Speak) and request.live
        # The rest belongs to the engine thread.
        self.credit = request.credit if isinstance(request, Speak) and self.is_live else math.inf
        self.received = ResumePoint()
        self.resume: Resume | None = None
        self.is_parked = False


class Runner:
    """Schedules jobs on one engine. Any thread may call it."""

    def __init__(
        self,
        engine: AnyEngine,
        slots: int,
        max_batch: int | None = None,
        thread: EngineThread | None = None,
    ) -> None:
        self.card, self.slots = engine.card, slots
        self._thread = thread or EngineThread()
        self._restart_lock = threading.RLock()
        self._new_replica = partial(Replica, engine, max_batch or slots, logs_failures=False)
        self._reset()

    def submit(self, job: Job) -> None:
        self._ensure_thread()
        self._post(self._add, job)

    def take(self, job: Job) -> bytes | End | None:
        """Return the job's next output, then its End, or None if the caller must wait for `wake`.

        A live job gives a chunk at a time, and any other gives all its output once it has ended.
        Raises the error of a job that failed.
        """
        self._ensure_thread()
        outcome = job.outcome  # read first, or output that arrives just before it would be missed
        if job.is_live and job.output:
            pcm = job.output.popleft()
            self._post(self._add_credit, job, duration(pcm, self.card.sample_rate))
            return pcm
        if outcome is None:
            return None
        if isinstance(outcome, BaseException):
            raise outcome
        raise_if_failed(outcome, self.card.name)
        data = b"".join(job.output)
        job.output.clear()
        return data or outcome

    def cancel(self, job: Job) -> None:
        """Free the job's slot after the current step. Safe in a signal handler or a finaliser."""
        job.is_cancelled = True
        self._post(self._remove, job)

    def clone_voice(self, request: Learn) -> bytes:
        """Clone a voice in one of the slots, and return its state."""
        return self.run(request)

    def run(self, request: WorkerRequest, clone: Clone | None = None) -> bytes:
        """Wait for a request that is not live, and return all of its output."""
        wakeup = Wakeup()
        job = Job(request, wakeup.set, clone)
        try:
            self.submit(job)
            while (output := self.take(job)) is None:
                wakeup.wait()
            return b"" if isinstance(output, End) else output
        finally:
            self.cancel(job)

    def _ensure_thread(self) -> None:
        if sys.is_finalizing():
            raise MynahError("the interpreter is shutting down, and the model has stopped")
        if self._thread.pid != os.getpid():  # a fork copies no thread but its caller
            with self._restart_lock:
                if self._thread.pid != os.getpid():
                    thread = EngineThread()
                    error = MynahError("a stream cannot go on in a forked process")
                    thread.post(partial(self._fail_all, error))
                    self._thread = thread

    def _post(self, command: Callable[..., None], *arguments: object) -> None:
        self._thread.post(lambda: self._execute(command, *arguments))

    # Everything below runs on the engine thread.

    def _reset(self) -> None:
        self._replica = self._new_replica()
        self._jobs: dict[str, Job] = {}
        self._in_slots: set[str] = set()
        # Two queues for slots, served alternately: a burst of new streams cannot stall one that is
        # playing, and long texts cannot starve a new one.
        self._begun: dict[str, Job] = {}
        self._new: dict[str, Job] = {}
        self._queues = [self._begun, self._new]
        self._is_step_posted = False

    def _execute(self, command: Callable[..., None], *arguments: object) -> None:
        try:
            command(*arguments)
        except BaseException as error:  # such as a DeviceError, which the replica lets through
            self._fail_all(error)
        if not self._is_step_posted and (any(self._queues) or self._replica.has_work):
            self._is_step_posted = True
            self._post(self._step)  # behind the commands that arrived during this one

    def _add(self, job: Job) -> None:
        if not job.is_cancelled:
            self._jobs[job.name] = job
            has_begun = isinstance(job.request, Speak) and job.request.after
            (self._begun if has_begun else self._new)[job.name] = job

    def _add_credit(self, job: Job, seconds: float) -> None:
        if self._jobs.get(job.name) is job:
            job.credit += seconds
            self._replica.credit(job.name, seconds)
            self._unpark(job)

    def _remove(self, job: Job) -> None:
        if self._jobs.get(job.name) is job:
            for jobs in (self._jobs, *self._queues):
                jobs.pop(job.name, None)
            self._replica.cancel(job.name)

    def _step(self) -> None:
        self._is_step_posted = False
        while any(self._queues) and len(self._in_slots) < self.slots:
            if queue := self._queues[0]:
                self._start(queue.pop(next(iter(queue))))
            self._queues.reverse()
        # The reader of a stream with no credit may be the very thread that waits for a slot.
        self._replica.park_after = 0 if any(self._queues) else math.inf
        report = self._replica.step()
        for part in report.parts:
            self._jobs[part.stream].output.append(part.data)
        for chunk in report.chunks:
            self._on_chunk(chunk)
        for end in report.ends:
            self._on_end(end)

    def _start(self, job: Job) -> None:
        self._in_slots.add(job.name)
        if isinstance(job.request, Learn):
            self._replica.learn(job.request)
            return
        key = self._replica.clones.keep(job.clone).key if job.clone else None
        self._replica.add(replace(job.request, credit=job.credit, clone=key, resume=job.resume))

    def _on_chunk(self, chunk: Chunk) -> None:
        if (job := self._jobs.get(chunk.stream)) is None:
            return
        job.words.extend(job.received.new_words(chunk))
        try:
            pcm = job.received.take(chunk)
        except MismatchError:
            self._finish(job, End(job.name, Reason.FAILED, _MISMATCH))
            return
        if pcm:
            job.credit -= duration(pcm, self.card.sample_rate)
            job.output.append(pcm)
            if job.is_live:
                job.wake()

    def _on_end(self, end: End) -> None:
        self._in_slots.remove(end.stream)
        if (job := self._jobs.get(end.stream)) is None:
            return
        if end.reason in (Reason.PARKED, Reason.LOST):
            # Each stream of a failed batch repeats its segment alone, so only the culprit fails.
            was_lost = end.reason is Reason.LOST
            job.resume = job.received.rewind(was_lost=was_lost, alone=was_lost)
            job.is_parked = True
            self._unpark(job)
            return
        try:
            if end.reason.is_complete:
                job.received.check_complete()
        except MismatchError:
            end = End(job.name, Reason.FAILED, _MISMATCH)
        self._finish(job, end)

    def _unpark(self, job: Job) -> None:
        if job.is_parked and job.credit > 0:
            job.is_parked = False
            self._begun[job.name] = job

    def _finish(self, job: Job, end: End) -> None:
        self._remove(job)
        job.outcome = end
        job.wake()

    def _fail_all(self, error: BaseException) -> None:
        for job in self._jobs.values():
            job.outcome = error
            job.wake()
        with suppress(BaseException):  # a broken engine may not even close its rows
            self._replica.clear()
        self._reset()
