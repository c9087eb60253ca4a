"""Load and unload models on a second thread, one slice at a time, while the listeners can spare it.

That thread shares the worker's CPUs, so a running slice halves the pace of the steps. It cannot
simply get a lower priority: it would hold the GIL for longer, and the threads that ONNX Runtime
starts during a load would inherit it. So each slice names the audio that every listener must hold
before it begins. Reading files and creating sessions release the GIL.
"""

import gc
import time
from collections.abc import Generator
from concurrent.futures import Executor, Future

from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import AnyEngine, PreparedModel
from mynah_cluster.errors import MynahError
from mynah_cluster.host.memory import release_freed_memory
from mynah_cluster.worker.offline import warming

# Yields the seconds of audio that listeners must hold for its next slice, and returns any engine.
Work = Generator[float, None, AnyEngine | None]

_SLICE_SECONDS = 0.05
_HELD_FOR_A_SLICE = 0.8
_BYTES_OPENED_A_SECOND = 500e6  # opening a model is one slice, whose length follows its size
_MOST_HELD = 4.0  # less than a stream's credit, or no listener could hold it
_HUNG_SECONDS = 300.0


class Job:
    """Sliced work that runs on an executor's thread."""

    def __init__(self, work: Work, executor: Executor) -> None:
        self._work, self._executor = work, executor
        self._needed = next(work)
        self._running: Future[bool] | None = None
        self._began = 0.0
        self.engine: AnyEngine | None = None
        self.error: BaseException | None = None

    @property
    def is_running(self) -> bool:
        return self._running is not None and not self._running.done()

    def advance(self, held: float, now: float) -> bool:
        """Begin the next slice if listeners hold enough audio. Returns whether the work is over."""
        if self.is_running:
            if now - self._began > _HUNG_SECONDS:  # only a new process can be rid of the thread
                raise MynahError(f"a model has been loading for {_HUNG_SECONDS:g} s")
            return False
        if self._running:
            done, self._running = self._running, None
            self.error = done.exception()
            if self.error or done.result():
                return True
        if held >= self._needed:
            self._running, self._began = self._executor.submit(self._slice), now
        return False

    def _slice(self) -> bool:
        try:
            self._needed = next(self._work)
        except StopIteration as stop:
            self.engine = stop.value
            return True
        return False


def unload(replicas: list[object]) -> Work:
    """Free replicas to which this list holds the last references, and return their memory."""
    yield _HELD_FOR_A_SLICE
    replicas.clear()
    gc.unfreeze()  # an engine has cycles
    gc.collect()
    gc.freeze()
    release_freed_memory()
    return None


def load(model: PreparedModel, size: int, *, slots: int, threads: int) -> Work:
    """Load a model, and warm it here, so that no step has to wait for the disk."""
    yield min(_MOST_HELD, _HELD_FOR_A_SLICE + size / _BYTES_OPENED_A_SECOND)
    engine = registry.load(model, slots=slots, threads=threads)
    until = 0.0
    for _ in warming(engine):
        if time.monotonic() > until:
            yield _HELD_FOR_A_SLICE
            until = time.monotonic() + _SLICE_SECONDS
    gc.freeze()  # or every full collection would walk the engine, in mid-step
    return engine
