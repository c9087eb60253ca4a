"""Our generator against NeMo's `infer_batch`, with its cache on. `-s` prints the figures."""

import numpy as np
import pytest

from mynah_cluster.engines.magpie import stopping
from mynah_cluster.runtime.sampling import Draws, Sampling
from tests.reference.magpie import oracle, tracing
from tests.reference.magpie.oracle import torch
from tests.support import magpie_parity as parity
from tests.support.magpie_weights import AUDIO_END, AUDIO_IDS
from tests.support.speech import load, snr


@pytest.fixture(scope="module")
def small_model(small_folder):
    return oracle.load(small_folder)


@pytest.fixture(scope="module")
def traces(small_model):
    return [tracing.trace(small_model, each) for each in (parity.SEGMENT, *parity.ENDINGS)]


def shown(label, results):
    print(f"\n{label}, dB:", ", ".join(f"{stage} {each:.0f}" for stage, each in results.items()))
    return results


def test_every_stage_and_whole_runs(small_folder, traces):
    results = shown("small", parity.compare(load(small_folder, "f32"), traces[0], traces[1:]))
    assert not parity.failing(results)


def test_at_full_size(full_folder):
    model = oracle.load(full_folder)
    trace, sampled = (tracing.trace(model, each) for each in (parity.SEGMENT, parity.ENDINGS[1]))
    del model
    exact, fused = load(full_folder, "f32"), load(full_folder, "f32", perf=["fused_depth"])
    results = parity.teacher_forced(exact, trace) | {
        "greedy run": parity.whole_run(exact, parity.SEGMENT, trace),
        "sampled run": parity.whole_run(exact, parity.ENDINGS[1], sampled),
        "fused sampled run": parity.whole_run(fused, parity.ENDINGS[1], sampled),
    }
    assert not parity.failing(shown("full size, f32", results))
    del exact, fused
    for precision, least in (("mixed", 45), ("int8", 30)):
        results = parity.teacher_forced(load(full_folder, precision), trace)
        assert min(shown(f"full size, {precision}", results).values()) > least
        assert results["parallel head"] > 60


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_at_full_size_the_fused_graph_has_the_same_bits(full_folder, precision):
    stepwise = load(full_folder, precision)
    fused = load(full_folder, precision, threads=2, perf=["fused_depth"])
    parity.assert_the_same_bits(stepwise, fused)


@pytest.mark.parametrize("bug", parity.GRAPH_BUGS | parity.HOST_BUGS)
def test_a_planted_bug_is_caught(bug, small_folder, traces, monkeypatch, tmp_path):
    stage, plant = (parity.GRAPH_BUGS | parity.HOST_BUGS)[bug]
    plant(monkeypatch)
    monkeypatch.setenv("MYNAH_CACHE", str(tmp_path))
    results = parity.compare(load(small_folder, "f32"), traces[0], traces[1:])
    assert stage in parity.failing(results)


def test_the_recording_is_what_nemo_computes_today(small_model):
    recorded, live = np.load(parity.RECORDING), tracing.recording(small_model)
    assert recorded.keys() == live.keys()
    assert all(snr(live[name], recorded[name]) > 100 for name in live)


def test_the_endings_cover_both_heads_and_both_frames(traces):
    def first_stop(codes):
        return min(np.flatnonzero(codes[-1] == AUDIO_END) // 8, default=2)

    stops = [(first_stop(each["codes"]), first_stop(each["likeliest"])) for each in traces[1:]]
    assert {np.sign(sampled - likeliest) for sampled, likeliest in stops} >= {-1, 1}
    assert {min(pair) for pair in stops} == {0, 1}


def test_the_stop_rule_on_seeded_codes(small_model):
    from nemo.collections.tts.modules.magpietts_modules import EOSDetectionMethod

    method = EOSDetectionMethod(small_model.inference_parameters.eos_detection_method)
    codes = np.random.default_rng(0).integers(AUDIO_END - 25, AUDIO_END + 1, (2, 500, 16))
    stacks = torch.from_numpy(codes).reshape(2, -1, 2, 8).transpose(2, 3)
    expected = [min(2, small_model.detect_eos(*pair, method)) for pair in zip(*stacks, strict=True)]
    assert stopping.frames_before_stop(*codes, AUDIO_IDS) == expected
    assert set(expected) == {0, 1, 2}


@pytest.mark.parametrize(
    ("limit", "beyond_its_stop", "is_felt"),
    [
        ("max_decoder_steps", -2, True),
        ("min_generated_frames", 0, False),
        ("min_generated_frames", 1, True),
    ],
)
def test_the_fewest_and_the_most_frames(
    small_folder, small_model, traces, limit, beyond_its_stop, is_felt
):
    segment, free = parity.ENDINGS[2], traces[3]
    limits = {limit: 2 * (len(free["codes"]) - 1) + beyond_its_stop}
    trace = tracing.trace(small_model, segment, **limits)
    assert (trace["samples"] != free["samples"]) == is_felt
    engine = parity.load_with(small_folder, **limits)
    assert parity.whole_run(engine, segment, trace) > parity.STAGE_DB


def test_the_prior_over_long_runs_of_attention(small_model):
    most_visits = set()
    for tokens in range(1, 257, 3):
        attention = parity.wandering_attention(tokens)
        expected, visits = tracing.priors(small_model, attention)
        assert np.array_equal(parity.priors(attention), expected), tokens
        most_visits |= set(visits.values())
    assert 8 in most_visits  # where it was forced to move on
    assert max(most_visits) > 10  # where it was suppressed


@pytest.mark.parametrize(("temperature", "top_k"), [(0.6, 80), (1.5, 12), (1.0, 500)])
def test_the_distribution_of_nemos_own_dice(small_folder, small_model, traces, temperature, top_k):
    """Two samples of a step's first code, by a chi-squared test at five deviations."""
    count, hidden = 1500, traces[0]["hidden"][3]
    torch.manual_seed(0)
    with torch.no_grad():
        theirs = small_model._lt_helper.sample_autoregressive(
            torch.from_numpy(hidden.repeat(count, axis=0)),
            *(temperature, top_k),
            use_cfg=True,
            cfg_scale=small_model.inference_parameters.cfg_scale,
        )[:, 0, 0].numpy()
    logits = load(small_folder, "f32").depth.logits(hidden, 0).repeat(count, axis=0)

    def distance(temperature, top_k):
        rows = [Sampling(temperature, top_k, np.random.default_rng(0))] * count
        ours = Draws.of(rows, stopping.banned([True] * count, AUDIO_IDS), 1).sample(logits, 0)
        a, b = (np.bincount(each, minlength=AUDIO_IDS) for each in (ours, theirs))
        drawn = a + b > 0
        freedom = drawn.sum() - 1
        return (((a - b)[drawn] ** 2 / (a + b)[drawn]).sum() - freedom) / np.sqrt(2 * freedom)

    assert distance(temperature, top_k) < 5 < distance(2 * temperature, 2 * top_k)
