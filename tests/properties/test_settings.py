"""Whatever is in a settings file, a variable, a profile or a key file: a value or a ConfigError."""

import os
import re
from contextlib import suppress
from pathlib import Path

import pytest
import tomli_w
import zmq
from hypothesis import example, given
from hypothesis import strategies as st

from mynah_cluster.cli import hosting
from mynah_cluster.cli import policy as policies
from mynah_cluster.config import sources
from mynah_cluster.config.declaration import COMMANDS, settings_of, shown, violations
from mynah_cluster.config.settings import Config
from mynah_cluster.errors import ConfigError, Problems
from mynah_cluster.host.cpus import Cpus
from mynah_cluster.host.machine import Machine
from mynah_cluster.profiles import checks, files
from mynah_cluster.wire import keys

SETTINGS = settings_of(Config)
PROFILE = (Path(__file__).parents[1] / "profiles/format-1.toml").read_text()
PROFILE_KEYS = re.findall(r"^(\w+) =", PROFILE, re.MULTILINE)
HOST = Machine("cpu", "x86_64", frozenset(), Cpus((0, 1, 2, 3)), 4, {}, 8, 4096, gpus=list)

HUGE = "0x" + "f" * 5000  # Python refuses to print it in decimal
words = st.text(max_size=12) | st.sampled_from(
    ["~", "~nobody/x", "~\0", ".", "a" * 5000, "on", "1", "-1", "nan", "1e999", "9" * 400, "a=b"]
)
scalars = st.sampled_from(
    [
        HUGE,
        "9" * 400,
        "9" * 5000,
        "nan",
        "-inf",
        "1e308",
        "true",
        "0",
        "-1",
        "1979-05-27",
        "07:32:00",
    ]
) | (words | st.integers() | st.floats()).map(lambda value: tomli_w.dumps({"k": value})[4:-1])
literals = st.one_of(
    scalars,
    st.lists(scalars, max_size=3).map(lambda items: f"[{', '.join(items)}]"),
    scalars.map(lambda item: f"{{ a = {item} }}"),
    st.sampled_from(["[" * 300 + "]" * 300, "[" * 5000, f"[[{HUGE}]]"]),
)
tables = st.sampled_from(["", "[role.router]\n", "[role.workers]\n", "[[role]]\n", "[router]\n"])
names = st.sampled_from([*SETTINGS, "role", "api_key", "model.name"])
documents = st.builds(
    lambda table, pairs: table + "".join(f"{key} = {value}\n" for key, value in pairs.items()),
    tables,
    st.dictionaries(names, literals, min_size=1, max_size=3),
)


@st.composite
def damaged(draw, texts):
    """A text in some encoding, perhaps with a few bytes replaced; or any bytes."""
    data = draw(texts).encode(draw(st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16"])))
    at = draw(st.integers(0, len(data)))
    edited = data[:at] + draw(st.binary(max_size=3)) + data[at + draw(st.integers(0, 3)) :]
    return draw(st.sampled_from([data, data, data, edited]) | st.binary(max_size=40))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("settings") / "file"


def load(command, flags, environment):
    """Read settings, and use those that were accepted as a starting server would."""
    config = sources.load(command, flags, Problems(), environment)
    assert list(violations(config)) == []
    for name in config.sources:
        assert isinstance(shown(getattr(config, name)), str)
    with suppress(ConfigError):
        assert files.find(config.profile or "none").is_file()
    with suppress(ConfigError):
        assert hosting.plan(config, None, HOST).cpu_sets
    with suppress(ConfigError):
        assert hosting.endpoint(config).address.startswith(("ipc://", "tcp://"))
    return config


@given(damaged(documents), st.sampled_from([None, *COMMANDS]))
@example(f"workers = {HUGE}".encode(), "serve")
@example(f"port = {HUGE}".encode(), "serve")
@example(f"park_after = {HUGE}".encode(), "serve")
@example(b"max_streams = " + b"9" * 400, "serve")
@example(b'profile = "' + b"a" * 5000 + b'"', "serve")
def test_a_configuration_file(path, data, command):
    path.write_bytes(data)
    load(command, {"config": str(path)}, {})


@given(st.sampled_from(list(SETTINGS)), words | st.binary(max_size=12).map(os.fsdecode))
@example("max_streams", "9" * 400)
@example("profile", "a" * 5000)
def test_a_variable_is_used_or_reported(name, text):
    text = text.replace("\0", "")  # which no environment can hold
    config = load(None, {}, {SETTINGS[name].variable: text})
    assert (name in config.sources) + (name in config.invalid) == bool(text)


@st.composite
def profiles(draw):
    key = draw(st.sampled_from(PROFILE_KEYS))
    line = f"{key} = {draw(literals)}"
    return re.sub(rf"^{key} =.*", lambda _: line, PROFILE, count=1, flags=re.MULTILINE)


def with_value(key, literal):
    return re.sub(rf"(?m)^{key} =.*", lambda _: f"{key} = {literal}", PROFILE).encode()


@given(damaged(profiles()))
@example(with_value("cpus", "9" * 400))
@example(with_value("workers", HUGE))
@example(with_value("name", r'"~\u0000"'))
def test_a_profile(path, data):
    path.write_bytes(data)
    try:
        profile = files.read(path)
    except ConfigError as error:
        assert all(str(path) in problem for problem in error.problems)
        return
    assert files.parse(files.render(profile)) == profile
    assert "\0" not in "".join(checks.serve_arguments(profile))
    with suppress(ConfigError):
        assert len(checks.plan(profile, HOST).cpu_sets) == profile.shape.workers


z85 = st.text("0aZ.#%$", min_size=39, max_size=41)


@given(damaged(z85.map('curve\n    secret-key = "{}"\n'.format)))
@example(b'secret-key = "' + b"#" * 40 + b'"')
def test_a_key_that_is_read_is_one_that_zeromq_takes(path, data):
    path.write_bytes(data)
    with suppress(ConfigError):
        assert len(zmq.curve_public(keys.read(path, "secret").encode())) == 40


@given(damaged(st.text(st.sampled_from("ab# \t\r\n\0\u00e9\u2028\ufeff"), max_size=12)))
def test_a_file_of_api_keys_gives_keys_that_fit_a_header(path, data):
    path.write_bytes(data)
    with suppress(ConfigError):
        found = policies.read(Config(api_key_file=str(path))).access.keys
        assert found
        assert all(key.isascii() and key.isprintable() and " " not in key for key in found)
