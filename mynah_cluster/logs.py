"""One log format for the command line and every process that it starts."""

import logging


class _Formatter(logging.Formatter):
    def __init__(self, source: str) -> None:
        super().__init__()
        self._source = source

    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        return f"{self._source}: {level}{super().format(record)}"


def configure(source: str) -> None:
    """Send our own log records to standard error, each prefixed with `source`."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(source))
    logger = logging.getLogger("mynah_cluster")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
