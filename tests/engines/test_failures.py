"""Which failures to prepare or load a model count as a bad configuration."""

import errno
import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from mynah_cluster.engines import cache, registry, tensors
from mynah_cluster.engines.pocket import engine, tokenizer
from mynah_cluster.engines.seam import ModelOptions, Segment
from mynah_cluster.errors import CacheMissing, DeviceError, ModelError, MynahError
from tests.support import speech
from tests.support.parity import recording_of_a_voice

SHORTAGES = [
    MemoryError(),
    RuntimeError("Exception during initialization: std::bad_alloc"),
    *(OSError(code, os.strerror(code)) for code in (errno.ENOMEM, errno.EMFILE, errno.EIO)),
]


@pytest.fixture
def prepared(pocket_folder):
    return registry.prepare(str(pocket_folder), ModelOptions())


@pytest.fixture
def in_own_cache(prepared, pocket_folder, tmp_path, monkeypatch):
    """The same model, from a copy of its entries that a test may damage."""
    for folder in set(cache.entries_in(prepared.settings)):
        shutil.copytree(folder, tmp_path / "cache" / folder.name)
    monkeypatch.setenv("MYNAH_CACHE", str(tmp_path / "cache"))
    return registry.prepare(str(pocket_folder), ModelOptions())


def load(model):
    return registry.load(model, slots=2, threads=1)


@pytest.mark.parametrize("error", [*SHORTAGES, RuntimeError("unknown")], ids=repr)
def test_a_load_that_may_succeed_later_exits_with_1(prepared, monkeypatch, error):
    monkeypatch.setattr(engine, "load", Mock(side_effect=error))
    with pytest.raises(MynahError, match="cannot load pocket/stand-in") as caught:
        load(prepared)
    assert caught.value.exit_code == 1


def test_a_failure_on_a_gpu_is_the_devices(prepared, monkeypatch):
    monkeypatch.setattr(engine, "load", Mock(side_effect=RuntimeError("CUDA failure 700")))
    with pytest.raises(DeviceError, match="CUDA failure 700"):
        load(replace(prepared, card=replace(prepared.card, device="cuda")))


@pytest.mark.parametrize("error", SHORTAGES, ids=repr)
def test_a_shortage_is_not_blamed_on_the_file_being_read(pocket_folder, monkeypatch, error):
    monkeypatch.setattr(tokenizer, "_from_json", Mock(side_effect=error))
    with pytest.raises(MynahError, match="cannot prepare") as caught:
        registry.prepare(str(pocket_folder), ModelOptions())
    assert caught.value.exit_code == 1


@pytest.mark.parametrize("pattern", ["*/head.o", "*/state.npy", "*/tokenizer.json", "*/*"])
def test_files_that_have_gone_are_reported_and_converted_again(
    in_own_cache, pocket_folder, pattern
):
    for path in list(cache.root().glob(pattern)):
        path.unlink()
    with pytest.raises(CacheMissing, match="its converted files have gone from") as caught:
        load(in_own_cache)
    assert caught.value.exit_code == 75
    if pattern == "*/state.npy":
        assert registry.prepare(str(pocket_folder), ModelOptions()) == in_own_cache
        assert speech.say(load(in_own_cache), speech.speak("No."))


def test_files_that_go_during_the_load(in_own_cache, monkeypatch):
    real = engine.load
    monkeypatch.setattr(
        engine, "load", lambda *a, **k: shutil.rmtree(cache.root()) or real(*a, **k)
    )
    with pytest.raises(CacheMissing, match="cannot load pocket/stand-in"):
        load(in_own_cache)
    with pytest.raises(CacheMissing, match=r"table\.npy has gone"):
        tensors.mapped(cache.root() / "table.npy")


def test_a_damaged_entry_is_named(in_own_cache):
    graph = Path(in_own_cache.settings["graphs"], "head.o")
    graph.write_bytes(bytes(graph.stat().st_size))
    with pytest.raises(ModelError, match=f"{graph.parent} is damaged"):
        load(in_own_cache)


def test_a_loaded_model_speaks_and_clones_without_the_cache(in_own_cache):
    served, clip = load(in_own_cache), recording_of_a_voice(1)
    shutil.rmtree(cache.root())
    assert speech.run_segment(served, Segment("No.", 0, 0, clone=speech.learn(served, clip))).any()
