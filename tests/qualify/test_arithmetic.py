"""The soak's definitions, on timelines with known answers."""

import random

import pytest
from msgspec.structs import replace

from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.profiles.schema import Gates
from mynah_cluster.qualify import page, report, target
from mynah_cluster.qualify.tally import Tally, figures, percentile
from mynah_cluster.qualify.timeline import response_timing
from mynah_cluster.qualify.verdict import Verdict, cannot_be_good, check, decide

STEADY = response_timing(0, [(0.125, 0.5), (0.375, 0.5), (0.625, 0.5)], ended=0.625)


def soak_of(seconds, **changes):
    return Tally([replace(STEADY, sent=second, **changes) for second in range(seconds)])


def test_a_steady_stream():
    assert (STEADY.first_audio, STEADY.rtf, STEADY.prebuffer) == (0.125, 0.5, 0)
    assert (STEADY.longest_gap, STEADY.audio, STEADY.stalls_at_250) == (0.25, 1.5, False)


def test_a_gap_that_a_longer_buffer_hides():
    timing = response_timing(1, [(2, 0.25), (2.375, 0.25), (2.5, 1)], ended=2.5)
    assert (timing.first_audio, timing.first_half_second, timing.prebuffer) == (1, 1.375, 0.125)
    assert (timing.stalls_at_250, timing.stalls_at_500) == (True, False)


def test_a_burst_with_a_fine_mean_still_stalls():
    timing = response_timing(0, [(0, 0.5), (1, 10)], ended=1)
    assert (timing.rtf, timing.prebuffer, timing.stalls_at_500) == (0.1, 0.5, True)


def test_a_reply_in_one_chunk_or_shorter_than_the_buffer():
    assert response_timing(0, [(1, 3)], ended=1).rtf is None
    assert not response_timing(0, [(1, 0.1), (5, 0.1)], ended=5).stalls_at_250


def test_percentiles_are_exact_when_processes_are_merged():
    merged = soak_of(90, first_audio=0.1)
    merged.add(soak_of(10, first_audio=1.234))
    assert figures(merged, 90).first_audio_p95_ms == 1234
    assert percentile(range(1, 101), 95) == 95


def test_warm_up_and_drain_count_in_nothing_but_failures():
    outside = [replace(STEADY, sent=sent, stalls_at_500=True) for sent in (-0.5, 2)]
    result = figures(Tally([STEADY, *outside], {"HTTP 503": 1}, {-1: 9, 0: 3, 1: 5, 2: 9}), 2)
    assert (result.requests, result.stalls_at_500, result.throughput) == (1, 0, 4)
    assert result.failures == 1


def test_only_a_stall_or_a_failure_among_enough_requests_rules_out_good():
    assert cannot_be_good(figures(soak_of(20, stalls_at_250=True), 20))
    assert cannot_be_good(figures(Tally(soak_of(20).heard, {"HTTP 503": 1}), 20))
    assert not cannot_be_good(figures(soak_of(19, stalls_at_250=True), 19))
    assert not cannot_be_good(figures(soak_of(20, rtf=2.0), 20))  # later requests may mend a p95


def test_drift_is_the_last_window_against_the_best_and_needs_three():
    tally = soak_of(600)
    tally.heard[420:] = [replace(each, rtf=0.625, prebuffer=0.25) for each in tally.heard[420:]]
    assert (figures(tally, 600).rtf_drift, figures(tally, 600).delay_drift_ms) == (0.125, 250)
    assert figures(tally, 539).rtf_drift is None


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, Verdict.GOOD),
        ({"rtf_p95": 0.9, "first_audio_p95_ms": 500}, Verdict.GOOD),
        ({"rtf_p95": 0.91}, Verdict.MARGINAL),
        ({"first_audio_p95_ms": 501}, Verdict.MARGINAL),
        ({"prebuffer_p95_ms": 501}, Verdict.MARGINAL),
        ({"stalls_at_250": 1}, Verdict.MARGINAL),
        ({"rtf_p95": 1}, Verdict.NOT_STREAMABLE),
        ({"stalls_at_500": 1}, Verdict.NOT_STREAMABLE),
        ({"rtf_drift": 0.06}, Verdict.NOT_STREAMABLE),
        ({"delay_drift_ms": 151}, Verdict.NOT_STREAMABLE),
        ({"failures": 1, "requests": 0}, Verdict.NOT_STREAMABLE),
        ({"requests": 19}, Verdict.INCONCLUSIVE),
        ({"generator_late_share": 0.1, "stalls_at_500": 1}, Verdict.INCONCLUSIVE),
    ],
)
def test_the_verdict(changes, verdict):
    assert decide(check(replace(figures(soak_of(30), 30), **changes), Gates())) is verdict


def test_a_wav_header_is_no_audio_wherever_the_chunks_are_cut():
    body, rng = Encoder("wav", 8000, 8000).header() + bytes(16_000), random.Random(0)
    for _ in range(200):
        edges = [0, *sorted(rng.sample(range(1, 60), 3)), len(body)]
        chunks = [body[piece] for piece in map(slice, edges, edges[1:])]
        assert sum(target.audio_seconds(chunks, 24_000)) == pytest.approx(1)


@pytest.mark.parametrize("chunks", [[], [b"RIFF"], [b"odd"]])
def test_a_body_without_whole_samples_is_a_failure(chunks):
    with pytest.raises(target.BadAudioError):
        list(target.audio_seconds(chunks, 24_000))


def test_the_page_has_plots_loads_nothing_and_keeps_a_servers_names_as_text():
    subject = report.Subject(url="u", model="<script>alert(1)</script>", voices=("a",))
    html = page.render(report.build(soak_of(30), 30, 1, subject, Gates()))
    assert html.count("<polyline") == 10
    assert not any(part in html for part in ("<script", "src=", "href="))


def test_a_run_that_was_cut_short_is_not_good():
    measured = figures(soak_of(30), 30)
    assert decide(check(measured, Gates(), planned_seconds=30)) is Verdict.GOOD
    assert decide(check(measured, Gates(), planned_seconds=31)) is Verdict.INCONCLUSIVE
