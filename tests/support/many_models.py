"""Several small models that sound different, and the reloading of a server's settings."""

import json
import re
import signal

from tests.support import stand_in
from tests.support.cluster import eventually

QUICK = "--precision=f32"  # whose conversion compiles no kernels


def write(folder, names):
    """Write a Pocket stand-in for each name, with weights that the name decides."""
    return [stand_in.write(folder / name, seed=sum(name.encode())) for name in names]


def flags(folders):
    return [QUICK, *(f"--model={folder}" for folder in folders)]


def configure(folder, **settings):
    lines = (f"{name} = {json.dumps(value)}\n" for name, value in settings.items())
    (file := folder / "mynah.toml").write_text("".join(lines))
    return file


def reload(cluster):
    """Send SIGHUP, and return what is logged up to the reload's last line."""
    before = len(cluster.log)
    cluster.process.send_signal(signal.SIGHUP)
    eventually(lambda: re.search(r"reloaded[:,].*\n", cluster.log[before:]), seconds=120)
    return cluster.log[before:]


def listed(cluster):
    return [each["id"] for each in cluster.get("/v1/models").json()["data"]]
