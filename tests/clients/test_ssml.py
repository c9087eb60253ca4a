"""whisper-base listens to SSML on real voices.

Kokoro's voices may need KOKORO_MODEL=FOLDER, where the hub refuses them.
"""

import os
from types import SimpleNamespace

import numpy as np
import pytest

from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.errors import HubError
from tests.clients.ears import error_rate, longest_pause
from tests.clients.scene import SECOND_VOICE, SEEDS, SENTENCE, directly
from tests.support.cluster import serve
from tests.support.sounds import RATE

KOKORO = os.environ.get("KOKORO_MODEL", "kokoro/v1.0")


@pytest.fixture(scope="module", params=["piper", "kokoro"])
def host(request):
    """A server whose default voice is a woman's, and the name of a man's."""
    if request.param == "piper":
        yield SimpleNamespace(cluster=request.getfixturevalue("keyed"), man=SECOND_VOICE)
        return
    try:
        registry.prepare(KOKORO, ModelOptions())
    except HubError as error:
        pytest.skip(f"set KOKORO_MODEL: {error}")
    with serve("--model", KOKORO, "--workers", 1) as cluster:
        yield SimpleNamespace(cluster=cluster, man="am_onyx")


def pitch(samples):
    """The median frequency of the loud frames, by autocorrelation."""
    frames = samples[: len(samples) // 1200 * 1200].reshape(-1, 1200)
    loud = frames[frames.std(axis=1) > np.median(frames.std(axis=1))]
    lags = np.fft.irfft(np.abs(np.fft.rfft(loud, 2400)) ** 2)[:, RATE // 350 : RATE // 60]
    return RATE / np.median(lags.argmax(axis=1) + RATE // 350)


def check_heard(ears, samples, meant):
    heard = ears.hear(samples)
    print(f"heard: {heard}")
    assert error_rate(meant, heard) == 0, heard


def test_words_in_ipa_and_arpabet_are_heard_in_place_of_the_written_ones(host, ears):
    text = (
        'She bought a <phoneme alphabet="ipa" ph="bəˈnænə">car</phoneme>, some '
        '<phoneme alphabet="cmu-arpabet" ph="CH AO1 K L AH0 T">glue</phoneme> and an xq for the '
        '<phoneme ph="ˈtiː.tʃər">dog</phoneme>\'s birthday.'
    )
    samples = directly(host.cluster, text, pronunciations={"xq": "/ʌmˈbrelə/"})
    meant = "She bought a banana, some chocolate and an umbrella for the teacher's birthday."
    check_heard(ears, samples, meant)


def test_say_as_is_heard(host, ears):
    text = (
        '<think>Look it up.</think>Your train is the <say-as interpret-as="ordinal">3</say-as> one '
        'on <say-as interpret-as="date" format="dm">5/4</say-as>, at <spell>bbc</spell> House.'
    )
    meant = "Your train is the third one on April 5th, at BBC House."
    check_heard(ears, directly(host.cluster, text), meant)


def test_prosody_changes_the_length_and_the_level_and_no_word(host, ears):
    plain = directly(host.cluster)
    for rate, decibels in (0.7, -9), (1.4, 0):
        text = f'<prosody rate="{rate:.0%}" volume="{decibels:+}dB">{SENTENCE}</prosody>'
        samples = directly(host.cluster, text)
        measured = len(plain) / len(samples), 20 * np.log10(samples.std() / plain.std())
        print(f"rate {rate} and {decibels} dB gave {measured[0]:.2f} and {measured[1]:.1f} dB")
        assert measured[0] == pytest.approx(rate, rel=0.15)
        assert measured[1] == pytest.approx(decibels, abs=1.5)
        check_heard(ears, samples, SENTENCE)


def test_a_dialogue_has_both_voices(host, ears):
    question, answer = "When does the next train leave?", "It leaves in about ten minutes."
    text = f'{question}<break time="1s"/><voice name="{host.man}">{answer}</voice>'
    takes = (directly(host.cluster, text, seed=seed) for seed in SEEDS)
    samples = next((x for x in takes if not error_rate(f"{question} {answer}", ears.hear(x))), None)
    assert samples is not None
    end, start = longest_pause(samples)
    hers, his = pitch(samples[:end]), pitch(samples[start:])
    print(f"her pitch is {hers:.0f} Hz, and his {his:.0f} Hz")
    assert hers > 1.4 * his
