"""The test suite's own machinery: its share of the CPUs, and its time limits."""

import os
import subprocess
import sys
from itertools import combinations

import psutil
import pytest

from mynah_cluster.host import cpus
from tests.support import cores
from tests.support.cluster import eventually, running, serve
from tests.support.hosts import free_port


def divided(allowed, count):
    return zip(*(cores.divide(allowed, number, count) for number in range(count)), strict=True)


@pytest.mark.parametrize(("size", "count"), [(2, 2), (3, 2), (4, 2), (4, 4), (7, 3), (64, 8)])
def test_each_xdist_worker_has_its_own_cpus_and_room_for_two_workers(size, count):
    allowed = tuple(range(10, 10 + size))
    owns, masks = divided(allowed, count)
    assert sorted(cpu for own in owns for cpu in own) == list(allowed)
    assert all(set(own) <= mask <= set(allowed) for own, mask in zip(owns, masks, strict=True))
    assert min(map(len, masks)) >= 2
    assert all(a.isdisjoint(b) for a, b in combinations(masks, 2)) == (size >= 2 * count)


def test_more_xdist_workers_than_cpus_share_them_evenly():
    assert list(divided((4, 5), 4)) == [((4,), (5,), (4,), (5,)), ({4, 5},) * 4]
    assert list(divided((4,), 2)) == [((4,), (4,)), ({4}, {4})]


@pytest.mark.parametrize(
    ("flags", "is_confined"),
    [(["--workers", 1], True), ([], False), (["--workers", 1, "--threads", 2], False)],
)
def test_only_a_cluster_that_needs_one_cpu_is_confined(flags, is_confined, monkeypatch):
    monkeypatch.setattr(cores, "_own", (7,))
    assert cores.for_cluster(["serve", *flags]) == ((7,) if is_confined else ())


def test_a_cluster_pins_its_worker_to_its_xdist_workers_cpu(pocket_folder, monkeypatch):
    last = cpus.detect().usable[-1]
    monkeypatch.setattr(cores, "_own", (last,))
    with serve("--model", pocket_folder, "--workers", 1) as cluster:
        assert cluster.health()["workers"][0]["cpus"] == [last]
        (router,) = cluster.role("router")
        assert set(router.cpu_affinity()) == set(cpus.detect().allowed)


_HANGING_TEST = """
import pathlib, signal, time
from tests.support.cluster import start

def test_it():
    with start("router", "--bind", "tcp://127.0.0.1:{port}", wait=False) as router:
        pathlib.Path("pid").write_text(str(router.process.pid))
        signal.pthread_sigmask(signal.SIG_BLOCK, {blocked})
        time.sleep(600)
"""


@pytest.mark.parametrize(
    ("blocked", "message"),
    [("[]", "Failed: Timeout"), ("[signal.SIGALRM]", "Timeout (0:00:0")],
    ids=["in Python", "where no signal reaches"],
)
def test_a_test_that_hangs_is_ended_and_so_is_its_server(blocked, message, tmp_path, pytestconfig):
    (tmp_path / "test_it.py").write_text(_HANGING_TEST.format(blocked=blocked, port=free_port()))
    flags = "-p", "no:locust", "-p", "tests.support.time_limits", "--timeout", "2"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *flags],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, message in result.stdout + result.stderr) == (1, True)
    pid = int((tmp_path / "pid").read_text())
    eventually(lambda: not running(each for each in psutil.process_iter() if each.pid == pid))
