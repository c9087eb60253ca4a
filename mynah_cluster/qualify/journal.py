"""Save a qualification's finished trials, so that an interrupted run can resume."""

import logging
from pathlib import Path

import msgspec

from mynah_cluster.errors import MynahError
from mynah_cluster.qualify import page
from mynah_cluster.qualify.report import SoakReport
from mynah_cluster.qualify.search import Trial

log = logging.getLogger(__name__)


class Journal:
    """A folder with a JSON and an HTML report for each trial.

    `key` identifies everything else that a result depends on, such as the model and the host.
    """

    def __init__(self, folder: Path, key: str) -> None:
        self._folder, self._key = folder, key
        try:
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise MynahError(f"cannot make {folder}: {error.strerror}") from None

    def load(self, trial: Trial) -> SoakReport | None:
        try:
            return msgspec.json.decode(self._path(trial, "json").read_bytes(), type=SoakReport)
        except (OSError, msgspec.DecodeError):  # never run, or killed while it was written
            return None

    def save(self, trial: Trial, report: SoakReport) -> None:
        try:
            self._path(trial, "html").write_text(page.render(report), "utf-8")
            self._path(trial, "json").write_bytes(msgspec.json.encode(report))
        except OSError as error:
            log.warning("this trial cannot be resumed from %s: %s", self._folder, error.strerror)

    def _path(self, trial: Trial, suffix: str) -> Path:
        shape = f"{trial.workers}x{trial.threads}"
        return (
            self._folder / f"{shape}-{trial.streams}streams-{trial.seconds}s-{self._key}.{suffix}"
        )
