"""Freezes, kills and deletions whose outcome takes many seconds to show."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
import requests
from websockets.sync.client import connect

from tests.support.cluster import BOOK, MYNAH, eventually, mynah, one_error, running, serve, start
from tests.support.planted_server import planted_server


@pytest.fixture
def ipc():
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        yield f"ipc://{short}/run/router"


@pytest.mark.parametrize("which", [[1], [0], [0, 1]], ids=["its worker", "gunicorn", "both"])
def test_a_frozen_front_door_answers_meanwhile_and_is_killed_at_the_timeout(ipc, which):
    with start("frontdoor", "--router", ipc, "--port", 0, "--heartbeat-timeout", 8) as door:
        frozen = [door.role("frontdoor")[number] for number in which]
        for each in frozen:
            each.suspend()
        assert door.health()["status"] == "unavailable"  # since it has no router
        assert running(frozen) == frozen
        eventually(lambda: not running(frozen) and len(door.role("frontdoor")) == 2)
        eventually(lambda: "has been frozen for 8 s" in door.log)
        assert door.get("/v1").ok


def test_a_front_door_that_recovers_is_kept_and_so_is_the_spares_client(ipc):
    with start("frontdoor", "--router", ipc, "--port", 0, "--heartbeat-timeout", 60) as door:
        _, late = door.role("frontdoor")
        late.suspend()
        with connect(door.url.replace("http", "ws") + "/tts/websocket", open_timeout=50) as client:
            late.resume()
            eventually(lambda: len(door.role("frontdoor")) == 2)
            assert client.ping().wait(30)
        assert f"process {late.pid} is no longer needed" in door.log
        assert "killing" not in door.log


def test_a_drain_that_runs_out_cuts_its_streams_with_no_traceback(pocket_folder):
    with serve("--model", pocket_folder, "--workers", 1) as cluster:
        response = cluster.post(input=BOOK, stream=True, lazily=True)
        cluster.process.terminate()
        assert cluster.process.wait(60) == 0
        with pytest.raises(requests.RequestException):
            response.content  # noqa: B018
        assert "cutting 1 connection(s) that are still open after 20 s" in cluster.log
        assert "outcome=aborted" in cluster.log
        assert "Traceback" not in cluster.log
        assert "frozen" not in cluster.log


def test_a_reload_converts_again_and_a_model_that_has_gone_spares_the_running(
    pocket_folder, tmp_path
):
    model, cache = shutil.copytree(pocket_folder, tmp_path / "model"), tmp_path / "cache"
    with serve("--model", model, "--workers", 1, env={"MYNAH_CACHE": str(cache)}) as cluster:
        expected = cluster.pcm("Hello.")
        shutil.rmtree(cache)
        cluster.process.send_signal(signal.SIGHUP)
        eventually(lambda: "worker 0 is replaced" in cluster.log)
        eventually(lambda: len(cluster.role("worker")) == 1)
        assert cluster.pcm("Hello.") == expected

        shutil.rmtree(cache)
        shutil.rmtree(model)
        cluster.process.send_signal(signal.SIGHUP)
        eventually(lambda: "worker 0 is not replaced" in cluster.log)
        assert cluster.pcm("Hello.") == expected
        cluster.role("worker")[0].kill()
        assert cluster.process.wait(60) == 78
        assert "cannot convert pocket/model again: no model or path" in cluster.log.splitlines()[-1]


def test_a_router_whose_folder_was_deleted_still_keeps_out_a_second(ipc):
    path = Path(ipc.removeprefix("ipc://"))
    with start("router", "--bind", ipc):
        path.parent.rename(path.parent.with_name("gone"))
        eventually(path.exists)
        assert "another router" in one_error(mynah("router", "--bind", ipc), 78)


def test_a_soak_that_is_killed_leaves_nothing(tmp_path):
    with planted_server() as server:
        command = [*MYNAH, "soak", f"--url={server.url}", "--streams=2", "--processes=2"]
        env = os.environ | {"TMPDIR": str(tmp_path)}
        with subprocess.Popen(command, cwd=tmp_path, env=env) as soak:
            try:
                eventually(lambda: len(server.seen) > 2)
                family = psutil.Process(soak.pid).children(recursive=True)
            finally:
                soak.kill()
        assert len(family) == 3
        eventually(lambda: not running(family) and not list(tmp_path.glob("mynah-*")), seconds=30)
