"""Announce the Wyoming port by zeroconf (mDNS), which is how Home Assistant finds a server.

The supervisor does this, so a host announces once however many front-door processes come and go.
"""

import asyncio
import ipaddress
import logging
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
import zeroconf
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info
from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

from mynah_cluster.cluster.listener import own_address
from mynah_cluster.errors import ConfigError, first_line, quoted

SERVICE_TYPE = "_wyoming._tcp.local."

_MAX_NAME_BYTES = 63  # of one DNS label
_MDNS_GROUP = "224.0.0.251", 5353
_READY_SECONDS = 0.5  # between two questions to a server that is starting
_ADDRESS_SECONDS = 2.0  # between two looks at the host's address
_RETRY_SECONDS = 10.0
_GOODBYE_SECONDS = 3.0

log = logging.getLogger(__name__)


def check_name(name: str, setting: str) -> None:
    is_one_label = name.strip() and name.isprintable() and "." not in name
    if not (is_one_label and len(name.encode()) <= _MAX_NAME_BYTES):
        form = f"1 to {_MAX_NAME_BYTES} bytes and no dot"
        raise ConfigError(f"{setting} must have {form}, not {quoted(name)}")


def default_name(hostname: str, port: int) -> str:
    """Return a name that is the same at each start, and differs between hosts and ports."""
    host = re.sub(r"[^A-Za-z0-9-]", "-", hostname.partition(".")[0])
    return f"mynah-{host[: _MAX_NAME_BYTES - len('mynah--65535')]}-{port}"


@contextmanager
def announced(listener: socket.socket, name: str | None = None) -> Iterator[None]:
    """Announce the port from a thread, once it can list voices, and withdraw it on leaving."""
    name = name or default_name(socket.gethostname(), listener.getsockname()[1])
    loop = asyncio.new_event_loop()
    task = loop.create_task(_announce(listener, name))

    def run() -> None:
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    thread = threading.Thread(target=run, name="zeroconf", daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join(_GOODBYE_SECONDS)
        if not thread.is_alive():
            loop.close()


def address_of(listener: socket.socket) -> str | None:
    """Return the one address to announce, or None while the host has none.

    Home Assistant tries only one. So a listener on every address gives that of the interface which
    multicast is routed to, and not that of a container's bridge.
    """
    bound: str = listener.getsockname()[0]
    if not ipaddress.ip_address(bound).is_unspecified:
        return bound
    up = [name for name, stats in psutil.net_if_stats().items() if stats.isup]
    by_interface = psutil.net_if_addrs()
    own = [a.address for n in up for a in by_interface.get(n, ()) if a.family == listener.family]
    usable = [each for each in own if _reaches_other_hosts(each)]
    with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect(_MDNS_GROUP)  # which only looks the route up, and sends nothing
        if (routed := probe.getsockname()[0]) in usable:
            return str(routed)
    return next(iter(usable), None)


def _reaches_other_hosts(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return not (parsed.is_loopback or parsed.is_link_local)


async def _announce(listener: socket.socket, name: str) -> None:
    """Keep the announcement up. Nothing that goes wrong with it stops the server."""
    # Home Assistant asks for the voices at once, and gives up on a server that has none yet.
    while not await _lists_voices(listener):
        await asyncio.sleep(_READY_SECONDS)
    reported = None
    while True:
        wait = _RETRY_SECONDS
        try:
            if address := address_of(listener):
                await _announce_at(address, listener, name)
                reported = None
                continue
            problem, wait = "this host has no address on a network", _ADDRESS_SECONDS
        except zeroconf.NonUniqueNameException:
            problem = f"another server is named {name}; choose another with --zeroconf-name"
        except (OSError, RuntimeError, zeroconf.Error) as error:
            problem = first_line(error)
        if problem != reported:
            reported = problem
            log.warning("cannot announce Wyoming yet: %s", problem)
        await asyncio.sleep(wait)


async def _announce_at(address: str, listener: socket.socket, name: str) -> None:
    """Answer queries on one address's interface, until the host's address changes."""
    port = listener.getsockname()[1]
    service = AsyncServiceInfo(
        SERVICE_TYPE, f"{name}.{SERVICE_TYPE}", port, parsed_addresses=[address]
    )
    async with AsyncZeroconf(interfaces=[address]) as responder:  # closing it says goodbye
        await (await responder.async_register_service(service))
        log.info("announced Wyoming as %s, at %s port %d", name, address, port)
        while address_of(listener) == address:
            await asyncio.sleep(_ADDRESS_SECONDS)


async def _lists_voices(listener: socket.socket) -> bool:
    with suppress(OSError, EOFError):
        async with AsyncTcpClient(*own_address(listener)) as client:
            await client.write_event(Describe().event())
            event = await client.read_event()
            return event is not None and Info.is_type(event.type)
    return False
