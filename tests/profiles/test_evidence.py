import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from mynah_cluster.cli.main import main
from mynah_cluster.errors import ConfigError
from mynah_cluster.profiles import checks, evidence, files

CURRENT = Path(__file__).with_name("format-2.toml")
# Written by `Trials.profile` and `files.write_new` of the release 19d79ec, from example figures.
RELEASED = Path(__file__).with_name("format-1-as-released.toml")
MEASURED = SimpleNamespace(fingerprint="0123456789abcdef0123", weights="released")


def edited(old, new):
    assert old in CURRENT.read_text()
    return files.parse(CURRENT.read_text().replace(old, new, 1))


def test_an_untouched_profile_has_no_doubts():
    profile = files.read(CURRENT)
    assert evidence.doubts(profile) == evidence.doubts(profile, MEASURED) == {}
    assert list(checks.inconsistencies(profile)) == []
    assert evidence.doubts(edited("Four cores", "Our hosts")) == {}


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("max_batch = 8", "max_batch = 4", "shape.max_batch is 4, but was 8 when measured"),
        ('"int8"', '"f32"', 'model.precision is "f32", but was "int8"'),
        ("pocket/english", "pocket/french", 'model.name is "pocket/french"'),
        ("threads = 1", "numa_node = 0", "shape.numa_node is 0, but was unset"),
        ("[shape.perf_options]", "[shape.perf_options]\nint8_kv = true", "shape.perf_options"),
        ("streams = 12", "streams = 20", "a value in [evidence] has been edited"),
    ],
)
def test_an_edit_is_named(old, new, why):
    assert why in evidence.doubts(profile := edited(old, new))["edited"]
    assert evidence.doubts(replace(profile, status="unqualified")) == {}


def test_the_fingerprint_decides_whether_a_model_is_the_measured_one():
    assert evidence.doubts(edited("pocket/english", "/moved/here"), MEASURED) == {}
    for weights, why in [("released", "'01234567', now 'ffffffff'"), ("local", "not 'local'")]:
        served = SimpleNamespace(fingerprint="f" * 20, weights=weights)
        assert why in evidence.doubts(files.read(CURRENT), served)["other fingerprint"]


@pytest.mark.parametrize(
    ("change", "status", "doubts"),
    [
        ({}, "qualified", []),
        ({"seconds": 1799}, "screened", []),
        ({"verify": "failed"}, "screened", ["verify failed"]),
        ({"verify": "failed", "weights": "stand-in"}, "screened", []),
    ],
)
def test_the_status_that_a_soak_earns(change, status, doubts):
    profile = files.read(CURRENT)
    profile = files.parse(
        files.render(evidence.attach(profile, replace(profile.evidence, **change)))
    )
    assert (profile.status, list(evidence.doubts(profile))) == (status, doubts)


def test_a_failed_verify_cannot_be_marked_qualified():
    (problem,) = checks.inconsistencies(edited('"passed"', '"failed"'))
    assert problem == "the status is qualified, but its model failed `verify`"


def test_a_wrong_key_in_a_copy_is_named_in_full():
    with pytest.raises(ConfigError, match=r"unknown key 'evidence\.model\.nom'"):
        edited("[evidence.model]\nname", "[evidence.model]\nnom")


def test_a_released_profile_opens_whole():
    profile = files.read(RELEASED)
    assert tomllib.loads(files.render(profile)) == tomllib.loads(RELEASED.read_text())
    assert (list(checks.inconsistencies(profile)), checks.flags(profile)["max_streams"]) == ([], 8)
    assert list(evidence.doubts(profile, MEASURED)) == ["verify failed", "cannot be checked"]


@pytest.fixture
def run(monkeypatch, caplog):
    """Run a command in this process, and return its warnings about the evidence."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("mynah_cluster.logs.configure", lambda *_: None)

    def run(*words):
        caplog.clear()
        assert main(list(map(str, words))) == 0
        return [each.getMessage() for each in caplog.records if each.name == evidence.__name__]

    return run


@pytest.mark.parametrize(
    "command",
    ["profile validate --any-host", "profile show", "profile command", "config show --profile"],
)
def test_each_command_warns_in_one_line_with_the_remedy(run, command):
    assert run(*command.split(), CURRENT) == []
    (line,) = run(*command.split(), RELEASED)
    assert all(part in line for part in ("failed `verify`", "cannot be checked", "mynah qualify"))


def test_the_list_has_the_warnings(run, monkeypatch, capsys):
    monkeypatch.setattr(files, "shipped_paths", lambda: [CURRENT, RELEASED])
    run("profile", "list")
    current, released = (line for line in capsys.readouterr().out.split("\n") if "format" in line)
    assert current.rstrip().endswith("-") and "verify failed, cannot be checked" in released


@pytest.mark.parametrize("command", [["serve", "--port=0"], ["workers", "--router=ipc://unused"]])
def test_a_server_compares_the_model_that_it_has_prepared(
    run, command, pocket_folder, tmp_path, monkeypatch
):
    monkeypatch.setattr("mynah_cluster.cluster.launch.run", lambda *_, **__: None)
    run("profile", "new", "--model", pocket_folder, "--workers=1", path := tmp_path / "p.toml")
    path.write_text(files.render(evidence.attach(files.read(path), files.read(CURRENT).evidence)))
    (line,) = run(*command, "--profile", path)
    assert "measured on 'released' weights, not 'stand-in'" in line
