"""The finished trials of a qualification, kept on disk so that it can be resumed."""

import logging
from pathlib import Path

import msgspec

from mynah_cluster.errors import MynahError
from mynah_cluster.qualify import page
from mynah_cluster.qualify.report import SoakReport
from mynah_cluster.qualify.search import Trial

log = logging.getLogger(__name__)


class Journal:
    """A trial is a JSON report beside its HTML. `key` covers all else that its result rests on."""

    def __init__(self, folder: Path, key: str) -> None:
        self._folder, self._key = folder, key
        try:
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise MynahError(f"cannot make {folder}: {error.strerror}") from None

    def recall(self, trial: Trial) -> SoakReport | None:
        try:
            return msgspec.json.decode(self._path(trial, "json").read_bytes(), type=SoakReport)
        except (OSError, msgspec.DecodeError):  # never run, or killed while it was written
            return None

    def record(self, trial: Trial, report: SoakReport) -> None:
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
