"""Download files from the Hugging Face hub. Its client does the caching, retries and time-outs."""

import logging
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import (
    HfHubHTTPError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
    RemoteEntryNotFoundError,
)
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]
from tqdm import tqdm

from mynah_cluster.engines.storage import downloads
from mynah_cluster.errors import HubError, MynahError, first_line

_REFUSALS = (401, 403, 407, 410, 451)
_answering_repos: set[str] = set()  # these have delivered a file to this process
_anonymous_repos: set[str] = set()  # these refused the token, and deliver without it

log = logging.getLogger(__name__)


def _report_retry(record: logging.LogRecord) -> bool:
    """Log the client's retries as our own, since it may go on for minutes. Drop its advice."""
    if "[Retry " in (message := record.getMessage()):
        log.info("waiting for the hub at %s. %s", constants.ENDPOINT, message)
    return record.levelno >= logging.ERROR


# The library's advice would drown out our own error message.
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
logging.getLogger("huggingface_hub.utils._http").setLevel(logging.WARNING)
logging.getLogger("huggingface_hub.utils._http").addFilter(_report_retry)
warnings.filterwarnings("ignore", "Not enough free disk space", UserWarning)


class UnavailableError(HubError):
    """There is no network, or the hub said no. A slow or overloaded hub is a plain HubError."""


class RefusedError(UnavailableError):
    """The hub answered that it will not deliver the file."""


class MissingFileError(RefusedError):
    """The repository is reachable, but does not have the file."""


class _ProgressBar(tqdm):  # type: ignore[type-arg]
    """A progress bar that also shows in logs, since a silent first start looks like a hang."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["disable"] = bool(constants.HF_HUB_DISABLE_PROGRESS_BARS)
        options["mininterval"] = 0.1 if sys.stderr.isatty() else 5
        super().__init__(*arguments, **options)


class _NoProgressBar(tqdm):  # type: ignore[type-arg]
    """A progress bar that never shows."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["disable"] = True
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
        return max(self.copies(), key=lambda path: path.stat().st_mtime, default=None)

    def copies(self) -> list[Path]:
        """Return its paths in the hub's cache, of which "main" or a glob may have several."""
        snapshots = cached_files(self.repo, self.path)
        return [path for path in snapshots if self.revision in ("main", *path.parts)]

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


def fetch(
    file: HubFile, *, refresh: bool = False, has_substitute: bool = False, quiet: bool = False
) -> Path:
    """Download a file, and return its path. A cached file costs no request, unless `refresh`.

    `has_substitute` says that the caller can do with cached files. The hub then gets one try to
    answer, as the client gives it for a file that it has in its cache.
    """
    cached = file.cached()
    if cached and not refresh:
        return cached

    def download(token: bool | None) -> str:
        if (cached or has_substitute) and file.repo not in _answering_repos:
            url = huggingface_hub.hf_hub_url(file.repo, file.path, revision=file.revision)
            # A missing file is left to the download, which records that in the cache.
            with suppress(RemoteEntryNotFoundError):
                huggingface_hub.get_hf_file_metadata(url, token, constants.HF_HUB_ETAG_TIMEOUT)
        bar = _NoProgressBar if quiet else _ProgressBar
        return huggingface_hub.hf_hub_download(
            file.repo, file.path, revision=file.revision, token=token, tqdm_class=bar
        )

    try:
        path = _with_or_without_token(file.repo, download)
    except Exception as error:
        raise _user_error(file, error) from None
    _answering_repos.add(file.repo)
    if not cached:
        downloads.mark_as_ours(Path(path))
    return Path(path)


def fetch_available(
    files: Mapping[str, HubFile], *, optional: bool = False, quiet: bool = False
) -> tuple[dict[str, Path], HubError | None]:
    """Fetch as many files as possible, and return their paths and the error, if any.

    After one failure only cached files are used. An `optional` file may be absent from the hub.
    """
    paths: dict[str, Path] = {}
    failure = None
    has_some = any(file.cached() for file in files.values())
    for name, file in files.items():
        if (optional and file.known_missing()) or (failure and not file.cached()):
            continue
        try:
            paths[name] = fetch(file, has_substitute=has_some, quiet=quiet)
        except HubError as error:
            if not (optional and isinstance(error, MissingFileError)):
                failure = error
    return paths, failure


def _with_or_without_token(repo: str, request: Callable[[bool | None], str]) -> str:
    """Make a request, and again without the token if that is refused, even for a public file."""
    if repo in _anonymous_repos:
        return request(False)
    try:
        return request(None)
    except HfHubHTTPError as error:
        if error.response.status_code != 401 or not has_token():
            raise
    result = request(False)
    if not _anonymous_repos:
        log.warning("the hub refuses HF_TOKEN or your stored login; downloading without it")
    _anonymous_repos.add(repo)
    return result


def _user_error(file: HubFile, error: BaseException) -> MynahError:
    if isinstance(error, LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__  # why the client could not ask the hub
    if isinstance(error, HfHubHTTPError):
        if (status := error.response.status_code) == 404:
            return MissingFileError(f"{file.repo} has no file {file.path}")
        answer = f"the hub answered HTTP {status} for {file.repo}"
        if status == 401 and has_token():
            answer += ", with your token and without it"
        return RefusedError(answer) if status in _REFUSALS else HubError(f"{answer}; try later")
    if isinstance(error, OfflineModeIsEnabled):
        return UnavailableError("it is not in the cache, and HF_HUB_OFFLINE is set")
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
        return MynahError(
            f"cannot save {file.path} in {constants.HF_HUB_CACHE}: {error.strerror}; "
            "set HF_HOME to use another folder"
        )
    failed = f"the hub at {constants.ENDPOINT} did not deliver ({first_line(error)})"
    if isinstance(error, httpx.ConnectError):
        return UnavailableError(failed)
    if isinstance(error, httpx.ProxyError) and str(error).startswith(tuple(map(str, _REFUSALS))):
        return RefusedError(failed)
    return HubError(f"{failed}; try later, or set HF_HUB_OFFLINE=1 to use only what is downloaded")
