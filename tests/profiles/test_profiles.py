import random
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from mynah_cluster.errors import ConfigError
from mynah_cluster.host import cpus
from mynah_cluster.host.cpus import Cpus
from mynah_cluster.host.machine import Machine
from mynah_cluster.profiles import checks, files
from tests.support.cluster import BOOK, eventually, mynah, one_error, serve

EXAMPLE = Path(__file__).with_name("format-1.toml")
TEXT = EXAMPLE.read_text()
NODES = {0: frozenset({0, 1}), 1: frozenset({2, 3})}
HOST = Machine("cpu", "x86_64", frozenset({"avx2"}), Cpus((0, 1, 2, 3)), 4, NODES, 8, 4096)


def planned(*edits, host=HOST):
    text = TEXT
    for old, new in edits:
        assert old in text
        text = text.replace(old, new, 1)
    return checks.plan(files.parse(text), host)


def test_a_profile_sets_the_shape_and_holds_admission_to_what_it_earned():
    shape = planned()
    assert (shape.cpu_sets, shape.reserved_cpus) == ([(3,), (2,), (1,)], (0,))
    assert shape.limits.max_streams == 12
    assert planned(('"qualified"', '"unqualified"')).limits.max_streams is None


def test_without_cpu_sets_workers_take_the_nodes_unreserved_cpus():
    sets = "cpu_sets = [[3], [2], [1]]"
    assert planned((sets, "")).cpu_sets == [(1,), (2,), (3,)]
    assert planned((sets, "numa_node = 1"), ("workers = 3", "workers = 2")).cpu_sets == [(2,), (3,)]


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("max_batch", "maxbatch", "unknown key 'shape.maxbatch'; did you mean max_batch"),
        ("[gates]", "[gate]", "unknown key 'gate'"),
        ("workers = 3", 'workers = "3"', "shape.workers = '3': Expected `int`"),
        ("format = 1\n", "format = 3\n", "its format is 3"),
        ("slots = 16", "slots = ", "not valid TOML.*line"),
        ("threads = 1", "threads = 2", "needs 7 CPUs"),
        ("[[3], [2], [1]]", "[[3], [3], [0]]", r"overlap on \[0, 3\]"),
        ("[[3], [2], [1]]", "[[3], [2], [9]]", r"CPUs \[9\] are outside"),
        ("threads = 1", "numa_node = 7", "no NUMA node 7"),
        ("threads = 1", "gpus = [0]", "another GPU for each of 3 worker"),
        ("seconds = 1800", "seconds = 120", "qualified, but its soak lasted 120 s"),
        ('verdict = "GOOD"', 'verdict = "MARGINAL"', "its soak was MARGINAL"),
        ("rtf_p95 = 0.75", "rtf_p95 = 0.85", "over the gate of 0.8"),
        ("slots = 16", "slots = 2", "cannot hold 12 streams"),
        (TEXT[TEXT.index("[evidence]") :], "", r"there is no \[evidence\]"),
    ],
    ids=range(15),
)
def test_a_profile_that_is_wrong(old, new, why):
    with pytest.raises(ConfigError, match=why):
        planned((old, new))


def test_every_shortfall_of_a_host_is_listed():
    small = replace(HOST, architecture="aarch64", flags=frozenset(), memory_gib=1, open_files=256)
    with pytest.raises(ConfigError) as caught:
        planned(host=replace(small, cpus=Cpus((0, 1, 2, 3), quota=2), physical_cores=2))
    for why in ("aarch64", "lacks avx2", "cpus is 4", "physical_cores", "memory", "open_files"):
        assert why in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_and_one_that_we_wrote_read_the_same(tmp_path, encoding):
    (tmp_path / "p.toml").write_bytes(
        TEXT.replace("\n", "\r\n").replace("= ", "=\xa0").encode(encoding)
    )
    profile = files.read(EXAMPLE)
    assert files.read(tmp_path / "p.toml") == files.parse(files.render(profile)) == profile


def test_any_value_gives_a_shape_or_our_error():
    rng, lines = random.Random(0), [line for line in TEXT.splitlines() if " = " in line]
    values = [
        "0",
        "-1",
        "1",
        "nan",
        "inf",
        "true",
        '""',
        "[]",
        "[[]]",
        "{}",
        "2026-01-01",
        "9" * 18,
    ]
    for line in rng.choices(lines, k=1000):
        with suppress(ConfigError):
            assert planned((line, f"{line.partition(' ')[0]} = {rng.choice(values)}")).cpu_sets


def test_the_shipped_profiles_are_consistent_and_listed():
    listed = mynah("profile", "list", check=True).stdout.decode()
    assert files.shipped_paths()
    for path in files.shipped_paths():
        assert list(checks.inconsistencies(files.read(files.find(path.stem)))) == []
        assert path.stem in listed


def test_a_flag_or_variable_that_contradicts_the_profile_stops_it_before_any_download():
    flags = "--profile", EXAMPLE, "--port", 0, "--precision", "f32", "--slots", 16
    message = one_error(mynah("serve", *flags, env={"MYNAH_MAX_STREAMS": "99"}), 78)
    assert "--precision is f32, but the profile says int8" in message
    assert "MYNAH_MAX_STREAMS is 99, but the profile says 12" in message
    assert "--slots" not in message


def test_a_new_profile_can_be_shown_and_served(pocket_folder, tmp_path):
    path, new = tmp_path / "p.toml", ("profile", "new", "--model", pocket_folder, "--workers", 1)
    mynah(*new, path, check=True)
    assert "File exists" in one_error(mynah(*new, path), 1)
    assert mynah("profile", "show", path).stdout.decode() == path.read_text()
    command = shlex.split(mynah("profile", "command", path).stdout.decode())
    assert command[:6] == ["mynah", "serve", "--model", str(pocket_folder), "--precision", "int8"]

    first, *others = cpus.detect().usable
    reserved = [first] if others else []
    text = path.read_text().replace("reserved_cpus = []", f"reserved_cpus = {reserved}")
    evidence = TEXT[TEXT.index("[evidence]") :].replace("streams = 12", "streams = 1")
    path.write_text(text.replace("unqualified", "screened") + evidence)
    with serve("--profile", path, "--queue-timeout", 0) as cluster:
        (cpu,) = cluster.health()["workers"][0]["cpus"]
        assert cpu in (others or [first])  # the first that no other cluster has
        for process in cluster.role("router") + cluster.role("frontdoor"):
            assert process.cpu_affinity() == [first]
        with cluster.connect(input=BOOK, stream=True):
            eventually(lambda: cluster.active() == [1])
            assert cluster.post(input="One too many.").status_code == 503
