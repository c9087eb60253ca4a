import io
import random
import wave

import numpy as np
import pytest

from mynah_cluster.audio.encoding import Encoder
from mynah_cluster.audio.pcm import from_pcm, to_pcm
from tests.support.speech import snr


def tone(rate):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)).astype(np.float32)


def test_loud_samples_clip_and_do_not_wrap():
    pcm = to_pcm(np.array([2, -2, 0.25], np.float32))
    assert np.frombuffer(pcm, "<i2").tolist() == [32767, -32767, 8192]


def test_the_wav_header():
    encoder, body = Encoder("wav", 8000, 8000), to_pcm(tone(8000))
    with wave.open(io.BytesIO(encoder.header(len(body)) + body)) as file:
        assert file.getparams()[:4] == (1, 2, 8000, 8000)
    streamed = encoder.header()
    assert (len(streamed), streamed[4:8], streamed[40:]) == (44, b"\xff" * 4, b"\xff" * 4)


@pytest.mark.parametrize("rate", [8000, 16_001, 24_000, 44_100])
def test_resampling_keeps_the_tone_however_the_input_is_cut(rate):
    pcm, rng = to_pcm(tone(22_050)), random.Random(rate)

    def encode(cuts):
        encoder, edges = Encoder("pcm", 22_050, rate), [0, *sorted(cuts), len(pcm)]
        pieces = map(slice, edges, edges[1:])
        return b"".join(encoder.encode(pcm[piece]) for piece in pieces) + encoder.flush()

    whole = encode([])
    assert snr(from_pcm(whole)[200:-200], tone(rate)[200:-200]) > 70
    for count in (1, 5, 200):
        assert encode(rng.sample(range(0, len(pcm), 2), count)) == whole
