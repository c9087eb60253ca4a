"""Downloading, through the real hub client and a mock of the hub."""

import socket

import pytest

from mynah_cluster.engines.pocket.releases import GATED_REPO, OPEN_REPO
from tests.support.cluster import mynah, one_error, serve
from tests.support.mock_hub import TOKEN, mock_hub

PIPER = "en_US-ljspeech-medium"


@pytest.fixture
def hub(tmp_path, pocket_folder, piper_graph):
    with mock_hub(tmp_path) as hub:
        hub.add_pocket("english", pocket_folder)
        hub.add_pocket("french", pocket_folder)
        hub.add_piper(PIPER, piper_graph)
        yield hub


def pull(hub, *names, **env):
    result = mynah("pull", *names, env=hub.env | env)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode(), result.stderr.decode()


def weights_from(hub):
    (path,) = [path for path in hub.downloads() if path.endswith("model.safetensors")]
    return path.removeprefix("/storage/").partition("/resolve/")[0]


def test_the_default_is_pocket_from_the_open_repository_and_then_needs_no_network(hub):
    with serve(env=hub.env) as cluster:
        assert cluster.health()["models"] == ["pocket/english"]
        voices = cluster.get("/v1/voices").json()["voices"]
        assert [(voice["id"], voice["licence"]) for voice in voices] == [
            ("alba", "CC-BY-4.0"),
            ("jean", "non-commercial"),
            ("marius", "CC0-1.0"),
        ]
        assert cluster.pcm("Hello.")
        assert "100%" in cluster.log
        # Another test's cluster may be on the same CPU.
        assert "warning" not in cluster.log.replace("warning: sharing CPU", "")
    assert weights_from(hub) == OPEN_REPO

    hub.requests.clear()
    assert "pocket/english is ready" in pull(hub)[0]
    assert hub.requests == []


def test_a_token_that_opens_the_gated_repository(hub):
    pull(hub, HF_TOKEN=TOKEN)
    assert weights_from(hub) == GATED_REPO


def test_a_token_that_does_not(hub):
    _, log = pull(hub, HF_TOKEN="hf_other")
    assert weights_from(hub) == OPEN_REPO
    assert "cannot clone" in log
    hub.go_down()
    assert "pocket/english is ready" in pull(hub, HF_TOKEN="hf_other")[0]


def test_another_language_has_its_own_default_voice(hub):
    assert "fr, int8\n  voices (licence: not established): estelle" in pull(hub, "pocket/french")[0]


def test_only_the_default_falls_back_to_piper_with_one_warning(hub):
    hub.refused_repos = {GATED_REPO, OPEN_REPO}
    out, log = pull(hub, HF_TOKEN=TOKEN)
    assert f"piper/{PIPER} is ready" in out
    (warning,) = [line for line in log.splitlines() if "warning" in line.lower()]
    assert all(part in warning for part in ("pocket/english", "HTTP 403", PIPER))

    assert "HTTP 403" in one_error(mynah("pull", "pocket/english", env=hub.env), 1)
    hub.go_down()
    assert f"piper/{PIPER} is ready" in pull(hub)[0]


def test_a_voice_stays_cached_when_the_repository_moves_on(hub, piper_graph):
    pull(hub, f"piper/{PIPER}")
    hub.main = "2" * 40
    hub.add_piper("pt_PT-tugão-medium", piper_graph)
    pull(hub, "piper/pt_PT-tugão-medium")
    hub.go_down()
    pull(hub, f"piper/{PIPER}")
    listed = [line.split() for line in mynah("models", env=hub.env).stdout.decode().splitlines()]
    downloaded = {row[0] for row in listed if row[2:3] == ["yes"]}
    assert downloaded == {f"piper/{PIPER}", "piper/pt_PT-tugão-medium"}


def test_listing_every_piper_voice(hub, tmp_path):
    (tmp_path / "voices.json").write_text('{"de_DE-thorsten-low": {}}')
    hub.files["rhasspy/piper-voices", "main", "voices.json"] = tmp_path / "voices.json"
    assert b"piper/de_DE-thorsten-low" in mynah("models", "--all", env=hub.env).stdout


def test_a_hub_that_never_answers(hub):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = hub.env | {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        assert "did not deliver" in one_error(mynah("pull", "pocket/english", env=env), 1)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("pocket/klingon", "choose from: english"),
        ("pocket/english_7m_2026-10", "another sampling head"),
        ("piper/en_US-nobody-low", "has no voice en_US-nobody-low"),
        ("piper/../x", "names look like"),
        ("english", "name the engine too"),
        ("~nobody-here/x", "no model or path named '~nobody-here/x'"),
    ],
)
def test_an_unknown_name(hub, name, why):
    assert why in one_error(mynah("pull", name, env=hub.env), 78)
