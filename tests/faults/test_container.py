"""An image that was built from the Dockerfile, run by buildah. MYNAH_IMAGE names it."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from tests.support.cluster import BOOK, Cluster, eventually

GIB = 2**30


def output_of(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


@pytest.fixture
def image(tool):
    tool("buildah", "buildah")
    return os.environ.get("MYNAH_IMAGE") or pytest.skip("set MYNAH_IMAGE to a built image")


@contextmanager
def container(image, *flags):
    name = output_of("buildah", "from", "--pull-never", *flags, image)
    try:
        yield name
    finally:
        output_of("buildah", "rm", name)


def test_it_serves_as_a_plain_user_within_its_limits_and_drains(image, pocket_folder, tmp_path):
    config = json.loads(output_of("buildah", "inspect", "--type=image", image))["Docker"]["config"]
    flags = ["--cpu-period=100000", "--cpu-quota=150000", f"--memory={GIB}", "--cap-drop=all"]
    flags.append(f"--volume={shutil.copytree(pocket_folder, tmp_path / 'model')}:/model:ro")
    for path in config["Volumes"]:
        (volume := tmp_path / path.replace("/", "-")).mkdir()
        os.chown(volume, int(config["User"]), 0)
        flags.append(f"--volume={volume}:{path}")

    with container(image, *flags) as name, (tmp_path / "log").open("w") as log:

        def run(*words, port=0):
            variables = "HOST=127.0.0.1", f"PORT={port}", "MODEL=/model", "API_KEY=secret"
            options = ["--network=host", *(f"--env=MYNAH_{each}" for each in variables)]
            return ["buildah", "run", *options, name, "--", *words]

        entrypoint = config["Entrypoint"]
        host = json.loads(output_of(*run(*entrypoint, "doctor", "--json")))
        assert (host["cgroup_quota"], host["memory_bytes"]) == (1.5, GIB)

        (tmp_path / "model/model.safetensors").chmod(0o600)
        refused = subprocess.run(run(*entrypoint, "pull", "/model"), capture_output=True)
        assert b"cannot read /model/model.safetensors: Permission denied" in refused.stderr
        output_of("chmod", "-R", "a+rX", tmp_path / "model")

        process = subprocess.Popen(run(*entrypoint, *config["Cmd"]), stdout=log, stderr=log)
        cluster = Cluster(process, tmp_path / "log")
        init = eventually(lambda: [p for p in cluster.descendants() if _name(p) == "tini"])[0]
        try:
            cluster.wait_until_ready()
            cluster.headers = {"X-API-Key": "secret"}
            assert len(cluster.health()["workers"]) == 1
            assert {each.uids().real for each in init.children(recursive=True)} == {10001}
            port = cluster.url.rpartition(":")[2]
            assert output_of(*run(*config["Healthcheck"]["Test"][1:], port=port)) == "ok"

            # Another container, with other process ids, on the same volume.
            refused = subprocess.run(run(*entrypoint, "rm", "/model"), capture_output=True)
            assert b"a running server" in refused.stderr

            expected = cluster.pcm(BOOK[:400])
            fields = {"input": BOOK[:400], "response_format": "pcm", "stream": True}
            streaming = cluster.post(lazily=True, **fields)
            init.send_signal(signal.SIGTERM)
            assert streaming.content == expected
            assert process.wait(60) == 0
        finally:
            if init.is_running():
                init.kill()
            process.wait(60)
        assert output_of(*run(*entrypoint, "rm", "/model")).startswith("Deleted")


def _name(process):
    try:
        return process.name()
    except psutil.NoSuchProcess:
        return None
