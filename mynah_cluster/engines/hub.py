"""Files from the Hugging Face hub: from its cache when they are there, and failing fast if not."""

import logging
import sys
import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled, RemoteEntryNotFoundError
from tqdm import tqdm

from mynah_cluster.errors import HubError, MynahError, first_line

_ANSWER_SECONDS = 5
_answering: set[str] = set()  # once a repository has answered, its hiccups deserve retries

# Its advice and retry notices would bury our one message.
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", "Not enough free disk space", UserWarning)


class MissingFileError(HubError):
    """The repository answered, and has no such file."""


class _ProgressBar(tqdm):  # type: ignore[type-arg]
    """Shown in logs too, at a slower pace, since a silent first start looks like a hang."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["disable"] = bool(constants.HF_HUB_DISABLE_PROGRESS_BARS)
        options["mininterval"] = 0.1 if sys.stderr.isatty() else 5
        super().__init__(*arguments, **options)


@dataclass(frozen=True)
class HubFile:
    repo: str
    path: str
    revision: str = "main"

    def cached(self) -> Path | None:
        if isinstance(found := self._cache_entry(), str):
            return Path(found)
        # Any later download moves "main" on, past the snapshot that holds this file. And the
        # cache's note that a file was missing outlives a download that then brings it.
        held = cached_files(self.repo, self.path)
        older = [path for path in held if self.revision in ("main", *path.parts)]
        return max(older, key=lambda path: path.stat().st_mtime, default=None)

    def known_missing(self) -> bool:
        """Whether an earlier download was told that this revision has no such file."""
        return self._cache_entry() is huggingface_hub._CACHED_NO_EXIST

    def _cache_entry(self) -> object:
        return huggingface_hub.try_to_load_from_cache(self.repo, self.path, revision=self.revision)


def cached_files(repo: str, pattern: str) -> list[Path]:
    folder = Path(constants.HF_HUB_CACHE) / f"models--{repo.replace('/', '--')}"
    return [path for path in folder.glob(f"snapshots/*/{pattern}") if path.is_file()]


def has_token() -> bool:
    return huggingface_hub.get_token() is not None


def fetch(file: HubFile, *, refresh: bool = False) -> Path:
    """The file's path in the hub's cache. Unless refreshed, a cached file costs no request."""
    if not refresh and (path := file.cached()):
        return path
    try:
        if file.repo not in _answering:
            _probe(file)
            _answering.add(file.repo)
        return Path(
            huggingface_hub.hf_hub_download(
                file.repo, file.path, revision=file.revision, tqdm_class=_ProgressBar
            )
        )
    except Exception as error:
        raise _explained(file, error) from None


def fetch_available(
    files: Mapping[str, HubFile], *, optional: bool = False
) -> tuple[dict[str, Path], HubError | None]:
    """Fetch as many files as possible, and return their paths and the error, if any.

    After one failure only cached files are used. An `optional` file may be absent from the hub.
    """
    paths: dict[str, Path] = {}
    failure = None
    for name, file in files.items():
        if (optional and file.known_missing()) or (failure and not file.cached()):
            continue
        try:
            paths[name] = fetch(file)
        except HubError as error:
            if not (optional and isinstance(error, MissingFileError)):
                failure = error
    return paths, failure


def _probe(file: HubFile) -> None:
    """Raise within seconds what a download would raise after minutes of retries."""
    outcome: list[Exception | None] = []

    def ask() -> None:
        url = huggingface_hub.hf_hub_url(file.repo, file.path, revision=file.revision)
        try:
            # A missing file is left to the download, which records that in the cache.
            with suppress(RemoteEntryNotFoundError):
                huggingface_hub.get_hf_file_metadata(url, timeout=_ANSWER_SECONDS)
            outcome.append(None)
        except Exception as error:
            outcome.append(error)

    # In a thread, because no socket timeout covers a name look-up that hangs.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_ANSWER_SECONDS)
    if not outcome:
        raise TimeoutError(f"no answer in {_ANSWER_SECONDS} s")
    if outcome[0]:
        raise outcome[0]


def _explained(file: HubFile, error: Exception) -> MynahError:
    if isinstance(error, HfHubHTTPError):
        if error.response.status_code == 404:
            return MissingFileError(f"{file.repo} has no file {file.path}")
        return HubError(f"the hub answered HTTP {error.response.status_code} for {file.repo}")
    if isinstance(error, OfflineModeIsEnabled):
        return HubError("it is not in the cache, and HF_HUB_OFFLINE is set")
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
        return MynahError(
            f"cannot save {file.path} in {constants.HF_HUB_CACHE}: {error.strerror}; "
            "set HF_HOME to use another folder"
        )
    return HubError(f"the hub at {constants.ENDPOINT} did not deliver ({first_line(error)})")
