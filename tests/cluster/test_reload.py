"""SIGHUP on real clusters."""

import re
import socket
import tempfile

import pytest

from mynah_cluster.qualify.bank import TEXTS
from tests.support import many_models
from tests.support.cluster import BOOK, eventually, refusal, running, serve, start
from tests.support.dictating import audio_of, websocket
from tests.support.many_models import QUICK, configure, listed, reload

LONG = {"input": BOOK, "max_steps": 300, "seed": 1, "stream": True, "response_format": "pcm"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reload")
    many_models.write(folder, "ab")
    return folder


@pytest.fixture(scope="module")
def shared_cluster(home):
    configure(home, model=["a"])
    with serve("--config", home / "mynah.toml", QUICK, "--workers", 1) as cluster:
        yield cluster


def test_a_bad_file_changes_nothing_and_says_why(cluster, home):
    expected, family = cluster.pcm("Hello."), cluster.descendants()
    good = {"voice_alias": ["robot=jean"], "model": ["a"]}
    for settings, why in [
        ({"modle": ["b"]}, "unknown key 'modle'; did you mean model?"),
        ({"max_batch": 0}, "max_batch"),
        ({"api_key_file": "absent"}, "cannot read api_key_file"),
        ({"pronunciations": "/dev/null"}, "not a regular file"),
        ({"model_alias": ["big=b"]}, "unknown model 'b'"),
        ({"model": ["a", "a"]}, "two of the models are named pocket/a"),
        ({"model": ["a", "./absent"]}, "no model or path named"),
    ]:
        configure(home, **good | settings)
        said = reload(cluster)
        assert "not reloaded, so nothing has changed" in said and why in said
    (home / "mynah.toml").write_text("model = [")
    assert "not valid TOML" in reload(cluster)
    assert refusal(cluster.post(input="Hello.", voice="robot"))[1] == "voice_not_found"
    assert (cluster.pcm("Hello."), cluster.descendants()) == (expected, family)


def test_keys_aliases_and_pronunciations_change_under_an_open_stream(cluster, home):
    expected, family = cluster.post(**LONG).content, cluster.descendants()
    respelled = cluster.pcm("Say engine ex.", voice="jean")
    response = cluster.post(lazily=True, **LONG)
    (home / "keys").write_text("first\n")
    (home / "words").write_text("nginx = engine ex\n")
    names = {"voice_alias": ["robot=jean"], "model_alias": ["big=a"], "pronunciations": "words"}
    configure(home, model=["a"], api_key_file="keys", max_queue=7, **names)
    said = reload(cluster)
    assert "reloaded: keys, aliases, pronunciations" in said
    assert "not applied until a restart: max_queue\n" in said
    assert response.content == expected
    assert cluster.get("/v1/models").status_code == 401
    cluster.headers = {"X-API-Key": "first"}
    assert cluster.pcm("Say nginx.", voice="robot", model="big") == respelled
    assert cluster.get("/v1/models/big").json()["id"] == "pocket/a"
    assert cluster.descendants() == family

    (home / "keys").write_text("second\n")
    assert "reloaded: keys\n" in reload(cluster)
    (door := cluster.role("frontdoor"))[0].kill()  # the next must not start with the first keys
    eventually(lambda: not running(door))
    assert cluster.get("/v1/models").status_code == 401
    cluster.headers = {"X-API-Key": "second"}
    eventually(lambda: cluster.get("/v1/models").ok)

    configure(home, model=["a"])
    assert "there is no API key any more" in reload(cluster)


def test_hosts_origins_and_levels_change_with_no_new_process(cluster, home):
    family, site = cluster.descendants(), "https://app.example.org"
    expected = cluster.pcm("Hello.", loudness=-30, volume=0.5)
    access = {"allowed_hosts": ["tts.lan"], "cors_origin": [site]}
    configure(home, model=["a"], loudness=-30, volume=0.5, **access)
    assert "reloaded: allowed hosts, origins, levels\n" in reload(cluster)
    assert cluster.pcm("Hello.") == expected
    cluster.headers = {"Host": "tts.lan", "Origin": site}
    assert cluster.get("/v1/models").headers["Access-Control-Allow-Origin"] == site
    cluster.headers = {"Host": "other.lan"}
    assert refusal(cluster.get("/v1/models")) == (403, "host_not_allowed")
    configure(home, model=["a"])
    reload(cluster)
    assert cluster.pcm("Hello.") != expected and cluster.descendants() == family


def test_a_named_keys_limits_and_its_removal_apply_to_an_open_websocket(cluster, home):
    (home / "keys").write_text("first name=ann\n")
    configure(home, model=["a"], api_key_file="keys")
    reload(cluster)
    cluster.headers = {"X-API-Key": "first"}
    with websocket(cluster) as client:
        client.send("free", TEXTS[0], max_steps=2)
        assert audio_of(client.until("done"))
        for context, keys, status in [
            ("limited", "first name=ann characters_per_minute=5", 400),
            ("revoked", "second name=ann", 401),
        ]:
            (home / "keys").write_text(keys)
            assert "reloaded: keys" in reload(cluster)
            client.send(context, TEXTS[0])
            assert client.until("error")[-1]["status_code"] == status
    configure(home, model=["a"])
    reload(cluster)


def test_streams_of_a_model_that_is_replaced_go_on_even_if_their_worker_dies(cluster, home):
    expected, worker = cluster.post(**LONG).content, cluster.role("worker")
    spoken = cluster.pcm(f"{TEXTS[0]} Good morning.", seed=1)
    first, second = (cluster.post(lazily=True, **LONG) for _ in range(2))
    with websocket(cluster) as client:
        client.send("c", f"{TEXTS[0]} Good ", more=True, model_id="a", seed=1)
        replies = client.until("chunk")
        configure(home, model=["b"])
        assert "reloaded: models" in reload(cluster)
        assert cluster.post(input="Hello.").headers["X-Model"] == "pocket/b"
        eventually(lambda: listed(cluster) == ["pocket/b"])
        assert refusal(cluster.post(input="Hello.", model="a")) == (404, "model_not_found")
        assert first.content == expected
        assert cluster.role("worker") == worker

        worker[0].kill()
        assert second.content == expected
        client.send("c", "morning.", model_id="a", seed=1)
        assert audio_of(replies + client.until("done")) == spoken
    assert (cluster.health()["status"], listed(cluster)) == ("ok", ["pocket/b"])
    assert 'mynah_workers{model="pocket/a"}' not in cluster.get("/metrics").text

    configure(home, model=["a", "b"])
    reload(cluster)
    assert listed(cluster) == ["pocket/a", "pocket/b"]
    assert cluster.post(**LONG).content == expected


def test_each_role_reloads_its_own_part_and_tells_systemd(home, tmp_path):
    file = tmp_path / "mynah.toml"
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as short,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
    ):
        systemd.bind(f"{short}/notify")
        systemd.settimeout(120)
        address = {"router": f"ipc://{short}/router", "bind": f"ipc://{short}/router"}
        configure(tmp_path, model=[f"{home}/a"], **address)
        notify = {"NOTIFY_SOCKET": f"{short}/notify"}
        with (
            start("router", "--config", file) as router,
            start("workers", "--config", file, QUICK, "--workers", 1, env=notify) as host,
            start("frontdoor", "--config", file, "--port", 0, "--processes", 2) as door,
        ):
            configure(tmp_path, **address)
            assert "name the model" in reload(host)
            configure(tmp_path, model=[f"{home}/a", f"{home}/b"], model_alias=["big=b"], **address)
            file.write_text(file.read_text() + '[role.router]\nmodel = ["pocket/b"]\n')
            assert "reloaded: models" in reload(host)
            assert listed(door) == ["pocket/a", "pocket/b"]
            assert "reloaded: models" in reload(router)
            assert listed(door) == ["pocket/b", "pocket/a"]
            assert "reloaded: aliases" in reload(door)
            assert all(door.get("/v1/models/big").ok for _ in range(10))
            assert door.pcm("Hello.", model="big") == door.pcm("Hello.")

        notices = [re.sub(r"USEC=\d+", "USEC", systemd.recv(4096).decode()) for _ in range(5)]
        assert notices[1] == notices[3] == "RELOADING=1\nMONOTONIC_USEC"
        assert notices[2].startswith("READY=1\nSTATUS=not reloaded, so nothing has changed: name")
        assert notices[4] == "READY=1\nSTATUS=reloaded: models"
