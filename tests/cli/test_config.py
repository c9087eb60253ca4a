"""The commands' side of the settings: `--config`, `config show`, `--version` and imports."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mynah_cluster
from mynah_cluster.cli.main import build_parser
from tests.support.cluster import BOOK, eventually, mynah, one_error, start

PROFILE = Path(__file__).parents[1] / "profiles/format-1.toml"


def test_show_prints_each_value_and_its_source_but_no_api_key(tmp_path):
    (tmp_path / "keys").write_text("hush-one\n")
    (tmp_path / "m.toml").write_text(f"profile = '{PROFILE}'\napi_key_file = 'keys'\nport = 1")
    env = {"MYNAH_API_KEY": "hush-two", "MYNAH_MAX_QUEUE": "7", "HF_HUB_OFFLINE": "1"}
    result = mynah("config", "show", "--config", "m.toml", "--port", 9, env=env, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    lines = result.stdout.decode().splitlines()
    rows = {name: rest for name, *rest in (re.split(r"  +", line) for line in lines)}
    assert rows["port"] == ["9", "flag: --port"]
    assert rows["max_queue"] == ["7", "environment: MYNAH_MAX_QUEUE"]
    assert rows["api_key_file"] == [str(tmp_path / "keys"), "file: api_key_file (in m.toml)"]
    assert rows["max_streams"] == ["12", f"profile: {PROFILE}"]
    assert rows["park_after"] == ["5", "default"]
    assert rows["API key"] == ["(hidden)", "environment: MYNAH_API_KEY"]
    assert b"hush" not in result.stdout + result.stderr


def test_show_hides_a_key_that_is_given_in_place_of_its_file():
    result = mynah("config", "show", "--api-key", "hush")
    assert b"(hidden, as it is no file)" in result.stdout
    assert b"hush" not in result.stdout + result.stderr


def test_show_refuses_a_flag_that_the_named_command_lacks():
    assert "does not take --slots" in one_error(mynah("config", "show", "router", "--slots", 1), 78)


def test_a_bad_value_is_listed_with_the_other_problems_and_causes_no_false_ones(tmp_path):
    text = "wrkers = 1\nport = -1\nwyoming_port = 'x'\nwyoming_host = '::1'\ncors_origin = 'a/b'"
    (tmp_path / "m.toml").write_text(text)
    message = one_error(mynah("serve", "--config", "m.toml", "--threads", 9999, cwd=tmp_path), 78)
    for why in (
        "did you mean workers?",
        "not -1",
        "not 'x'",
        "cors_origin (in m.toml)",
        "9999 CPUs",
    ):
        assert why in message
    assert message.count("\n  - ") == 5


def test_a_missing_file_is_the_only_problem_and_is_logged_in_the_flags_format():
    result = mynah("workers", "--config", "absent.toml", "--log-format", "json")
    assert result.returncode == 78
    why = "cannot read the configuration file absent.toml: No such file or directory"
    assert json.loads(result.stderr)["message"] == why


def test_one_file_runs_the_three_roles(pocket_folder, tmp_path, tmp_path_factory):
    address = f"ipc://{tmp_path_factory.mktemp('ipc')}/r"
    (tmp_path / "model").symlink_to(pocket_folder)
    (tmp_path / "keys").write_text("secret\n")
    (file := tmp_path / "m.toml").write_text(
        f"model = 'model'\nworkers = 1\nslots = 3\npark_after = 600\nport = 0\n"
        f"api_key_file = 'keys'\nbind = '{address}'\nrouter = '{address}'\n"
        "[role.router]\nmax_streams = 1\nqueue_timeout = 0\n"
    )
    with (
        start("router", "--config", file),
        start("workers", "--config", file),
        start("frontdoor", env={"MYNAH_CONFIG": str(file)}) as door,
    ):
        assert door.post(input="Hello.").status_code == 401
        door.headers = {"X-API-Key": "secret"}
        eventually(lambda: door.health()["status"] == "ok")
        assert door.health()["workers"][0]["slots"] == 3
        with door.post(input=BOOK, stream=True, lazily=True) as held:
            assert held.status_code == 200
            assert door.post(input="One too many.").status_code == 503


def test_bench_adds_up_repeated_rows():
    arguments = build_parser(["bench"]).parse_args(["bench", "--rows", "1", "2", "--rows", "4"])
    assert arguments.rows == [1, 2, 4]


def test_every_command_has_help(capsys):
    parser = build_parser()
    with pytest.raises(SystemExit):
        parser.parse_args(["--help"])
    commands = re.findall(r"^    (\w+)", capsys.readouterr().out, re.MULTILINE)
    assert {"serve", "config", "keys"} <= set(commands)
    for command in commands:
        with pytest.raises(SystemExit, match="0"):
            parser.parse_args([command, "--help"])


def test_the_version_follows_the_source_and_not_its_place(tmp_path):
    def version_in(folder):
        env = {"PYTHONPATH": str(folder), "PATH": ""}
        return mynah("--version", env=env, cwd=folder, check=True).stdout.decode()

    checkout = Path(mynah_cluster.__file__).parents[1]
    for name in ("mynah_cluster", "mynah_cluster_data/configs", "mynah_cluster_data/loadtest"):
        source = checkout / Path(name).name
        shutil.copytree(source, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    installed = version_in(tmp_path)
    assert re.fullmatch(rf"mynah {mynah_cluster.__version__} \(build \w{{12}}\)\n", installed)
    assert installed == version_in(checkout)
    with (tmp_path / "mynah_cluster/worker/replica.py").open("a") as file:
        file.write("\n")
    assert version_in(tmp_path) != installed


def test_say_imports_none_of_the_servers_code(pocket_folder, tmp_path):
    arguments = ["say", "Hello.", "--model", str(pocket_folder), "-o", str(tmp_path / "a.wav")]
    program = f"""
import sys
from mynah_cluster.cli.main import main
assert main({arguments}) == 0
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "mynah_cluster.synthesis.request" in modules
    server = ("mynah_cluster.frontdoor", "mynah_cluster.cluster", "falcon", "gunicorn")
    assert [name for name in modules if name.startswith(server)] == []
