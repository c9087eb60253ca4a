"""Run a qualification's trials on this host, and turn the last of them into a profile."""

import logging
import math
from pathlib import Path
from typing import Any

from mynah_cluster.config.settings import DEFAULT_MAX_BATCH, DEFAULT_SLOTS
from mynah_cluster.engines import cache
from mynah_cluster.errors import MynahError
from mynah_cluster.host.machine import Machine
from mynah_cluster.profiles import checks, evidence, schema
from mynah_cluster.qualify import bank, soak, target
from mynah_cluster.qualify.journal import Journal
from mynah_cluster.qualify.report import SoakReport, commit
from mynah_cluster.qualify.search import Trial
from mynah_cluster.qualify.server import StartError, served
from mynah_cluster.qualify.verdict import Verdict

_STREAMS_PER_GENERATOR = 200

log = logging.getLogger(__name__)


def widths(streams: int, workers: int, on_gpus: bool = False) -> dict[str, Any]:
    """Return the slots and batch size with which each worker holds and steps all its streams."""
    share = math.ceil(streams / workers)
    slots = max(DEFAULT_SLOTS, share)
    return {"slots": slots, "max_batch": slots if on_gpus else max(DEFAULT_MAX_BATCH, share)}


class Trials:
    """Runs each trial on a fresh server, or loads its report from the journal.

    `fixed` holds the fields of the shape that no trial varies.
    """

    def __init__(
        self, host: Machine, model: schema.Model, fingerprint: str, folder: Path, **fixed: Any
    ) -> None:
        self._host, self._model, self._fixed = host, model, fixed
        self._fingerprint = fingerprint
        key = cache.digest(fingerprint, str(host), fixed, bank.HASH, commit())
        self._journal = Journal(folder, key[:8])
        self._reports: dict[Trial, SoakReport] = {}

    def measure(self, trial: Trial) -> SoakReport | None:
        """Return a trial's report, or None if its server cannot start with so many slots."""
        report, shape = self._journal.load(trial), f"{trial.workers} worker(s) x {trial.threads}"
        note = " (from an earlier run)" if report else ""
        try:
            report = self._reports[trial] = report or self._run(trial)
        except StartError:
            # Any other cause is met again, and raised, once the search is down to the fewest slots.
            if trial.streams <= trial.workers * DEFAULT_SLOTS:
                raise
            print(f"{shape}: no room for {trial.streams} stream(s)", flush=True)
            return None
        print(f"{shape}: {report.title}{note}", flush=True)
        return report

    def profile(self, trial: Trial, verified: bool) -> schema.Profile:
        report = self._reports[trial]
        figures = report.figures
        measured = schema.Evidence(
            streams=trial.streams,
            seconds=figures.seconds,
            verdict=report.verdict.value,
            requests=figures.requests,
            throughput=round(figures.throughput, 2),
            rtf_p95=round(figures.rtf_p95 or 0, 3),
            first_audio_p95_ms=round(figures.first_audio_p95_ms or 0),
            prebuffer_p95_ms=round(figures.prebuffer_p95_ms or 0),
            stalls=figures.stalls_at_250,
            weights=report.subject.weights,
            verify="passed" if verified else "failed",
            bank=report.bank,
            commit=report.commit,
            fingerprint=self._fingerprint,
        )
        return evidence.attach(self._unqualified(trial), measured)

    def _run(self, trial: Trial) -> SoakReport:
        log.info("holding %d stream(s) for %d s", trial.streams, trial.seconds)
        # No --max-streams, so that admission control cannot hide an overload.
        with served(*checks.serve_arguments(self._unqualified(trial))) as (url, _):
            if target.fingerprints(url) != {self._fingerprint}:
                raise MynahError("the model or the code has changed during this run; start again")
            generators = math.ceil(trial.streams / _STREAMS_PER_GENERATOR)
            warm_up = min(soak.DEFAULT_WARM_UP_SECONDS, trial.seconds)
            workers = target.worker_pids(url)
            load = url, trial.streams, trial.seconds, warm_up
            report = soak.run(soak.Soak(*load, processes=generators, fail_fast=True))
            if target.worker_pids(url) != workers:  # streams resume, so the gates may miss this
                raise MynahError("a worker died during that trial; see the log above")
        if report.verdict is Verdict.INCONCLUSIVE:
            report.print()
            raise MynahError(
                "that trial tells nothing. Stop other work on this host, or raise "
                "--screen-seconds, then run the command again to resume"
            )
        self._journal.save(trial, report)
        return report

    def _unqualified(self, trial: Trial) -> schema.Profile:
        fields = widths(trial.streams, trial.workers, bool(self._fixed.get("gpus"))) | self._fixed
        shape = schema.Shape(workers=trial.workers, threads=trial.threads, **fields)
        return checks.for_this_host(self._host, self._model, shape)
