"""Flags, the environment, the file and a profile, combined into one `Config`."""

import re
from argparse import ArgumentParser
from pathlib import Path

import pytest
import tomli_w

from mynah_cluster.config import reference, sources
from mynah_cluster.config.declaration import COMMANDS, settings_of, shown
from mynah_cluster.config.flags import add_command_flags
from mynah_cluster.config.settings import Config
from mynah_cluster.errors import ConfigError, Problems

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Read settings in a scratch folder, where `file` is written to etc/m.toml."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "etc").mkdir()

    def load(*flags, command="serve", file=None, profile=None, **environment):
        if file is not None:
            Path("etc/m.toml").write_bytes(file if isinstance(file, bytes) else file.encode())
            flags = (*flags, "--config", "etc/m.toml")
        add_command_flags(parser := ArgumentParser(), command)
        arguments, problems = parser.parse_args(map(str, flags)), Problems()
        config = sources.load(command, vars(arguments), problems, environment)
        config = sources.with_profile(config, profile or {}, problems)
        problems.raise_all()
        return config

    return load


def problems_of(load, *flags, **options):
    with pytest.raises(ConfigError) as caught:
        load(*flags, **options)
    return list(caught.value.problems)


def test_the_reference_page_is_current():
    assert (DOCS / "settings.md").read_text() == reference.page(), f"run: {reference.COMMAND}"


def example_value(setting):
    """An allowed value that is not the default."""
    if setting.choices:
        return next(each for each in setting.choices if each != setting.default)
    if setting.item_type is bool:
        return not setting.default
    number = min(max(setting.low, 0) + 1, setting.high)
    item = "/x" if setting.item_type is str else setting.item_type(number)
    if item == setting.default:
        item += 1
    return (item, item * 2) if setting.is_list else item


@pytest.mark.parametrize("command", COMMANDS)
def test_every_setting_has_the_same_value_from_each_source(load, command):
    settings = settings_of(Config, command)
    wanted = {name: example_value(setting) for name, setting in settings.items()}
    flags = []
    for name, value in wanted.items():
        flag, items = settings[name].flag, value if isinstance(value, tuple) else [value]
        flags += [flag] if value is True else [f"{flag}={item}" for item in items]
    variables = {settings[name].variable: shown(value) for name, value in wanted.items()}
    document = wanted if command == "serve" else {"role": {command: wanted}}
    for kind, config in {
        "flag": load(*flags, command=command),
        "environment": load(command=command, **variables),
        "file": load(command=command, file=tomli_w.dumps(document)),
    }.items():
        assert {name: getattr(config, name) for name in wanted} == wanted
        assert {config.sources[name].kind for name in wanted} == {kind}


def test_a_flag_overrides_the_environment_which_overrides_the_file(load):
    file = "slots = 1\nmax_batch = 1\nthreads = 1\nmodel = ['a', 'b']"
    variables = {"MYNAH_SLOTS": "2", "MYNAH_MAX_BATCH": "2", "MYNAH_THREADS": ""}
    config = load("--slots", 3, "--model", "c", file=file, **variables)
    assert (config.slots, config.max_batch, config.threads, config.workers) == (3, 2, 1, None)
    assert config.model == ("c",)


def test_a_flag_turns_off_what_another_source_turned_on(load):
    on = {"file": "quiet = true\npublic_lists = true", "MYNAH_ALLOW_NO_KEY": "1"}
    config = load(**on)
    assert (config.quiet, config.allow_no_key, config.public_lists) == (True, True, "presets")
    config = load("--no-quiet", "--no-allow-no-key", "--public-lists", "off", **on)
    assert (config.quiet, config.allow_no_key, config.public_lists) == (False, False, "off")


def test_a_repeated_flag_adds_to_its_values(load):
    assert load("--gpus", "0,2", "--gpus", 1).gpus == (0, 2, 1)
    assert load("--model", "a,b", "--model", "c").model == ("a,b", "c")
    assert load("--co", "a", "--cors-origin", "b").cors_origin == ("a", "b")


def test_the_short_forms_of_lists_in_a_file(load):
    config = load(file="model = 'kokoro'\ngpus = 1\n[voice_alias]\nalloy = 'a(2)+b'")
    assert (config.model, config.gpus, config.voice_alias) == (("kokoro",), (1,), ("alloy=a(2)+b",))
    assert load(file="gpus = []").gpus is None


def test_relative_paths_start_at_the_files_folder(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    (tmp_path / "etc/voice.onnx").touch()
    file = "model = ['voice.onnx', './absent', 'pocket/english']\napi_key_file = 'keys'\n"
    config = load("--pronunciations", "words", file=file + "data_dir = '~/voices'")
    assert config.model == (
        f"{tmp_path}/etc/voice.onnx",
        f"{tmp_path}/etc/absent",
        "pocket/english",
    )
    assert (config.api_key_file, config.data_dir) == (
        f"{tmp_path}/etc/keys",
        "/home/someone/voices",
    )
    assert config.pronunciations == "words"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(load, encoding):
    text = "voice_alias = ['zoë=alba']\r\nslots\xa0= 2\r\n"
    config = load(file=text.encode(encoding))
    assert (config.voice_alias, config.slots) == (("zoë=alba",), 2)


def test_the_example_in_the_docs_serves_every_role(load, tmp_path):
    (example,) = re.findall(r"```toml\n(.*?)```", (DOCS / "commands.md").read_text(), re.DOTALL)
    serve, router, workers, door = (load(command=each, file=example) for each in COMMANDS)
    assert serve.model == workers.model == ("piper/en_US-ljspeech-medium",)
    assert (serve.host, door.host, workers.host) == ("0.0.0.0", "0.0.0.0", Config.host)
    assert (router.key, workers.key) == (f"{tmp_path}/etc/router.key_secret", None)
    assert (router.max_streams, workers.max_streams, serve.max_streams) == (40, None, None)


def test_the_router_does_not_take_the_workers_model_or_their_variables(load):
    variables = {"MYNAH_MODEL": "/models/a.onnx", "MYNAH_MAX_STREAMS": "4"}
    config = load(command="router", file="model = '/models/a.onnx'", **variables)
    assert (config.model, config.max_streams) == ((), None)
    assert "[role.router]" in config.notes[0]
    file = "model = '/models/a.onnx'\nmax_streams = 9\nrole.router.model = 'piper/a'"
    config = load(command="router", file=file)
    assert (config.model, config.max_streams, config.notes) == (("piper/a",), 9, ())


def test_the_variables_of_a_kubernetes_service_are_not_settings(load):
    link = "tcp://10.0.0.1:80"
    config = load(command="frontdoor", MYNAH_PORT=link, MYNAH_WYOMING_PORT=link, MYNAH_ROUTER=link)
    assert (config.port, config.wyoming_port, config.router) == (8080, None, link)


def test_a_variable_can_name_the_file(load):
    Path("other.toml").write_text("slots = 5")
    assert load(MYNAH_CONFIG="other.toml").slots == 5
    assert load(file="slots = 6", MYNAH_CONFIG="other.toml").slots == 6


@pytest.mark.parametrize(
    ("file", "why"),
    [
        ("max_bach = 2", "unknown key 'max_bach'; did you mean max_batch?"),
        ("Max-Batch = 2", "did you mean max_batch?"),
        ("max_batch = '2'", "max_batch (in etc/m.toml) must be a whole number, not '2'"),
        ("max_batch = true", "must be a whole number, not true"),
        ("max_batch = 2.5", "must be a whole number, not 2.5"),
        ("max_batch = [2]", "must be a whole number, not a list"),
        ("max_batch = 0", "max_batch (in etc/m.toml) must be from 1 to 8192, not 0"),
        ("park_after = nan", "must be from 0 to 86400, not nan"),
        ("quiet = 'no'", "must be true or false, not 'no'"),
        ("device = 'gpu'", "must be cpu or cuda, not 'gpu'"),
        ("gpus = '0,1'", "must be a whole number or a list of them, not '0,1'"),
        ("api_key_file = ''", "cannot be ''"),
        ('data_dir = "a\\u0000"', "cannot be 'a\\x00'"),
        ("slots = ", "not valid TOML"),
        (b"host = 'caf\xe9'", "save it as UTF-8"),
        ("[workers]\nslots = 2", "unknown table [workers]; did you mean [role.workers]?"),
        ("[role.worker]\nslots = 2", "'role.worker' is not one of the tables"),
        ("role = 'router'", "role must hold tables"),
        ("[role.router]\nbnd = 'x'", "unknown key 'role.router.bnd'; did you mean bind?"),
        ("[role.router]\nslots = 2", "`mynah router` has no setting slots"),
    ],
)
def test_a_bad_file_is_one_problem_that_names_it(load, file, why):
    (problem,) = problems_of(load, file=file)
    assert why in problem
    assert "etc/m.toml" in problem


@pytest.mark.parametrize(("name", "why"), [("absent.toml", "No such file"), ("etc", "a directory")])
def test_a_file_that_cannot_be_read(load, name, why):
    (problem,) = problems_of(load, "--config", name)
    assert f"cannot read the configuration file {name}" in problem
    assert why in problem


def test_the_problems_of_every_source_are_listed_together_without_secrets(load):
    file = "api_key = 'hush'\nport = 'x'\n[host]\npassword = 'hush'"
    problems = problems_of(load, "--threads", 0, file=file, MYNAH_INT8_KV="maybe")
    assert problems == [
        "etc/m.toml: unknown key 'api_key'; give api_key_file, or set MYNAH_API_KEY",
        "MYNAH_INT8_KV must be on or off, not 'maybe'",
        "--threads must be at least 1, not 0",
        "host (in etc/m.toml) must be a quoted string, not a table",
        "port (in etc/m.toml) must be a whole number, not 'x'",
    ]


def test_no_source_may_contradict_a_profile(load):
    profile = {"model": ["a"], "workers": 1, "threads": 1, "slots": 1, "max_batch": 1}
    given = {"file": "slots = 4\nmodel = 'a'", "MYNAH_THREADS": "3", "profile": profile}
    assert problems_of(load, "--workers", 2, **given) == [
        "--workers is 2, but the profile says 1",
        "MYNAH_THREADS is 3, but the profile says 1",
        "slots (in etc/m.toml) is 4, but the profile says 1",
    ]


def test_a_file_that_was_copied_with_its_code_fence(load):
    (problem,) = problems_of(load, file="```toml\nslots = 2\n```\n")
    assert problem.endswith("remove Markdown's ``` lines")
