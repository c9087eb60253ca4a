"""Download files from the Hugging Face hub, using its cache and failing fast when it is down."""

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

_PROBE_SECONDS = 5
_reachable_repos: set[str] = set()  # these have answered a probe, so their downloads may retry

# The library's advice and retry notices would drown out our own error message.
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", "Not enough free disk space", UserWarning)


class MissingFileError(HubError):
    """The repository is reachable, but does not have the file."""


class _ProgressBar(tqdm):  # type: ignore[type-arg]
    """A progress bar that also shows in logs, since a silent first start looks like a hang."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["disable"] = bool(constants.HF_HUB_DISABLE_PROGRESS_BARS)
        options["mininterval"] = 0.1 if sys.stderr.isatty() else 5
        super().__init__(*arguments, **options)


@dataclass(frozen=True)
class HubFile:
    """A file in a hub repository, at a revision."""

    repo: str
    path: str
    revision: str = "main"

    def cached(self) -> Path | None:
        """Return the file's path in the hub's cache, or None."""
        if isinstance(found := self._cache_entry(), str):
            return Path(found)
        # The library's look-up misses a file once a later download has moved "main" to another
        # snapshot, or if it recorded the file as missing before it was downloaded.
        snapshots = cached_files(self.repo, self.path)
        older = [path for path in snapshots if self.revision in ("main", *path.parts)]
        return max(older, key=lambda path: path.stat().st_mtime, default=None)

    def known_missing(self) -> bool:
        """Return whether an earlier download found that this revision has no such file."""
        return self._cache_entry() is huggingface_hub._CACHED_NO_EXIST

    def _cache_entry(self) -> object:
        return huggingface_hub.try_to_load_from_cache(self.repo, self.path, revision=self.revision)


def cached_files(repo: str, pattern: str) -> list[Path]:
    folder = Path(constants.HF_HUB_CACHE) / f"models--{repo.replace('/', '--')}"
    return [path for path in folder.glob(f"snapshots/*/{pattern}") if path.is_file()]


def has_token() -> bool:
    return huggingface_hub.get_token() is not None


def fetch(file: HubFile, *, refresh: bool = False) -> Path:
    """Download a file, and return its path. A cached file costs no request, unless `refresh`."""
    if not refresh and (path := file.cached()):
        return path
    try:
        if file.repo not in _reachable_repos:
            _probe(file)
            _reachable_repos.add(file.repo)
        return Path(
            huggingface_hub.hf_hub_download(
                file.repo, file.path, revision=file.revision, tqdm_class=_ProgressBar
            )
        )
    except Exception as error:
        raise _user_error(file, error) from None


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
    """Request the file's metadata, to fail in seconds where a download would retry for minutes."""
    outcome: list[Exception | None] = []

    def ask() -> None:
        url = huggingface_hub.hf_hub_url(file.repo, file.path, revision=file.revision)
        try:
            # A missing file is left to the download, which records that in the cache.
            with suppress(RemoteEntryNotFoundError):
                huggingface_hub.get_hf_file_metadata(url, timeout=_PROBE_SECONDS)
            outcome.append(None)
        except Exception as error:
            outcome.append(error)

    # In a thread, because no socket timeout covers a name look-up that hangs.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_PROBE_SECONDS)
    if not outcome:
        raise TimeoutError(f"no answer in {_PROBE_SECONDS} s")
    if outcome[0]:
        raise outcome[0]


def _user_error(file: HubFile, error: Exception) -> MynahError:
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
