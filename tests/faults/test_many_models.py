"""Loads that fail or crash, and reloads under a load that checks every byte."""

import os
import shutil
from pathlib import Path

import pytest

from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.host import cpus
from tests.support import faults, many_models
from tests.support.cluster import BOOK, eventually, refusal, serve
from tests.support.many_models import QUICK, configure, listed, reload

_CRASHING_LOAD = """
import os, sys

if "mynah_cluster.worker.process" in sys.orig_argv:
    from mynah_cluster.engines import registry

    def load(model, real=registry.load, **shape):
        return os._exit(11) if model.card.name == "pocket/b" else real(model, **shape)

    registry.load = load
"""


@pytest.fixture
def folders(tmp_path):
    return many_models.write(tmp_path, "abc")


def graphs_of(folder):
    return Path(registry.prepare(str(folder), ModelOptions("f32")).settings["graphs"])


def test_a_model_whose_files_have_gone_spares_the_others_and_comes_back(folders, tmp_path):
    with serve(*many_models.flags(folders[:2]), "--workers", 1) as cluster:
        worker = cluster.role("worker")
        shutil.rmtree(graphs := graphs_of(folders[1]))
        response = cluster.post(input="Hello.", model="b")
        assert refusal(response) == (503, "busy") and "Retry-After" in response.headers
        assert "pocket/b cannot be loaded" in response.text and graphs.name not in response.text
        health = cluster.health()
        assert (health["status"], health["models"]) == ("degraded", ["pocket/a"])
        assert cluster.pcm("Hello.", model="a")

        eventually(lambda: "loaded pocket/b" in cluster.log, seconds=120)
        eventually(lambda: listed(cluster) == ["pocket/a", "pocket/b"])
        assert cluster.pcm("Hello.", model="b")
        assert cluster.health()["status"] == "ok"
        assert cluster.metric("load_failures_total", model="pocket/b") == 1
        assert cluster.role("worker") == worker


def test_a_load_that_crashes_the_worker_fails_only_its_own_request(folders, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(_CRASHING_LOAD)
    env = {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.getenv("PYTHONPATH")]))}
    with serve(*many_models.flags(folders[:2]), "--workers", 1, env=env) as cluster:
        fields = {"input": BOOK, "max_steps": 500, "seed": 1, "stream": True}
        expected = cluster.post(**fields).content
        bystander = cluster.post(lazily=True, **fields)
        assert refusal(cluster.post(input="Hello.", model="b")) == (500, "failed")
        assert bystander.content == expected


def test_a_reload_refuses_a_model_that_converts_but_does_not_load(folders, tmp_path, monkeypatch):
    monkeypatch.setenv("MYNAH_CACHE", str(tmp_path / "cache"))
    for graph in graphs_of(folders[1]).glob("*.onnx"):
        graph.write_bytes(bytes(graph.stat().st_size))
    with serve("--config", configure(tmp_path, model=["a"]), QUICK, "--workers", 1) as cluster:
        configure(tmp_path, model=["b"])
        assert "nothing has changed: cannot load pocket/b" in reload(cluster)
        assert listed(cluster) == ["pocket/a"]


def test_a_reload_cannot_open_a_public_port_to_everyone(folders, tmp_path):
    if os.geteuid() or not shutil.which("unshare") or not shutil.which("ip"):
        pytest.skip("a network namespace needs root, unshare and ip")
    (tmp_path / "keys").write_text("secret\n")
    file = configure(tmp_path, model=["a"], api_key_file="keys", host="0.0.0.0")
    alone = "unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"
    with serve("--config", file, QUICK, "--workers", 1, prefix=alone) as cluster:
        configure(tmp_path, model=["a"], host="127.0.0.1")
        assert "nothing has changed: host (in" in (said := reload(cluster))
        assert "0.0.0.0 lets other machines in, and no API key is set" in said


def test_no_request_fails_or_changes_while_models_come_and_go(folders, tmp_path):
    if len(cpus.detect().usable) < 2:
        pytest.skip("two workers need two CPUs")
    requests = [each | {"model": "a"} for each in faults.varied_requests()]
    with (
        serve("--config", configure(tmp_path, model=["a"]), QUICK, "--workers", 2) as cluster,
        faults.checked_load(cluster, requests, streams=3) as checked,
    ):
        family = cluster.descendants()
        for names, memory in [("ba", 1), ("cba", 1), ("abc", 0), ("ac", 1), ("a", 1)]:
            configure(tmp_path, model=list(names), model_memory=memory)
            assert "reloaded: models" in reload(cluster)
            assert cluster.post(input="Hello.").headers["X-Model"] == f"pocket/{names[0]}"
            assert all(cluster.pcm("Hello.", model=name) for name in names)
            wanted = [f"pocket/{name}" for name in names]
            eventually(lambda wanted=wanted: listed(cluster) == wanted)
        own = [worker["models"] for worker in cluster.health()["workers"]]
        assert (own, cluster.descendants()) == ([["pocket/a"]] * 2, family)
    assert checked
