"""Let the streams of any threads take turns at one engine, a step at a time."""

import threading
from collections.abc import Generator
from inspect import GEN_RUNNING, getgeneratorstate

from mynah_cluster.engines.seam import AnyEngine, Clone, VoiceState
from mynah_cluster.errors import RequestError
from mynah_cluster.wire.messages import Learn, Report, Speak
from mynah_cluster.worker.offline import learn_offline, reports_offline


class Run:
    """One order. It holds a row from its first step until it is stopped."""

    def __init__(self, reports: Generator[Report, None, None]) -> None:
        self.reports = reports
        self.is_stopped = False


class Turns:
    def __init__(self, engine: AnyEngine, rows: int) -> None:
        self._engine, self._rows = engine, rows
        # Re-entrant, as the garbage collector may stop an abandoned run in the middle of a step.
        self._turn = threading.Condition(threading.RLock())
        self._holders: dict[Run, int] = {}  # of rows, each with the thread that last stepped it

    def run(self, order: Speak, clone: Clone | None) -> Run:
        return Run(_reports(self._engine, order, clone))

    def step(self, run: Run) -> Report | None:
        """None once the run is over, and its row is free."""
        with self._turn:
            self._await_row(run)
            if not run.is_stopped:
                self._holders[run] = threading.get_ident()
                report = next(run.reports, None)
                if report is not None and not run.is_stopped:
                    return report
            self.stop(run)
            return None

    def stop(self, run: Run) -> None:
        run.is_stopped = True  # ahead of the lock, so that the run takes no further turn
        with self._turn:
            # A signal handler may stop a run within its own step, which then finishes the job.
            if getgeneratorstate(run.reports) != GEN_RUNNING:
                run.reports.close()
                self._holders.pop(run, None)
            self._turn.notify_all()

    def learn(self, order: Learn) -> VoiceState:
        with self._turn:
            self._await_row(None)
            return learn_offline(self._engine, order)

    def _await_row(self, run: Run | None) -> None:
        while len(self._holders) >= self._rows:
            if run and (run in self._holders or run.is_stopped):
                return
            if set(self._holders.values()) == {threading.get_ident()}:  # so none would come free
                raise RequestError(
                    f"all {self._rows} of the model's slots are held by streams of this thread; "
                    "finish or cancel one, or load the model with more slots",
                    code="overloaded",
                    status=503,
                )
            self._turn.wait()


def _reports(engine: AnyEngine, order: Speak, clone: Clone | None) -> Generator[Report, None, None]:
    yield from reports_offline(engine, order, clone)
