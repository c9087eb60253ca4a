"""Two hosts in network namespaces of our own, and two cells behind HAProxy."""

import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
import requests

from tests.support import faults, sounds
from tests.support.cluster import BOOK, Cluster, eventually, mynah, one_error, serve, start
from tests.support.hosts import free_port, make_keys, peer_flags, router_flags

DEPLOY = Path(__file__).parents[2] / "deploy"
ROUTER = "tcp://10.77.0.1:5555"


@pytest.fixture
def network(tool):
    """The prefixes that run a command on the near host and on the far one, joined by a cable."""
    ip, near, far = tool("ip", "iproute2"), *(f"mynah-{os.getpid()}-{n}" for n in ("near", "far"))
    if os.geteuid():
        pytest.skip("needs root, to make network namespaces")

    def run(line):
        subprocess.run([ip, *line.split()], check=True)

    with ExitStack() as made:
        for name in (near, far):
            run(f"netns add {name}")
            made.callback(run, f"netns delete {name}")
        run(f"-n {near} link add cable type veth peer name cable netns {far}")
        for number, name in enumerate((near, far), 1):
            run(f"-n {name} address add 10.77.0.{number}/24 dev cable")
            run(f"-n {name} link set cable up")
        yield [ip, "netns", "exec", near], [ip, "netns", "exec", far]


def test_two_hosts_with_a_partition_a_heal_and_an_unknown_key(network, pocket_folder, tmp_path):
    near, far = network
    keys = make_keys(tmp_path, "far", "unknown")
    (keys / "allowed" / "unknown.key").unlink()
    worker = "workers", "--model", pocket_folder, "--workers", 1

    def cable(state):
        subprocess.run([*far, "ip", "link", "set", "cable", state], check=True)

    with ExitStack() as stack:
        ipc = f"ipc://{stack.enter_context(tempfile.TemporaryDirectory(dir='/tmp'))}/router"
        for arguments, options in [
            (("router", "--bind", ipc, *router_flags(keys, ROUTER)), {"prefix": near}),
            ((*worker, "--router", ipc), {"prefix": near}),
            ((*worker, *peer_flags(keys, ROUTER, "far")), {"prefix": far}),
            (("frontdoor", "--router", ipc, "--port", 0, "--data-dir", tmp_path), {}),
        ]:
            door = stack.enter_context(start(*arguments, **options))
        both = eventually(lambda: len(workers := door.health()["workers"]) == 2 and workers)
        door.upload(sounds.save(sounds.speech_like()), name="mine")

        with faults.checked_load(door, faults.varied_requests(["mine"])) as checked:
            for _ in range(2):
                eventually(lambda: len(active := door.active()) == 2 and all(active))
                cable("down")
                eventually(lambda: len(door.active()) == 1)
                eventually(lambda before=len(checked): len(checked) > before + 8)  # noqa: B008
                cable("up")
            eventually(lambda: len(active := door.active()) == 2 and all(active))
        assert door.metric("resumes_total") >= 2
        assert {w["pid"] for w in door.health()["workers"]} == {w["pid"] for w in both}

        unknown = mynah(*worker, *peer_flags(keys, ROUTER, "unknown"), prefix=far)
        assert "refused us" in one_error(unknown, 78)
        assert "unencrypted" in one_error(mynah(*worker, "--router", ROUTER, prefix=far), 78)


@contextmanager
def haproxy(tool, folder, cells):
    """The shipped configuration, with only its addresses and its certificate changed."""
    program, pem, port = tool("haproxy", "haproxy"), folder / "mynah.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [tool("openssl", "openssl"), *request.split(), "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    config = (DEPLOY / "haproxy.cfg").read_text()
    changes = {":443": f"127.0.0.1:{port}", "/etc/haproxy/mynah.pem": str(pem)}
    if os.geteuid():
        changes["    user haproxy\n    group haproxy\n"] = ""
    changes |= {f"10.0.0.{n}:8080": cell.url[7:] for n, cell in enumerate(cells, 1)}
    for old, new in changes.items():
        assert config.count(old) == 1
        config = config.replace(old, new)
    (folder / "haproxy.cfg").write_text(config)
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([program, "-db", "-f", folder / "haproxy.cfg"], stdout=log)
    proxy = Cluster(process, folder / "log")
    proxy.url = f"https://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None
        with suppress(requests.ConnectionError):
            return proxy.get("/health").ok

    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("REQUESTS_CA_BUNDLE", str(pem))
            eventually(answers)
            yield proxy
    finally:
        process.kill()
        process.wait()


def test_two_cells_behind_haproxy_share_voices_and_one_can_stop(tool, pocket_folder, tmp_path):
    flags = "--model", pocket_folder, "--workers", 1, "--data-dir", tmp_path / "data"
    with serve(*flags) as one, serve(*flags) as two, haproxy(tool, tmp_path, [one, two]) as proxy:
        assert proxy.upload(sounds.save(sounds.speech_like()), name="mine").ok
        assert proxy.get("/metrics").status_code == 404
        with faults.checked_load(proxy, faults.varied_requests(["mine"])) as checked:
            eventually(lambda: one.active()[0] and two.active()[0])
            one.process.terminate()
            assert one.process.wait(60) == 0
            eventually(lambda before=len(checked): len(checked) > before + 8)  # noqa: B008

        with pytest.raises(requests.ReadTimeout):
            proxy.post(input=BOOK, timeout=1)
        eventually(lambda: two.metric("cancels_total") == 1)

        pieces = proxy.post(input=BOOK, stream=True, lazily=True).iter_content(None)
        assert next(pieces), "audio comes long before the book ends"
        two.role("frontdoor")[-1].kill()
        with pytest.raises(requests.RequestException):
            sum(map(len, pieces))


def test_haproxy_takes_a_refused_request_to_the_other_cell(tool, pocket_folder, tmp_path):
    flags = "--model", pocket_folder, "--workers", 1, "--max-streams", 1, "--max-queue", 0
    with (
        serve(*flags) as full,
        serve(*flags) as free,
        haproxy(tool, tmp_path, [full, free]) as proxy,
        full.connect(input=BOOK, stream=True),
    ):
        eventually(lambda: full.active() == [1])
        assert [proxy.post(input=BOOK[:30_000], max_steps=2).status_code for _ in range(6)] == [
            200
        ] * 6
        assert full.metric("refusals_total") > 0
        with free.connect(input=BOOK, stream=True):
            eventually(lambda: free.active() == [1])
            refused = proxy.post(input="Hello.")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
