"""Replay what mlx-audio and qwen-tts computed on the small stand-in."""

import numpy as np
import pytest

from mynah_cluster.runtime.sampling import Draws, Sampling
from tests.support import breeze_parity as parity
from tests.support.speech import load

pytestmark = pytest.mark.slow
TRACES = parity.recorded()


@pytest.fixture(scope="module")
def engine(breeze_folder):
    return load(breeze_folder, "f32")


@pytest.fixture(scope="module")
def fused(breeze_folder):
    return load(breeze_folder, "f32", perf=["fused_depth"])


@pytest.mark.parametrize("name", parity.CASES)
def test_every_stage_every_code_and_a_whole_run(engine, fused, name):
    assert parity.stages_that_fail(engine, TRACES, name) == set()
    segment = parity.segment_of(engine, parity.CASES[name], TRACES)
    for each in (engine, fused):
        assert parity.free_run(each, segment, TRACES[name]) > parity.STAGE_DB


def test_int8_on_our_kernels_is_close(breeze_folder):
    engine = load(breeze_folder)
    results, agreeing = parity.teacher_forced(engine, parity.CASES["cloned"], TRACES, "cloned")
    assert engine.card.precision == "int8"
    assert min(results.values()) > 30 and results["codec"] > 55 and agreeing > 0.9, results


@pytest.mark.parametrize("bug", parity.HOST_BUGS)
def test_a_planted_bug_is_caught(breeze_folder, bug, monkeypatch):
    stages, plant = parity.HOST_BUGS[bug]
    plant(monkeypatch)
    assert parity.stages_that_fail(load(breeze_folder, "f32"), TRACES) >= set(stages)


def test_top_p_keeps_what_transformers_keeps():
    """Each token in turn gets so much noise that it is sampled unless it was cut."""
    trace = TRACES["nucleus"]
    for logits, settings, kept in zip(
        trace["logits"], trace["settings"].T, trace["kept"], strict=True
    ):
        (temperature, top_k, top_p), size = settings, len(logits)
        rows = [Sampling(temperature, int(top_k), np.random.default_rng(0), top_p)] * size
        draws = Draws.of(rows, np.zeros((size, size), np.float32), 1)
        draws.noise[0] = 1000 * np.eye(size)
        tokens = draws.sample(np.tile(logits, (size, 1)), 0)
        assert np.array_equal(tokens == np.arange(size), kept)
