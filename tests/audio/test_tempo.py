import tracemalloc

import numpy as np
import pytest

from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.audio.pcm import from_pcm, to_pcm
from tests.support.sounds import RATE, decibels, pitch, silence, speech_like, tone

SPEEDS = [0.25, 0.5, 0.99, 1.25, 2, 4]


def played(samples, speed, rate=RATE):
    encoder = Encoder("pcm", rate, rate, speed)
    return from_pcm(encoder.encode(to_pcm(samples)) + encoder.flush())


@pytest.mark.parametrize("speed", SPEEDS)
@pytest.mark.parametrize(("rate", "hertz"), [(16_000, 70), (22_050, 140), (24_000, 260)])
def test_only_the_length_changes(speed, rate, hertz):
    speech = speech_like(2, rate, hertz)
    heard = played(speech, speed, rate)
    assert len(heard) == round(len(speech) / speed)
    assert pitch(heard, rate) == pytest.approx(hertz, rel=0.02)
    assert decibels(heard) == pytest.approx(decibels(speech), abs=0.7)


@pytest.mark.parametrize("speed", SPEEDS)
@pytest.mark.parametrize("samples", [0, 1, 359, 4800])
def test_short_input_has_its_exact_length(speed, samples):
    assert len(played(tone()[:samples], speed)) == round(samples / speed)


@pytest.mark.parametrize("speed", SPEEDS)
def test_the_joins_neither_click_nor_dip(speed):
    note = tone(hertz=173)
    heard = played(note, speed)[: -round(0.03 * RATE / speed)]
    assert np.abs(np.diff(heard)).max() < 1.05 * np.abs(np.diff(note)).max()
    periods = heard[: len(heard) // 140 * 140].reshape(-1, 140)
    assert periods.max(axis=1).min() > 0.49


@pytest.mark.parametrize("speed", SPEEDS)
def test_the_first_and_last_sounds_keep_their_share(speed):
    heard = played(np.concatenate([tone(0.2), silence(1), tone(0.2, hertz=880)]), speed)
    edge = round(0.2 * RATE / speed)
    for part, hertz in [(heard[:edge], 440), (heard[-edge:], 880)]:
        assert pitch(part) == pytest.approx(hertz, rel=0.02)
        assert decibels(part) == pytest.approx(decibels(tone()), abs=1.5)


@pytest.mark.parametrize("speed", SPEEDS)
def test_it_streams_and_forgets_what_it_has_played(speed):
    encoder, frame, made = Encoder("pcm", RATE, RATE, speed), to_pcm(tone(0.08)), 0
    tracemalloc.start()
    try:
        for frames in range(1, 41):
            made += len(encoder.encode(frame))
            assert made * speed > (frames - 1) * len(frame)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 20 * len(frame)


def test_speed_one_touches_nothing():
    pcm = np.arange(-32768, 32768, dtype="<i2").tobytes()
    assert Encoder("pcm", RATE, RATE, 1.0).encode(pcm) == pcm
