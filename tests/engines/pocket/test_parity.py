"""Replay what `pocket-tts` computed on the small stand-in. tests/reference/oracle.py records it."""

import numpy as np
import pytest

from tests.support import half, parity, speech, stand_in

TRACE, SLIM_TRACE = (dict(np.load(path)) for path in parity.RECORDINGS.values())
# What release 19d79ec kept of each stage in int8, on this stand-in.
RELEASED_INT8_DB = {
    "cloning": 33.9,
    "prefill": 35.8,
    "step": 34.7,
    "codec": 36.5,
    "utterance": 33.5,
}


def stopping_as(trace, folder):
    return stand_in.configure(folder, default_eos_threshold=float(trace["threshold"]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return stopping_as(TRACE, stand_in.write(tmp_path_factory.mktemp("recorded")))


def test_every_stage_and_the_utterance(folder):
    results = parity.compare(speech.load(folder, "f32"), TRACE)
    assert not parity.failing(results), results


def test_int8_is_the_default_and_is_nearer_than_it_was_in_the_release(folder):
    engine = speech.load(folder)
    results = parity.compare(engine, TRACE)
    assert engine.card.precision == "int8"
    assert not parity.failing(results, "int8"), results
    assert all(results[stage] > least for stage, least in RELEASED_INT8_DB.items()), results


@pytest.mark.slow
def test_the_small_releases_architecture_whose_default_is_mixed(tmp_path):
    folder = stopping_as(SLIM_TRACE, stand_in.write(tmp_path, stand_in.SMALL_SLIM))
    exact, default = speech.load(folder, "f32"), speech.load(folder, flow_steps=4)
    assert default.card.precision == "mixed"
    for engine in (exact, default):
        results = parity.compare(engine, SLIM_TRACE)
        assert not parity.failing(results, engine.card.precision), results
    assert min(half.teacher_forced(exact, speech.load(folder, "f16", slots=1)).values()) > 45


@pytest.mark.parametrize("bug", parity.BUGS)
def test_a_planted_bug_is_caught(bug, folder, monkeypatch, tmp_path):
    stage, plant = parity.BUGS[bug]
    plant(monkeypatch)
    monkeypatch.setenv("MYNAH_CACHE", str(tmp_path))
    assert stage in parity.failing(parity.compare(speech.load(folder, "f32"), TRACE))
