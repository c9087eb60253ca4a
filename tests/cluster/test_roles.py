"""The three roles as separate commands: keys, systemd's protocol, and what the wire may carry."""

import json
import random
import signal
import socket
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import msgpack
import psutil
import pytest
import zmq

from mynah_cluster.errors import ConfigError
from mynah_cluster.wire import codec, keys
from mynah_cluster.wire.messages import Catalog, Speak
from tests.support import sounds
from tests.support.cluster import BOOK, eventually, mynah, one_error, running, start
from tests.support.fake_engine import card
from tests.support.hosts import free_port, make_keys, peer_flags, router_flags
from tests.support.wire_samples import damaged_frames


@pytest.fixture
def ipc():
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        yield f"ipc://{short}/router"


@pytest.fixture
def worker(pocket_folder):
    return "workers", "--model", pocket_folder, "--workers", 1, "--park-after", 600


def raw_socket(kind):
    raw = zmq.Context.instance().socket(kind)
    raw.linger, raw.rcvtimeo = 0, 60_000
    return closing(raw)


def next_message(raw):
    return codec.decode(raw.recv_multipart()[-1])


def test_a_host_joins_over_curve_gets_cloned_voices_and_drains(ipc, worker, tmp_path):
    folder, tcp = make_keys(tmp_path, "host", "unknown"), f"tcp://127.0.0.1:{free_port()}"
    (folder / "allowed" / "unknown.key").unlink()
    no_store = {"MYNAH_DATA_DIR": str(tmp_path / "none")}
    with (
        start("frontdoor", "--router", ipc, "--port", 0, "--data-dir", tmp_path / "data") as door,
        start("router", "--bind", ipc, *router_flags(folder, tcp)) as router,
        start(*worker, *peer_flags(folder, tcp, "host"), env=no_store) as host,
    ):
        eventually(lambda: door.health()["status"] == "ok")
        assert door.upload(sounds.save(sounds.speech_like()), name="mine").ok
        refused = mynah(*worker, *peer_flags(folder, tcp, "unknown"))
        assert "our key is not in its --allow folder" in one_error(refused, 78)
        assert keys.read(folder / "unknown.key", "public") in router.log

        fields = {"input": BOOK, "voice": "mine", "max_steps": 500, "stream": True}
        response = door.post(lazily=True, **fields)
        host.process.terminate()
        assert len(response.content) == 500 * 1920 * 2
        assert host.process.wait(60) == 0
        assert door.metric("resumes_total") == 0
        eventually(lambda: door.get("/health").status_code == 503)

        (folder / "unknown.key").rename(folder / "allowed" / "unknown.key")
        with start(*worker, *peer_flags(folder, tcp, "unknown"), env=no_store):
            assert door.post(**fields).content == response.content


def test_a_peer_without_keys_gets_nothing_from_a_router_that_has_them(tmp_path):
    folder, tcp = make_keys(tmp_path), f"tcp://127.0.0.1:{free_port()}"
    with (
        start("router", *router_flags(folder, tcp)),
        start("frontdoor", "--router", tcp, "--port", 0) as door,
    ):
        eventually(lambda: "does not answer" in door.log)
        assert door.get("/metrics").status_code == 503


@pytest.mark.parametrize(
    "address", ["tcp://0.0.0.0:5555", "tcp://*:5555", "tcp://[::]:1", "tcp://a.test:1"]
)
def test_plain_tcp_beyond_loopback_is_refused(address):
    with pytest.raises(ConfigError, match="unencrypted"):
        keys.check_address(address, has_keys=False)
    keys.check_address(address, has_keys=True)


def test_bad_settings_of_the_roles(ipc, tmp_path):
    folder = make_keys(tmp_path, "host")
    assert (folder / "host.key_secret").stat().st_mode & 0o077 == 0
    wrong_half = "--key", folder / "host.key", "--router-key", folder / "router.key"
    for arguments, why in [
        (["keys", "host", "--dir", folder], "exists"),
        (["workers", "--router", "tcp://a.test:1"], "name the model"),
        (["workers", "--router", "tcp://a.test:1"], "unencrypted"),
        (["frontdoor", "--port", 0, "--router", ipc, *wrong_half], "holds no secret key"),
        (["router", "--bind", "127.0.0.1:5555"], "neither tcp"),
        (["router", "--bind", ipc, "--key", folder / "router.key_secret"], "go together"),
        (["router", "--bind", f"ipc://{Path(ipc[6:]).parent}"], "not a socket"),
    ]:
        assert why in one_error(mynah(*arguments), 78)
    with start("router", "--bind", ipc):
        assert "another router" in one_error(mynah("router", "--bind", ipc), 78)


def test_another_protocol_is_refused_by_name_in_both_directions(ipc, worker):
    newer = msgpack.packb({"type": "hello", "protocol": 99})
    with start("router", "--bind", ipc) as router, raw_socket(zmq.DEALER) as peer:
        peer.connect(ipc)
        peer.send(newer)
        assert "protocol 99, and we speak 1" in codec.decode(peer.recv()).why
        assert "protocol 99" in router.log
    with raw_socket(zmq.ROUTER) as router:
        router.bind(ipc)
        with start(*worker, "--router", ipc, wait=False) as host:
            router.send_multipart([router.recv_multipart()[0], newer])
            assert host.process.wait(60) == 78
            assert "speaks protocol 99, and we speak 1" in host.log


def test_a_front_door_that_a_newer_router_refuses_answers_503(ipc):
    with raw_socket(zmq.ROUTER) as router, start("frontdoor", "--router", ipc, "--port", 0) as door:
        router.bind(ipc)
        peer = router.recv_multipart()[0]
        router.send_multipart([peer, codec.encode(Catalog((card(),), has_default=True))])
        eventually(lambda: door.get("/v1/models").ok)
        with door.connect(input="Hello.") as client:
            while not isinstance(next_message(router), Speak):
                pass
            router.send_multipart([peer, msgpack.packb({"protocol": 99})])
            assert client.getresponse().status == 503
        assert "speaks protocol 99" in door.log


def test_malformed_messages_crash_no_role(ipc, worker):
    frames = damaged_frames(random.Random(0), 3000)
    with (
        start("frontdoor", "--router", ipc, "--port", 0) as door,
        start(*worker, "--router", ipc, tracebacks=True) as host,
    ):
        family = [*door.descendants(), *host.descendants()]
        with raw_socket(zmq.ROUTER) as impostor:
            impostor.sndhwm, impostor.linger = 0, 60_000
            impostor.bind(ipc)
            peers = set()
            while len(peers) < 2:
                peers.add(impostor.recv_multipart()[0])
            for frame in frames:
                for peer in peers:
                    impostor.send_multipart([peer, frame])
            # The worker ends this stream once it is through the rest.
            for peer in peers:
                impostor.send_multipart([peer, codec.encode(Speak("last", "m", ".", 0, 0, 1.0))])
            while not any(e.stream == "last" for e in getattr(next_message(impostor), "ends", [])):
                pass
        with start("router", "--bind", ipc) as router:
            family += router.descendants()
            eventually(lambda: door.health()["status"] == "ok")
            expected = door.pcm("Hello there.")
            with raw_socket(zmq.DEALER) as peer:
                peer.sndhwm = 0
                peer.connect(ipc)
                for frame in [*frames, msgpack.packb({"protocol": 99})]:
                    peer.send_multipart([b"", frame][-1 - len(frame) % 2 :])
                while "99" not in getattr(codec.decode(peer.recv()), "why", ""):
                    pass
            eventually(lambda: door.active() == [0])
            assert door.pcm("Hello there.", model="stand-in") == expected
            assert door.get("/metrics").ok
            assert running(family) == family


@pytest.mark.parametrize("role", ["router", "workers", "frontdoor"])
def test_systemd_gets_ready_then_the_watchdog_then_stopping(role, ipc, worker):
    arguments = {
        "router": ("router", "--bind", ipc),
        "workers": (*worker, "--router", ipc),
        "frontdoor": ("frontdoor", "--router", ipc, "--port", 0),
    }[role]
    path = f"{ipc.removeprefix('ipc://')}.notify"
    with ExitStack() as stack:
        systemd = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        systemd.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        systemd.settimeout(120)
        systemd.bind(path if role != "router" else f"\0{path}")
        env = {"NOTIFY_SOCKET": path if role != "router" else f"@{path}", "WATCHDOG_USEC": "200000"}
        unit = stack.enter_context(start(*arguments, "--log-format=json", env=env, wait=False))

        def next_notice(skipping=None):
            message, ((_, _, credentials),), *_ = systemd.recvmsg(4096, 64)
            assert int.from_bytes(credentials[:4], "little") == unit.process.pid
            return next_notice(skipping) if message == skipping else message

        assert next_notice(skipping=b"WATCHDOG=1") == b"READY=1"
        assert "ready: " in unit.log
        assert [next_notice(), next_notice()] == [b"WATCHDOG=1"] * 2
        family = psutil.Process(unit.process.pid).children(recursive=True)
        unit.process.send_signal(signal.SIGTERM)
        assert next_notice(skipping=b"WATCHDOG=1") == b"STOPPING=1"
        assert unit.process.wait(60) == 0
        eventually(lambda: not running(family))
        assert all(json.loads(line)["source"] for line in unit.log.splitlines())
