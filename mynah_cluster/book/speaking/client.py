"""Call a cluster's HTTP API from many threads, and wait while it is busy or briefly gone."""

import logging
import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec
import requests

from mynah_cluster.errors import ConfigError, MynahError, quoted
from mynah_cluster.qualify.target import API_KEY_VARIABLE, base_url, error_message, root_cause

Result = TypeVar("Result")

_TIMEOUT = 10, 600  # seconds to connect, and between two reads; a request may wait in a queue
_BUSY = (429, 503)
_MAX_BUSY_SECONDS = 900  # with no request of ours served
_RETRY_SECONDS = (0.5, 1, 2, 4, 8, 16)  # after a failure

log = logging.getLogger(__name__)


class BrokenReplyError(MynahError):
    """A request failed in a way that another try may not repeat."""


class _BusyError(MynahError):
    """The server asks for a request to be sent again later."""

    def __init__(self, message: str, retry_after: str) -> None:
        super().__init__(message)
        seconds = int(retry_after[:9]) if retry_after.isdecimal() else 1  # a proxy may give a date
        self.seconds = min(seconds, _MAX_BUSY_SECONDS)


class Client:
    """A connection to a cluster for each thread."""

    def __init__(self, url: str, key: str = "") -> None:
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"{API_KEY_VARIABLE} must be one line of ASCII")
        self.url, self._key = base_url(url), key
        self._local = threading.local()
        self._is_closed = threading.Event()
        self._served_at: float | None = None
        self._has_logged_wait = False

    def get(self, path: str) -> Any:
        return self._retried("GET", path, None, requests.Response.json)

    def post(
        self, path: str, body: Mapping[str, object], read: Callable[[requests.Response], Result]
    ) -> Result:
        """Return what `read` makes of the response. It may raise BrokenReplyError."""
        return self._retried("POST", path, body, read)

    def close(self) -> None:
        """Make every thread give up in place of trying again."""
        self._is_closed.set()

    def _retried(
        self, method: str, path: str, body: object, read: Callable[[requests.Response], Result]
    ) -> Result:
        delays, asked_at = iter(_RETRY_SECONDS), time.monotonic()
        while True:
            try:
                result = self._request(method, path, body, read)
                self._served_at = time.monotonic()
                return result
            except _BusyError as error:
                delay = max(error.seconds, _RETRY_SECONDS[0])
                if time.monotonic() - max(asked_at, self._served_at or 0) > _MAX_BUSY_SECONDS:
                    raise
                self._log_first_wait(error)
            except BrokenReplyError:
                # A server that has never answered is a wrong address, which is reported at once.
                if self._served_at is None or not (delay := next(delays, 0)):
                    raise
            if self._is_closed.wait(delay):
                raise MynahError("the request was cancelled")

    def _request(
        self, method: str, path: str, body: object, read: Callable[[requests.Response], Result]
    ) -> Result:
        try:
            with self._session().request(
                method,
                self.url + path,
                json=body,
                stream=True,
                timeout=_TIMEOUT,
                allow_redirects=False,
            ) as response:
                if response.status_code != 200:
                    raise self._refusal(response)
                return read(response)
        except (requests.JSONDecodeError, msgspec.DecodeError):
            raise self.not_a_cluster() from None
        except requests.RequestException as error:
            raise BrokenReplyError(f"cannot reach {self.url}: {root_cause(error)}") from None

    def not_a_cluster(self) -> ConfigError:
        return ConfigError(f"{self.url} does not answer as this release of mynah does; check --url")

    def _session(self) -> requests.Session:
        if (session := getattr(self._local, "session", None)) is None:
            session = self._local.session = requests.Session()
            session.trust_env = False  # or a proxy would get the requests to loopback
            session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
            session.headers.update({"Authorization": f"Bearer {self._key}"} if self._key else {})
        return session

    def _refusal(self, response: requests.Response) -> MynahError:
        status, why = response.status_code, error_message(response.text[:4000])
        why = why if why.isprintable() else quoted(why, 300)
        if status == 401:
            need = "refuses the key in" if self._key else "needs an API key; put it in"
            return ConfigError(f"{self.url} {need} {API_KEY_VARIABLE}")
        if status in _BUSY:
            wait = response.headers.get("Retry-After", "")
            return _BusyError(f"the server answers {status}: {why}", wait)
        if status >= 500 or status == 408:
            return BrokenReplyError(f"the server answers {status}: {why}")
        if "X-Request-Id" not in response.headers:
            return ConfigError(f"{self.url} answers {status}, and is not mynah; check --url")
        if "language_not_served" in response.text:
            why += ". Name a --model that speaks it, or another --language"
        return ConfigError(why)

    def _log_first_wait(self, error: _BusyError) -> None:
        if not self._has_logged_wait:
            self._has_logged_wait = True
            log.info("%s. Waiting as it asks.", str(error).rstrip("."))
