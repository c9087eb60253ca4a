"""Configure logging, as text or JSON, for the command line and every process that it starts.

A record's fields go in `extra={"facts": {...}}`. Their values are always escaped, so that user
input cannot forge a log line.
"""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Literal, get_args

Format = Literal["text", "json"]
FORMATS = get_args(Format)

_PLAIN_WORD = re.compile(r"[\w./:-]+", re.ASCII)


class _Text(logging.Formatter):
    """Formats a record as `source: level: message name=value ...`."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self._source = source

    def formatMessage(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        fields = (f" {name}={_escaped(value)}" for name, value in _fields(record).items())
        return f"{self._source}: {level}{record.message}{''.join(fields)}"


class _Json(_Text):
    """Formats a record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "source": self._source,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line | _fields(record))


def configure(source: str, form: Format = "text") -> None:
    """Send our own log records to standard error, each marked with `source`."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json(source) if form == "json" else _Text(source))
    logger = logging.getLogger("mynah_cluster")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)


def adopt(*libraries: str) -> None:
    """Send these libraries' loggers through our handler."""
    for name in libraries:
        logging.getLogger(name).handlers = logging.getLogger("mynah_cluster").handlers


def current_format() -> Format:
    handlers = logging.getLogger("mynah_cluster").handlers
    return "json" if any(isinstance(each.formatter, _Json) for each in handlers) else "text"


def _fields(record: logging.LogRecord) -> dict[str, object]:
    facts: dict[str, object] = getattr(record, "facts", {})
    return {name: value for name, value in facts.items() if value is not None}


def _escaped(value: object) -> str:
    return str(value) if _PLAIN_WORD.fullmatch(str(value)) else repr(value)
