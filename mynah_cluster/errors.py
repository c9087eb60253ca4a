"""Errors that a user can act on. Each is shown as a message, never as a traceback."""

EX_CONFIG = 78


class MynahError(Exception):
    """The base of all errors that are shown to the user."""

    exit_code = 1


class ConfigError(MynahError):
    """One or more bad settings. Restarting with the same settings would fail again."""

    exit_code = EX_CONFIG

    def __init__(self, *problems: str) -> None:
        self.problems = problems
        listed = "".join(f"\n  - {problem}" for problem in problems)
        super().__init__(problems[0] if len(problems) == 1 else f"bad configuration:{listed}")


class HostNotReadyError(ConfigError):
    """The host lacks something that the settings need, such as a driver, but that may pass."""

    exit_code = 1  # so that systemd starts the command again


class Problems:
    """Collects the ConfigErrors of several `with` blocks, so that one run reports them all."""

    def __init__(self) -> None:
        self._found: list[str] = []
        self._passing: set[str] = set()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, ConfigError):
            self._found += error.problems
        if isinstance(error, HostNotReadyError):
            self._passing.update(error.problems)
        return isinstance(error, ConfigError)

    @property
    def are_found(self) -> bool:
        return bool(self._found)

    def add(self, *problems: str) -> None:
        self._found += problems

    def raise_all(self) -> None:
        if self._found:
            kind = HostNotReadyError if self._passing.issuperset(self._found) else ConfigError
            raise kind(*dict.fromkeys(self._found))


class ModelError(ConfigError):
    """A model's name or files are wrong."""


class CacheMissing(MynahError):
    """A prepared model's converted files have gone. Preparing it again restores them."""

    exit_code = 75


class DeviceError(MynahError):
    """A GPU has failed. CUDA stays broken for the rest of the process."""


class HubError(MynahError):
    """The model hub did not deliver a file."""


class RequestError(MynahError):
    """A request that cannot be served, with the fields of OpenAI's error object."""

    def __init__(
        self,
        message: str,
        *,
        param: str | None = None,
        code: str = "invalid_value",
        status: int = 400,
        retry_after: int | None = None,
    ) -> None:
        super().__init__(message)
        self.param = param
        self.code = code
        self.status = status
        self.retry_after = retry_after  # in seconds, where the wait is known


def quoted(value: object, limit: int = 60) -> str:
    """Format a user's value for a message: escaped, on one line, and short."""
    try:
        shown = repr(value)
    except (ValueError, RecursionError):  # a number with thousands of digits, or deep nesting
        return "a value that is too large to show"
    return shown if len(shown) <= limit else f"{shown[:limit]}..."


def first_line(error: BaseException) -> str:
    """Return the first line of a library's error, whose text is often a page long."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def internal_error() -> RequestError:
    """Build what a client is told of an unexpected exception, whose details go to the log."""
    return RequestError("an internal error; see the server's log", code="internal", status=500)
