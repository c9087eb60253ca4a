"""The meter, the limiter and the gain. Levels are checked with FFmpeg's meter."""

import math
import random
from itertools import pairwise

import numpy as np
import pytest

from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.audio.gain import UNITY, Gain, VoiceLevel
from mynah_cluster.audio.limiter import CEILING_DECIBELS, Limiter
from mynah_cluster.audio.meter import loudness
from mynah_cluster.audio.pcm import from_pcm, to_pcm
from tests.support.ebur128 import lufs, true_peak
from tests.support.sounds import RATE, decode, silence, speech_like, tone


def noise(seconds, rate=RATE, level=0.1):
    return np.random.default_rng(1).normal(0, level, round(seconds * rate)).astype(np.float32)


def peaky(seconds=4):
    """Make syllables with clicks and a hiss. As in speech, peaks are 20 dB over the level."""
    samples = speech_like(seconds, peak=0.15) + noise(seconds, level=0.02)
    for start in range(RATE // 8, len(samples), RATE // 4):
        samples[start : start + 120] += tone(0.005, hertz=400) * np.hanning(120)
    return samples


def encoded(samples, gain, rate=RATE, speed=1):
    return from_pcm(Encoder("pcm", RATE, rate, speed, gain=gain).encode(to_pcm(samples), True))


@pytest.mark.parametrize("rate", [8000, 22_050, 48_000])
def test_the_standards_full_scale_tone_reads_minus_3_01(rate):
    assert loudness(tone(3, rate, hertz=997, peak=1), rate) == pytest.approx(-3.01, abs=0.01)


@pytest.mark.parametrize("rate", [8000, 16_000, 22_050, 24_000, 44_100])
def test_the_meter_agrees_with_ffmpegs(rate):
    speech = speech_like(2, rate)
    gated = np.concatenate([speech, silence(2, rate), speech / 30, speech / 2])
    for samples in (speech, gated, tone(2, rate, hertz=40), tone(2, rate, hertz=3000)):
        assert loudness(samples, rate) == pytest.approx(lufs(samples, rate), abs=0.05)


@pytest.mark.parametrize("samples", [silence(0), silence(2), tone(0.3), tone(2, peak=1e-4)])
def test_what_is_too_short_or_too_quiet_has_no_loudness(samples):
    assert loudness(samples, RATE) == -math.inf
    assert VoiceLevel.measure(to_pcm(samples), RATE) is None


@pytest.mark.parametrize("length", [0, 1, 15, 119, 120, 121, 256, 5000])
def test_under_the_ceiling_the_limiter_only_multiplies(length):
    samples = np.random.default_rng(length).integers(-2000, 2000, length).astype("<i2")
    assert Limiter(RATE, 3).feed(samples.tobytes(), last=True) == (samples * 3).tobytes()


@pytest.mark.parametrize("seed", range(20))
def test_the_limiter_holds_any_input_however_it_is_cut(seed):
    rng, rate = random.Random(seed), (8000, 22_050, 48_000)[seed % 3]
    levels = [rng.choice([0, 0.001, 0.1, 5]) for _ in range(20)]
    samples = np.concatenate([noise(rng.random() / 50, rate, level) for level in levels])
    pcm, gain = to_pcm(samples), rng.choice([0.9, 1.1, 4, 1000])
    whole = Limiter(rate, gain).feed(pcm, last=True)
    assert len(whole) == len(pcm)
    assert np.abs(from_pcm(whole)).max() <= 10 ** (CEILING_DECIBELS / 20) + 1e-4

    cuts = sorted(2 * rng.randrange(len(samples)) for _ in range(rng.choice([1, 30, 500])))
    limiter = Limiter(rate, gain)
    pieces = [limiter.feed(pcm[a:b], False) for a, b in pairwise([0, *cuts, len(pcm)])]
    assert b"".join(pieces) + limiter.feed(b"", last=True) == whole


@pytest.mark.parametrize("rate", [8000, 24_000])
def test_skipping_quiet_blocks_changes_no_sample(rate, monkeypatch):
    levels = np.random.default_rng(2).uniform(0, 0.3, 300) ** 2
    pcm = to_pcm(noise(1, rate, 1)[: 300 * 25] * np.repeat(levels, 25))
    skipping, thorough = Limiter(rate, 5), Limiter(rate, 5)
    monkeypatch.setattr(thorough, "_overshoot", 1e9)
    output = skipping.feed(pcm, last=True)
    assert output == thorough.feed(pcm, last=True)
    assert np.abs(from_pcm(output)).max() < 5 * np.abs(from_pcm(pcm)).max()


def test_it_sees_a_peak_that_lies_between_samples():
    quarter = np.sin(np.pi / 2 * np.arange(8000) + np.pi / 4) * np.hanning(8000) / 2
    output = from_pcm(Limiter(8000, 4).feed(to_pcm(quarter), last=True))
    assert true_peak(output) == pytest.approx(CEILING_DECIBELS, abs=0.05)


def test_it_turns_a_loud_tone_down_without_distorting_it():
    output = encoded(tone(2, hertz=200), Gain(8))[RATE // 2 : -RATE // 2]
    power = np.abs(np.fft.rfft(output)) ** 2
    assert power.sum() - power[200] < 1e-6 * power[200]


def test_hiss_has_a_lower_ceiling():
    fading = np.hanning(RATE).astype(np.float32)
    peaks = [true_peak(encoded(tone(1, hertz=hertz) * fading, Gain(4))) for hertz in (2000, 7000)]
    assert peaks == pytest.approx([-3, -6.5], abs=0.1)


def test_the_gain_recovers_after_a_click():
    samples = tone(1, peak=0.05)
    samples[RATE // 2] = 1
    changed = np.flatnonzero(np.abs(encoded(samples, Gain(4)) - 4 * samples) > 1e-3) / RATE
    assert 0.489 < changed[0] < 0.5 < changed[-1] < 0.6


@pytest.mark.parametrize("rate", [8000, 24_000, 48_000])
def test_it_holds_back_at_most_12_ms(rate):
    limiter, pcm = Limiter(rate, 4), to_pcm(tone(0.05, rate))
    held = np.cumsum([2 - len(limiter.feed(pcm[at : at + 2], False)) for at in range(0, 1600, 2)])
    assert held[: len(pcm) // 2].max() / 2 <= 0.012 * rate


@pytest.mark.parametrize("speed", [0.5, 1, 1.7])
@pytest.mark.parametrize("rate", [8000, 24_000, 44_100])
def test_the_ceiling_holds_after_resampling_and_tempo(rate, speed):
    output = encoded(peaky(1), Gain(6), rate, speed)
    assert np.abs(output).max() <= 10 ** (CEILING_DECIBELS / 20) + 1e-4
    # Four points to a sample can miss a peak near half the sample rate by 0.69 dB.
    assert true_peak(output) == pytest.approx(CEILING_DECIBELS, abs=0.69)
    assert len(output) == len(encoded(peaky(1), UNITY, rate, speed))


def test_a_source_at_full_scale_does_not_clip_in_the_resampler():
    square = np.sign(tone(0.2, hertz=100))  # whose resampled edges overshoot
    expected = encoded(square / 4, UNITY, 44_100)
    assert np.abs(encoded(square, Gain(0.25), 44_100) - expected).max() < 1e-3


@pytest.mark.parametrize("name", ["mp3", "opus", "aac"])
def test_a_lossy_codec_does_not_clip(name):
    pcm = to_pcm(peaky())
    encoder = Encoder(name, RATE, RATE, gain=VoiceLevel.measure(pcm, RATE).gain_for(-14, RATE))
    assert 0.6 < np.abs(decode(encoder.header() + encoder.encode(pcm, last=True))).max() < 0.99


@pytest.mark.parametrize("rate", [8000, 12_000, 24_000, 48_000])
@pytest.mark.parametrize("target", [-40, -23, -16, -14])
def test_the_gain_makes_up_for_the_limiter_and_the_sample_rate(target, rate):
    gain = VoiceLevel.measure(to_pcm(peaky()), RATE).gain_for(target, rate)
    assert lufs(encoded(peaky(), gain, rate), rate) == pytest.approx(target, abs=0.4)


def test_that_sound_does_need_making_up_for():
    own = lufs(peaky(), RATE)
    assert lufs(encoded(peaky(), Gain(10 ** ((-14 - own) / 20))), RATE) < -15
    assert lufs(encoded(peaky(), UNITY, 8000), 8000) < own - 0.5


@pytest.mark.parametrize("gain", [UNITY, Gain(6)])
@pytest.mark.parametrize("volume", [0, 0.3, 0.99, 1])
def test_a_volume_up_to_one_scales_every_sample(gain, volume):
    loud = speech_like(1, peak=1)
    difference = encoded(loud, gain.times(volume)) - volume * encoded(loud, gain)
    assert np.abs(difference).max() <= 0.51 / 32767


def test_a_volume_over_one_goes_through_the_limiter():
    assert [UNITY.times(1), UNITY.times(2), Gain(3).times(2)] == [UNITY, Gain(2), Gain(6)]
