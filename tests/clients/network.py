"""Keep the clients to this machine: no telemetry, no downloads and no default addresses."""

import sys
from contextlib import contextmanager

_LOOPBACK = {"127.0.0.1", "::1", "localhost"}
_watchers = []


@contextmanager
def loopback_only():
    """Refuses Python's look-ups of, and connections to, other hosts. Any attempt fails the block.

    The failure comes at the end because a client may swallow the refusal, as a warm-up does.
    """
    _watchers.append(refused := [])
    try:
        yield
    finally:
        _watchers.pop()
    assert not refused, f"something tried to reach {refused}"


def _audit(event, arguments):
    if not _watchers:
        return
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if host not in _LOOPBACK:
        _watchers[-1].append(host)
        raise PermissionError(f"these tests may not reach {host}")


sys.addaudithook(_audit)
