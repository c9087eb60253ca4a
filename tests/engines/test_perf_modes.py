"""With the mode off nothing changes, and what an option does change is reported."""

import json
import subprocess
import sys
from argparse import ArgumentParser

import msgspec
import numpy as np
import pytest

from mynah_cluster.cli import hosting
from mynah_cluster.cli.options import model_options
from mynah_cluster.engines import perf, registry
from mynah_cluster.engines.seam import ModelOptions, Segment
from mynah_cluster.errors import ConfigError
from mynah_cluster.profiles import checks, files
from mynah_cluster.qualify.compare import peak_of
from mynah_cluster.runtime.backend import finished
from tests.support.cluster import eventually, mynah, one_error
from tests.support.parity import SENTENCE, recording_of_a_voice
from tests.support.speech import learn, load, run_segment, snr

ALL = set(perf.OPTIONS) - {"contiguous_kv"}
PROFILE = """
format = 1
[model]
name = "pocket/english"
precision = "int8"
[shape]
workers = 1
max_batch = 8
slots = 8
perf_mode = "fast"
perf_options = { fused_depth = false }
"""


def chosen(*flags):
    parser = ArgumentParser()
    hosting.add_worker_arguments(parser)
    hosting.shape(arguments := parser.parse_args(map(str, flags)))
    return model_options(arguments).perf


def test_the_mode_is_a_preset_that_an_option_overrides(monkeypatch):
    assert chosen() == chosen("--perf-mode", "off") == set()
    assert chosen("--perf-mode", "fast") == {"cuda_graphs", "fused_depth"}
    assert chosen("--int8-kv", "--perf-mode", "fast") == ALL
    assert chosen("--no-fused-depth", "--perf-mode", "fast") == {"cuda_graphs"}
    assert chosen("--perf-mode", "off", "--int8-kv") == {"int8_kv"}
    monkeypatch.setenv("MYNAH_PERF_MODE", "fast")
    monkeypatch.setenv("MYNAH_CUDA_GRAPHS", "Off")
    assert chosen() == {"fused_depth"}
    with pytest.raises(ConfigError, match="--perf-mode must be off or fast, not 'quick'"):
        chosen("--perf-mode", "quick")


def test_a_profile_fixes_its_options(tmp_path):
    (path := tmp_path / "fast.toml").write_text(PROFILE)
    assert chosen("--profile", path) == ALL - {"fused_depth"}
    assert chosen(*checks.serve_arguments(files.read(path))) == ALL - {"fused_depth"}
    with pytest.raises(ConfigError, match="--fused-depth is on, but the profile says off"):
        chosen("--profile", path, "--fused-depth")
    path.write_text(PROFILE.replace("fused_depth", "int4"))
    with pytest.raises(ConfigError, match="perf_options has no 'int4'"):
        chosen("--profile", path)


def test_only_in_format_1_does_fast_keep_the_int8_cache(tmp_path):
    (path := tmp_path / "fast.toml").write_text(PROFILE.replace("format = 1", "format = 2"))
    assert chosen("--profile", path) == {"cuda_graphs"}
    path.write_text(files.render(files.parse(PROFILE)))
    assert "int8_kv" in chosen("--profile", path)


def test_an_option_that_does_not_apply_says_so_and_changes_nothing(
    pocket_folder, piper_graph, caplog
):
    caplog.set_level("INFO")
    for model, options in [(pocket_folder, {"cuda_graphs"}), (piper_graph, ALL)]:
        asked = registry.prepare(str(model), ModelOptions(perf=frozenset(options)))
        assert asked == registry.prepare(str(model), ModelOptions())
        for name in options:
            assert f"{name} does not apply to {asked.card.name}" in caplog.text


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_the_int8_cache_stays_close_and_depends_on_no_neighbour(pocket_folder, precision):
    plain, engine = (load(pocket_folder, precision, perf=perf) for perf in ([], ["int8_kv"]))
    segment, clip = Segment(SENTENCE, 0, seed=1), recording_of_a_voice()
    alone = run_segment(engine, segment)
    assert 30 < snr(alone, run_segment(plain, segment)) < 100
    assert engine.card.fingerprint != plain.card.fingerprint
    assert learn(engine, clip) == learn(plain, clip)
    voice = np.zeros(plain.backbone.signature.cache.of_length(16), np.float32)
    assert precision == "f32" or finished(engine.backbone.pack(voice)).packed.nbytes == voice.size

    rows = [engine.open(Segment(SENTENCE, 1, seed=2)), engine.open(segment)]
    for row in rows:
        while not engine.prefill(row):
            pass
    batched = np.concatenate([engine.step(rows)[1].audio for _ in range(8)])
    assert batched.tobytes() == alone[: len(batched)].tobytes()


def test_compare_reports_speed_memory_and_identity(pocket_folder):
    flags = "--model", pocket_folder, "--cores", 1, "--rounds", 1, "--seconds", 0.1, "--compare"
    result = mynah("bench", *flags, "--outputs", 3, "--json", check=True)
    off, on = json.loads(result.stdout)["results"].values()
    assert (off["identical"], on["identical"], on["outputs"]) == (3, 0, 3)
    assert min(*off["rates"], *on["rates"]) > 0
    assert 30 < min(off["peak_mb"], on["peak_mb"]) < 1000
    assert "nothing to compare" in one_error(mynah("bench", *flags, "--cuda-graphs"), 78)


def test_a_peak_is_kept_after_it_has_passed():
    readings = [0, 9, 2]
    with peak_of(lambda: readings.pop() if readings else 1) as peak:
        eventually(lambda: not readings)
    assert peak == [9]


def test_with_the_mode_off_a_worker_holds_no_library_of_the_builder_or_a_gpu(pocket_folder):
    worker = """
import sys, msgspec
from mynah_cluster.worker.process import PreparedModel, registry, warm
warm(registry.load(msgspec.json.decode(input(), type=PreparedModel), slots=1, threads=1))
print(sorted({"ml_dtypes", "onnx", "onnxruntime", "pynvml"} & set(sys.modules)))
"""
    model = msgspec.json.encode(registry.prepare(str(pocket_folder), ModelOptions()))
    assert (
        subprocess.check_output([sys.executable, "-c", worker], input=model) == b"['onnxruntime']\n"
    )


def test_a_start_from_the_cache_imports_neither_of_the_slow_libraries(pocket_folder):
    start = """
import sys
from mynah_cluster.engines import registry, seam
registry.prepare(sys.argv[1], seam.ModelOptions())
print(sorted({"ml_dtypes", "onnx"} & set(sys.modules)))
"""
    registry.prepare(str(pocket_folder), ModelOptions())
    assert subprocess.check_output([sys.executable, "-c", start, pocket_folder]) == b"[]\n"
