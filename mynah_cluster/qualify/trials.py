"""Run a qualification's trials on this host, and turn the last of them into a profile."""

import logging
import math
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from mynah_cluster.config.settings import DEFAULT_MAX_BATCH, DEFAULT_SLOTS
from mynah_cluster.engines import cache
from mynah_cluster.errors import MynahError
from mynah_cluster.host.machine import Machine
from mynah_cluster.profiles import checks, schema
from mynah_cluster.qualify import bank, soak, target
from mynah_cluster.qualify.journal import Journal
from mynah_cluster.qualify.report import SoakReport, commit
from mynah_cluster.qualify.search import Trial
from mynah_cluster.qualify.server import served
from mynah_cluster.qualify.verdict import Verdict

_STREAMS_PER_GENERATOR = 200

log = logging.getLogger(__name__)


class Trials:
    """Runs each trial on a fresh server, or loads its report from the journal.

    `fixed` holds the fields of the shape that no trial varies.
    """

    def __init__(
        self, host: Machine, model: schema.Model, fingerprint: str, folder: Path, **fixed: Any
    ) -> None:
        self._host, self._model, self._fixed = host, model, fixed
        key = cache.digest(fingerprint, str(host), fixed, bank.HASH, commit())
        self._journal = Journal(folder, key[:8])
        self._reports: dict[Trial, SoakReport] = {}

    def measure(self, trial: Trial) -> SoakReport:
        report = self._journal.load(trial)
        note = " (from an earlier run)" if report else ""
        report = self._reports[trial] = report or self._run(trial)
        print(f"{trial.workers} worker(s) x {trial.threads}: {report.title}{note}", flush=True)
        return report

    def profile(self, trial: Trial, verified: bool) -> schema.Profile:
        report = self._reports[trial]
        figures = report.figures
        evidence = schema.Evidence(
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
        )
        status = "qualified" if figures.seconds >= schema.QUALIFYING_SECONDS else "screened"
        return replace(self._unqualified(trial), status=status, evidence=evidence)

    def _run(self, trial: Trial) -> SoakReport:
        log.info("holding %d stream(s) for %d s", trial.streams, trial.seconds)
        # No --max-streams, so that admission control cannot hide an overload.
        with served(*checks.serve_arguments(self._unqualified(trial))) as (url, _):
            generators = math.ceil(trial.streams / _STREAMS_PER_GENERATOR)
            warm_up = min(soak.DEFAULT_WARM_UP_SECONDS, trial.seconds)
            workers = target.worker_pids(url)
            report = soak.run(
                soak.Soak(url, trial.streams, trial.seconds, warm_up, processes=generators)
            )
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
        slots = max(DEFAULT_SLOTS, math.ceil(trial.streams / trial.workers))
        shape = schema.Shape(
            workers=trial.workers,
            threads=trial.threads,
            max_batch=slots if self._fixed.get("gpus") else DEFAULT_MAX_BATCH,
            slots=slots,
            **self._fixed,
        )
        return checks.for_this_host(self._host, self._model, shape)
