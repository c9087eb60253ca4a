"""Keys and flags for roles that meet over TCP."""

import shutil
import socket

from tests.support.cluster import mynah


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def make_keys(parent, *hosts):
    """Make a folder with the router's keys and these hosts', all of them allowed."""
    folder = parent / "keys"
    (folder / "allowed").mkdir(parents=True)
    for name in ("router", *hosts):
        assert mynah("keys", name, "--dir", folder).returncode == 0
    for name in hosts:
        shutil.copy(folder / f"{name}.key", folder / "allowed")
    return folder


def router_flags(folder, address):
    return "--bind", address, "--key", folder / "router.key_secret", "--allow", folder / "allowed"


def peer_flags(folder, address, name):
    secret, public = folder / f"{name}.key_secret", folder / "router.key"
    return "--router", address, "--key", secret, "--router-key", public
