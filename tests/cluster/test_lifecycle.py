import os
import pty
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests

from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import ModelOptions
from tests.support.cluster import BOOK, MYNAH, eventually, mynah, one_error, running, serve


@pytest.mark.parametrize("which", [0, 1], ids=["gunicorn", "its worker"])
def test_a_dead_front_door_breaks_its_streams_visibly_and_is_replaced(cluster, which):
    expected = cluster.pcm("Hello.")
    restarts = cluster.metric("restarts_total", process="front door")
    response = cluster.post(input=BOOK, stream=True, lazily=True)
    victim = cluster.role("frontdoor")[which]
    victim.kill()
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        response.content  # noqa: B018
    eventually(lambda: cluster.health()["status"] == "ok" and cluster.active() == [0])
    assert cluster.pcm("Hello.") == expected
    assert str(victim.pid) in cluster.log
    assert cluster.metric("restarts_total", process="front door") == restarts + 1


def socket_folder(cluster):
    (router,) = cluster.role("router")
    return Path(next(each.laddr for each in router.net_connections("unix") if each.laddr)).parent


def test_a_spare_answers_while_a_front_door_is_frozen(cluster):
    _, frozen = cluster.role("frontdoor")
    frozen.suspend()
    assert cluster.health()["status"] == "ok"
    assert "starting a spare" in cluster.log
    with suppress(psutil.NoSuchProcess):  # tests/faults waits for the timeout instead
        frozen.kill()
    eventually(lambda: len(cluster.role("frontdoor")) == 2)


def test_a_request_waits_for_its_workers_restart_even_without_the_socket_folder(cluster):
    expected = cluster.pcm("Hello.")
    shutil.rmtree(socket_folder(cluster))
    cluster.role("worker")[0].kill()
    assert cluster.pcm("Hello.") == expected


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_or_folder_is_left_behind(pocket_folder, number):
    with serve("--model", pocket_folder, "--workers", 1) as cluster:
        family, folder = cluster.descendants(), socket_folder(cluster)
        assert len(family) == 4
        with cluster.connect(input=BOOK, stream=True):
            eventually(lambda: cluster.active() == [1])
            for each in family:
                each.suspend()  # even those that are frozen
            os.killpg(cluster.process.pid, number)  # as a terminal does
            code = cluster.process.wait(60)
        eventually(lambda: not running(family) and not folder.exists())
        assert code == (-number if number == signal.SIGKILL else 0)


def test_closing_the_terminal_stops_the_server(pocket_folder):
    ours, theirs = pty.openpty()
    command = [*MYNAH, "serve", "--port=0", "--workers=1", f"--model={pocket_folder}"]
    process = subprocess.Popen(command, preexec_fn=lambda: os.login_tty(theirs))
    try:
        os.close(theirs)
        shown = b""
        while b"hello.wav\r\n\r\n" not in shown:
            shown += os.read(ours, 4096)
        os.close(ours)
        assert process.wait(60) == 0
    finally:
        process.kill()


def test_ctrl_c_while_starting(pocket_folder):
    with serve("--model", pocket_folder, "--workers", 1, wait=False) as cluster:
        family = eventually(lambda: cluster.role("worker") and cluster.descendants())
        cluster.process.send_signal(signal.SIGINT)
        assert cluster.process.wait(60) == 0
        eventually(lambda: not running(family))


def test_sigterm_lets_an_open_stream_finish(pocket_folder):
    with serve("--model", pocket_folder, "--workers", 1) as cluster:
        family = cluster.descendants()
        response = cluster.post(input=BOOK, stream=True, lazily=True, max_steps=500)
        cluster.process.terminate()
        assert len(response.content) == 500 * 1920 * 2
        assert cluster.process.wait(60) == 0
        eventually(lambda: not running(family))


def test_every_problem_is_listed_before_anything_is_downloaded():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        flags = "--port", port, "--workers", 9999, "--max-batch", 0, "--precision", "int4"
        message = one_error(mynah("serve", "--model", "never/reached", *flags), 78)
    for why in (f"port {port} on 127.0.0.1 is already in use", "9999 CPUs", "--max-batch", "int4"):
        assert why in message


def test_the_shape_is_checked_against_the_affinity_mask(two_cpus):
    def confine():
        os.sched_setaffinity(0, two_cpus[1:])

    result = mynah("serve", "--port", 0, "--workers", 2, preexec_fn=confine)
    assert "this process has 1 CPU" in one_error(result, 78)


def test_two_models_with_one_name(pocket_folder, two_cpus):
    result = mynah("serve", "--port", 0, "--model", pocket_folder, "--model", pocket_folder)
    assert "named pocket/stand-in" in one_error(result, 78)


def test_a_model_that_cannot_load_is_one_message_not_a_loop(pocket_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("MYNAH_CACHE", str(tmp_path))
    graph = Path(registry.prepare(str(pocket_folder), ModelOptions()).settings["graphs"], "head.o")
    graph.write_bytes(bytes(graph.stat().st_size))
    result = mynah("serve", "--port", 0, "--model", pocket_folder)
    assert "cannot load pocket/stand-in" in one_error(result, 78)


def test_a_deleted_cache_is_converted_again(pocket_folder, tmp_path):
    cache = tmp_path / "cache"
    with serve(
        "--model", pocket_folder, "--workers", 1, env={"MYNAH_CACHE": str(cache)}
    ) as cluster:
        expected = cluster.pcm("Hello.")
        shutil.rmtree(cache)
        cluster.role("worker")[0].kill()
        assert cluster.pcm("Hello.") == expected
        assert cluster.log.count("converting it again") == 1
