"""Downloading, through the real hub client and a mock of the hub."""

import os
import re
import socket
import subprocess
import sys

import pytest

from mynah_cluster.engines.kokoro import source as kokoro
from mynah_cluster.engines.magpie import releases as magpie
from mynah_cluster.engines.pocket.releases import GATED_REPO, OPEN_REPO, RELEASES
from tests.support.cluster import mynah, one_error, serve
from tests.support.mock_hub import STALE_TOKEN, TOKEN, mock_hub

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


# The client waits 23 s in all between its retries, and gives each of them a minute.
_IMPATIENT = """
import sys, time
from huggingface_hub import file_download
from mynah_cluster.cli.main import main
time.sleep, file_download._ETAG_RETRY_TIMEOUT = lambda seconds: None, float(sys.argv[1])
sys.exit(main(sys.argv[2:]))
"""


def pull_without_waits(hub, retry_timeout=60, **env):
    command = [sys.executable, "-c", _IMPATIENT, str(retry_timeout), "pull"]
    return subprocess.run(command, capture_output=True, env=os.environ | hub.env | env)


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
    assert f"piper/{PIPER} is ready" in pull_without_waits(hub).stdout.decode()


def test_a_stale_token_does_not_block_public_files(hub):
    out, log = pull(hub, HF_TOKEN=STALE_TOKEN)
    assert "pocket/english is ready" in out
    assert weights_from(hub) == OPEN_REPO
    assert log.count("the hub refuses HF_TOKEN") == 1


def test_a_busy_hub_is_asked_again_for_the_same_weights(hub):
    hub.next_answers = [429, 429, 503]
    result = pull_without_waits(hub, HF_TOKEN=TOKEN)
    assert b"pocket/english is ready" in result.stdout
    assert b"waiting for the hub" in result.stderr
    assert weights_from(hub) == GATED_REPO


def test_a_hub_that_stays_busy_changes_neither_the_model_nor_its_weights(hub):
    hub.next_answers = [429] * 100
    assert "HTTP 429" in one_error(pull_without_waits(hub, HF_TOKEN=TOKEN), 1)
    assert all(path.startswith(f"/{GATED_REPO}/") for _, path in hub.requests)


def test_a_voice_stays_cached_when_the_repository_moves_on(hub, piper_graph, tmp_path):
    pull(hub, f"piper/{PIPER}")
    hub.main = "2" * 40
    hub.add_piper("pt_PT-tugão-medium", piper_graph)
    pull(hub, "piper/pt_PT-tugão-medium")
    hub.go_down()
    pull(hub, f"piper/{PIPER}")
    env = hub.env | {"MYNAH_CACHE": str(tmp_path / "empty")}  # without other tests' local models
    listed = [line.split() for line in mynah("models", env=env).stdout.decode().splitlines()]
    downloaded = {row[0] for row in listed if row[2:3] == ["yes"]}
    assert downloaded == {f"piper/{PIPER}", "piper/pt_PT-tugão-medium"}


def test_listing_every_piper_voice(hub, tmp_path):
    (tmp_path / "voices.json").write_text('{"de_DE-thorsten-low": {}}')
    hub.files["rhasspy/piper-voices", "main", "voices.json"] = tmp_path / "voices.json"
    assert b"piper/de_DE-thorsten-low" in mynah("models", "--all", env=hub.env).stdout


def test_a_hub_that_never_answers_does_not_change_the_default(hub):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        result = pull_without_waits(hub, 0.01, HF_ENDPOINT=endpoint, HF_HUB_ETAG_TIMEOUT="1")
    assert one_error(result, 1).startswith("cannot download pocket/english: the hub at")
    assert b"piper" not in result.stderr


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("pocket/klingon", "choose from: english"),
        ("piper/en_US-nobody-low", "has no voice en_US-nobody-low"),
        ("piper/../x", "names look like"),
        ("english", "name the engine too"),
        ("~nobody-here/x", "no model or path named '~nobody-here/x'"),
    ],
)
def test_an_unknown_name(hub, name, why):
    assert why in one_error(mynah("pull", name, env=hub.env), 78)


def test_every_pin_is_a_commit():
    files = [magpie.MODEL, magpie.CODEC, kokoro.GRAPH, kokoro.TOKENIZER, kokoro.voice_file("a")]
    for each in RELEASES.values():
        files += [each.gated_weights, each.open_weights, each.tokenizer, each.voice("a")]
    assert [file for file in files if not re.fullmatch("[0-9a-f]{40}", file.revision)] == []
