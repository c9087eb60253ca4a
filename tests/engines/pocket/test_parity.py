"""Replay what `pocket-tts` computed on the small stand-in. tests/reference/oracle.py records it."""

import numpy as np
import pytest

from tests.support import parity, speech, stand_in

TRACE = dict(np.load(parity.RECORDING))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = stand_in.write(tmp_path_factory.mktemp("recorded"))
    return stand_in.configure(folder, default_eos_threshold=float(TRACE["threshold"]))


def test_every_stage_and_the_utterance(folder):
    results = parity.compare(speech.load(folder, "f32"), TRACE)
    assert not parity.failing(results), results


def test_int8_is_the_default_and_stays_close(folder):
    engine = speech.load(folder)
    results = parity.compare(engine, TRACE)
    assert engine.card.precision == "int8"
    assert all(25 < results[stage] < 60 for stage in ("prefill", "step", "codec")), results
    assert results["flow head"] > parity.STAGE_DB


@pytest.mark.parametrize("bug", parity.BUGS)
def test_a_planted_bug_is_caught(bug, folder, monkeypatch, tmp_path):
    stage, plant = parity.BUGS[bug]
    plant(monkeypatch)
    monkeypatch.setenv("MYNAH_CACHE", str(tmp_path))
    assert stage in parity.failing(parity.compare(speech.load(folder, "f32"), TRACE))
