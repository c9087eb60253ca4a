import os
import resource
import shutil
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_limits

from mynah_cluster.engines import cache, registry
from mynah_cluster.engines.seam import ModelOptions
from tests.support.cluster import mynah, one_error


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MYNAH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_entry_is_built_once_and_again_if_it_is_cut_short():
    builds = []

    def build(folder):
        builds.append((folder / "graph").write_text("whole"))

    with ThreadPoolExecutor(4) as pool:
        (folder,) = set(pool.map(lambda _: cache.entry("e", build), range(4)))
    assert len(builds) == 1
    (folder / "graph").write_text("wh")
    assert (cache.entry("e", build) / "graph").read_text() == "whole"


def test_a_large_files_digest_is_kept_until_the_file_changes(root, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_LARGE_FILE_BYTES", 1)
    (weights := tmp_path / "weights").write_bytes(b"one")
    first, before = cache.digest(weights), weights.stat()
    assert not root.exists()  # as it has only just been written
    monkeypatch.setattr(cache, "_SETTLED_SECONDS", -1)
    assert cache.digest(weights) == first
    with monkeypatch.context() as patch:
        patch.delattr(cache.hashlib, "file_digest")
        assert cache.digest(weights) == first
    while weights.stat().st_ctime_ns == before.st_ctime_ns:
        weights.write_bytes(b"two")
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cache.digest(weights) != first


def test_what_a_killed_conversion_left_is_cleared(root):
    (root / "other.partial").mkdir(parents=True)
    cache.entry("e", lambda folder: None)
    assert [path.name for path in root.glob("[!.]*")] == ["e"]


# The first limit stops one of our own writes, and the second one of ONNX Runtime's.
@pytest.mark.parametrize("limit", [100_000, 2_500_000])
def test_a_disk_that_fills_while_converting(root, pocket_folder, limit):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    arguments = "pull", pocket_folder, "--precision", "f32"
    message = one_error(mynah(*arguments, preexec_fn=limit_file_size), 1)
    assert f"cannot write the converted model to {root}: File too large" in message
    assert list(root.glob("[!.]*")) == []
    assert mynah(*arguments).returncode == 0


def test_a_conversion_does_not_depend_on_the_threads_of_blas(root, pocket_folder):
    def converted(threads):
        shutil.rmtree(root, ignore_errors=True)
        with threadpool_limits(threads):
            registry.prepare(str(pocket_folder), ModelOptions(precision="f32"))
        return {path: path.read_text() for path in root.glob("*/manifest.json")}

    assert converted(1) == converted(2) != {}


def test_a_cache_that_cannot_be_made(pocket_folder):
    result = mynah("pull", pocket_folder, env={"MYNAH_CACHE": f"{os.devnull}/cache"})
    assert "set MYNAH_CACHE" in one_error(result, 1)


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("runtime/onnx/layers.py", True),
        ("engines/tensors.py", True),
        ("text/segments.py", True),
        ("engines/piper/worker/new.json", True),
        ("frontdoor/app.py", False),
        ("engines/__pycache__/new.pyc", False),
    ],
)
def test_a_key_covers_every_file_that_a_converter_can_reach(tmp_path, monkeypatch, file, counts):
    before = cache.digest("weights")
    copy = shutil.copytree(cache._PACKAGE, tmp_path / "copy", ignore=lambda *_: ["__pycache__"])
    (copy / file).parent.mkdir(exist_ok=True)
    with (copy / file).open("a") as changed:
        changed.write("\n")
    monkeypatch.setattr(cache, "_PACKAGE", copy)
    assert (cache.digest("weights") != before) == counts


def test_keys_leave_out_only_what_the_engines_may_not_import(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())
    layers = project["tool"]["importlinter"]["contracts"][0]["layers"]
    above = {name for layer in layers[: layers.index("engines")] for name in layer.split(" | ")}
    assert above >= cache._NOT_IN_KEYS
