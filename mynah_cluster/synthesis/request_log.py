"""The one log line of each request or context."""

import logging
import time
from typing import Any

# Every layer that handles a request may add to its fields. A field that is None is left out.
LogFields = dict[str, Any]

log = logging.getLogger(__name__)


def log_line(kind: str, fields: LogFields, start: float, we_failed: bool) -> None:
    """Log a request that began at the monotonic time `start`, as a warning if the server failed."""
    fields["seconds"] = round(time.monotonic() - start, 3)
    log.log(logging.WARNING if we_failed else logging.INFO, kind, extra={"facts": fields})
