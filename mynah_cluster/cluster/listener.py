"""The front door's listening socket. The supervisor holds it, so it outlives a restart."""

import errno
import http.client
import ipaddress
import json
import socket
import time
from contextlib import closing
from typing import Any

from mynah_cluster.errors import ConfigError, HostNotReadyError, first_line

_PORT_WAIT_SECONDS = 1.0  # for the processes of a server that was just killed to end


def listen(host: str, port: int, client_seconds: float = 60, flag: str = "--port") -> socket.socket:
    """Open a port. `flag` names its setting in messages.

    Call this before any download, so that a port in use is reported at once.
    """
    if not 0 <= port <= 65535:
        raise ConfigError(f"{flag} must be from 0 to 65535, not {port}")
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = _bind(address, family)
    except (OSError, UnicodeError) as error:
        if (number := getattr(error, "errno", None)) == errno.EADDRINUSE:
            raise ConfigError(
                f"port {port} on {host} is already in use; choose another with {flag}"
            ) from None
        # At boot, the address or the resolver may only be late to come up.
        may_pass = number in (errno.EADDRNOTAVAIL, socket.EAI_AGAIN)
        kind = HostNotReadyError if may_pass else ConfigError
        raise kind(f"cannot listen on {host} port {port}: {first_line(error)}") from None
    # Connections inherit these. Without the first, the kernel queues minutes of audio, and a
    # steady reader looks stalled. Without the second, closing on a stalled one never completes.
    options = {"TCP_NOTSENT_LOWAT": 64 << 10, "TCP_USER_TIMEOUT": round(client_seconds * 1200)}
    for name, value in options.items():
        if hasattr(socket, name):
            listener.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return listener


def _bind(address: Any, family: socket.AddressFamily) -> socket.socket:
    deadline = time.monotonic() + _PORT_WAIT_SECONDS
    while True:
        try:
            return socket.create_server(address, family=family, backlog=2048)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                raise
        time.sleep(0.05)


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def own_address(listener: socket.socket) -> tuple[str, int]:
    """Return the address at which a client on this host reaches the listener."""
    host, port = listener.getsockname()[:2]
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port


def url_of(listener: socket.socket, scheme: str = "http") -> str:
    host, port = own_address(listener)
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"


def workers_up(listener: socket.socket, key: str) -> int | None:
    """Count the workers through /health, which tests the whole path. None if nothing answers."""
    try:
        with closing(http.client.HTTPConnection(*own_address(listener), timeout=0.5)) as client:
            client.request("GET", "/health", headers={"X-API-Key": key})
            response = client.getresponse()
            return len(json.load(response)["workers"]) if response.status == 200 else 0
    except (OSError, http.client.HTTPException):
        return None
