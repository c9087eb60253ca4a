"""The commands that list or delete, with a real model and a real server."""

import json
import shutil

import pytest

from mynah_cluster.engines import cache, registry
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.table import format_size
from tests.support import sounds
from tests.support.cluster import eventually, mynah, one_error, serve


def listed(*arguments, **options):
    return json.loads(mynah(*arguments, "--json", check=True, **options).stdout)


def test_a_server_keeps_its_model_until_it_is_killed(pocket_folder, tmp_path):
    own = tmp_path / "cache"
    for entry in set(
        cache.entries_in(registry.prepare(str(pocket_folder), ModelOptions()).settings)
    ):
        shutil.copytree(entry, own / entry.name)  # to save converting it again
    env = {"MYNAH_CACHE": str(own), "HF_HUB_CACHE": str(tmp_path / "hub")}
    with serve("--model", pocket_folder, "--workers", 1, env=env) as cluster:
        assert "a running server" in one_error(mynah("rm", pocket_folder, env=env), 1)
        assert listed("prune", "--all", env=env)["in_use"] == [str(pocket_folder)]
        expected = cluster.pcm("Hello.")
        cluster.role("worker")[0].kill()
        assert cluster.pcm("Hello.") == expected
        assert "convert" not in cluster.log
        cluster.process.kill()
        eventually(lambda: mynah("rm", pocket_folder, env=env).returncode == 0)
    assert list(own.glob("[!.]*")) == []
    assert (pocket_folder / "model.safetensors").exists()


@pytest.mark.parametrize(
    ("name", "model"),
    [("AF_Heart", "kokoro/v1.0"), ("sofia", "magpie/v2607"), ("ljspeech", "piper/en_US-ljspeech")],
)
def test_a_clone_cannot_take_the_name_of_another_models_preset(
    pocket_folder, tmp_path, name, model
):
    (file := tmp_path / f"{name}.wav").write_bytes(sounds.save(sounds.tone(2, 24_000), "wav"))
    result = mynah("voices", "add", file, "--model", pocket_folder, "--data-dir", tmp_path)
    assert f"is taken by a preset voice of {model}" in one_error(result, 1)
    assert listed("voices", "list", "--data-dir", tmp_path) == {"voices": []}


def test_pull_as_json(pocket_folder):
    (model,) = listed("pull", pocket_folder)["models"]
    assert (model["name"], model["languages"]) == ("pocket/stand-in", ["en"])
    assert model["voices"][1] == {"name": "jean", "licence": "non-commercial", "language": None}


def test_profiles_as_json():
    profiles = {each["name"]: each for each in listed("profile", "list")["profiles"]}
    assert profiles["l4-pocket"]["streams"] is None
    assert profiles["zen3-2cpu-piper"]["model"] == "piper/en_US-ljspeech-medium"


def test_settings_as_json_keep_their_types_and_hide_the_key():
    shown = listed("config", "show", "--model", "a,b", "--port", 1, env={"MYNAH_API_KEY": "secret"})
    values = {each["name"]: each["value"] for each in shown["settings"]}
    assert (values["model"], values["port"], values["slots"]) == (["a,b"], 1, None)
    assert "secret" not in json.dumps(shown)


def test_doctor_as_json():
    host = listed("doctor")
    assert 1 <= host["workers"] <= len(host["cpus_allowed"])
    assert host["cache"] == str(cache.root())


def test_sizes():
    sizes = 1, 999_000, 999_600, 63_531_379, 999_600_000, 7_700_000_000
    assert list(map(format_size, sizes)) == ["1 kB", "999 kB", "1 MB", "64 MB", "1.0 GB", "7.7 GB"]
