"""Replay what NeMo computed on the small stand-in. tests/reference/magpie/tracing.py records it."""

import numpy as np
import pytest

from mynah_cluster.engines.magpie import stopping
from mynah_cluster.engines.magpie.settings import STEP_CODES
from tests.support import magpie_parity as parity
from tests.support import nanocodec_parity
from tests.support.speech import load, prefilled, snr

TRACE, ENDINGS, PRIORS = parity.recorded()


@pytest.fixture(scope="module")
def engine(magpie_folder):
    return load(magpie_folder, "f32")


def test_every_stage_and_whole_runs(engine):
    results = parity.compare(engine, TRACE, ENDINGS)
    assert not parity.failing(results), results


@pytest.mark.slow
def test_int8_on_our_kernels_keeps_more_than_the_releases_did(magpie_folder):
    """Release 19d79ec kept from 25 to 33 dB of the stages that it ran in int8."""
    engine = load(magpie_folder)
    results = parity.teacher_forced(engine, TRACE)
    assert engine.card.precision == "int8"
    assert min(results.values()) > 33, results
    codes = nanocodec_parity.codes(nanocodec_parity.RECORDED_FRAMES).reshape(-1, 1, STEP_CODES)
    row = prefilled(engine, parity.SEGMENT)
    audio = np.concatenate([engine.model.decode([row.slot], each)[0] for each in codes])
    assert snr(audio, np.load(nanocodec_parity.RECORDING)) > nanocodec_parity.LEAST_KERNELS_DB


@pytest.mark.parametrize("bug", parity.HOST_BUGS)
def test_a_planted_bug_is_caught(engine, bug, monkeypatch):
    stage, plant = parity.HOST_BUGS[bug]
    plant(monkeypatch)
    if stage == "greedy run":
        assert parity.whole_run(engine, parity.SEGMENT, TRACE) < parity.STAGE_DB
    else:
        runs = zip(parity.ENDINGS, ENDINGS, strict=True)
        assert any(parity.whole_run(engine, *each) < parity.STAGE_DB for each in runs)


@pytest.mark.parametrize("tokens", parity.TEXT_LENGTHS)
def test_the_prior_moves_as_nemos_does(tokens):
    assert np.array_equal(parity.priors(parity.wandering_attention(tokens)), PRIORS[str(tokens)])


def test_the_first_frame_with_a_stop_from_either_head_is_the_end():
    sampled, likeliest = np.zeros((2, 6, 16), np.int64)
    sampled[1, 7] = sampled[2, 8] = likeliest[3, 0] = likeliest[4, 15] = 2017
    sampled[5, 12] = likeliest[5, 3] = 2017
    assert stopping.frames_before_stop(sampled, likeliest, 2024) == [2, 0, 1, 0, 1, 0]
