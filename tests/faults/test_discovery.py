"""The Wyoming port's announcement, between two network namespaces that reach nothing else."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from mynah_cluster.cluster.discovery import default_name
from tests.support.cluster import eventually, serve, start

SERVER, HOME = "10.77.0.1", "10.77.0.2"
SERVER_6, HOME_6 = "fd77::1", "fd77::2"


class Host:
    """A network namespace."""

    def __init__(self, name):
        self.name, self.prefix = name, ["ip", "netns", "exec", name]

    def ip(self, *lines):
        for line in lines:
            subprocess.run(["ip", "-n", self.name, *line.split()], check=True)


@pytest.fixture
def hosts(tool):
    """The server's host and Home Assistant's. The first also has a network that leads nowhere."""
    tool("ip", "iproute2")
    if os.geteuid():
        pytest.skip("needs root, to make network namespaces")
    server, home = (Host(f"mynah-{os.getpid()}-{name}") for name in ("server", "home"))
    with ExitStack() as made:
        for host in (server, home):
            subprocess.run(["ip", "netns", "add", host.name], check=True)
            made.callback(subprocess.run, ["ip", "netns", "delete", host.name], check=True)
        server.ip("link add containers type veth peer name inner", "link set inner up")
        server.ip("address add 172.17.0.1/16 dev containers", "link set containers up")
        server.ip(f"link add cable type veth peer name cable netns {home.name}")
        for host, address in (server, SERVER), (home, HOME):
            host.ip(f"address add {address}/24 dev cable", "link set cable up", "link set lo up")
        server.ip(f"route add default via {HOME}")
        yield server, home


@contextmanager
def browser(host, address=HOME):
    """Yield a function that waits for the next change that Home Assistant would see."""
    command = [*host.prefix, sys.executable, "-m", "tests.support.wyoming_browser", address]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]
    ) as process:
        try:
            yield lambda: json.loads(process.stdout.readline())
        finally:
            process.kill()


def added(name, address, port=10200):
    found = {"name": name, "change": "Added", "addresses": [address], "port": port}
    return found | {"program": "mynah", "speaks": True}


def server_on(host, model, address, *flags, port=10200):
    flags = "--wyoming-host", address, "--wyoming-port", port, *flags
    return serve("--model", model, "--workers", 1, *flags, prefix=host.prefix)


def test_a_server_is_found_at_its_routed_address_even_after_that_changes(hosts, pocket_folder):
    (server, home), name = hosts, default_name(socket.gethostname(), 10200)
    with server_on(server, pocket_folder, "0.0.0.0", "--zeroconf") as cluster:
        with browser(home) as next_change:
            assert next_change() == added(name, SERVER)
        server.ip("-4 address flush dev cable", "address add 10.77.0.9/24 dev cable")
        server.ip(f"route add default via {HOME}")
        eventually(lambda: "at 10.77.0.9 port 10200" in cluster.log)
        with browser(home) as next_change:
            assert next_change() == added(name, "10.77.0.9")


def test_a_front_door_is_announced_once_and_only_when_it_has_voices(hosts, pocket_folder):
    server, home = hosts
    with ExitStack() as stack:
        next_change = stack.enter_context(browser(home))
        ipc = f"ipc://{stack.enter_context(tempfile.TemporaryDirectory(dir='/tmp'))}/router"
        door = "frontdoor", "--router", ipc, "--processes", 2, "--zeroconf", "--zeroconf-name"
        door += "Küche 2", "--wyoming-host", SERVER, "--wyoming-port", 10200
        for arguments in (
            ("router", "--bind", ipc),
            door,
            ("workers", "--router", ipc, "--model", pocket_folder, "--workers", 1),
        ):
            stack.enter_context(start(*arguments, prefix=server.prefix))
        assert next_change() == added("Küche 2", SERVER)


def test_a_name_that_is_taken_is_reported_and_left_to_its_owner(hosts, pocket_folder):
    (server, home), flags = hosts, ("--zeroconf", "--zeroconf-name", "hall")
    with server_on(server, pocket_folder, SERVER, *flags) as first:
        eventually(lambda: "announced Wyoming as hall" in first.log)
        with server_on(home, pocket_folder, HOME, *flags) as second:
            eventually(lambda: "another server is named hall" in second.log)
            with browser(home) as next_change:
                assert next_change() == added("hall", SERVER)


def test_ipv6(hosts, pocket_folder):
    server, home = hosts
    if not Path("/proc/net/if_inet6").exists():
        pytest.skip("needs IPv6")
    server.ip(f"address add {SERVER_6}/64 dev cable nodad")
    home.ip(f"address add {HOME_6}/64 dev cable nodad")
    flags = "--zeroconf", "--zeroconf-name", "six"
    with server_on(server, pocket_folder, "::", *flags), browser(home, HOME_6) as next_change:
        assert next_change() == added("six", SERVER_6)


def test_only_a_server_that_was_asked_to_is_announced_and_it_says_goodbye(hosts, pocket_folder):
    server, home = hosts
    with browser(home) as next_change, server_on(server, pocket_folder, "0.0.0.0", port=10201):
        with server_on(server, pocket_folder, "0.0.0.0", "--zeroconf", "--zeroconf-name", "asked"):
            assert next_change() == added("asked", SERVER)
        assert next_change() == {"name": "asked", "change": "Removed"}
