"""Kokoro's real voices through HTTP, with whisper listening and wav2vec 2.0 timing the words.

Where the hub refuses the voices, set KOKORO_MODEL to a folder that has them.
"""

import os

import numpy as np
import pytest
import soxr
import torch
import transformers

from mynah_cluster.audio.pcm import from_pcm
from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import ModelOptions, Segment
from mynah_cluster.errors import HubError
from mynah_cluster.qualify.bank import TEXTS
from mynah_cluster.qualify.verify import SENTENCES, whisper, word_error_rate
from tests.support import speech
from tests.support.cluster import mynah, serve
from tests.support.dictating import audio_of, websocket, words_of

MODEL = os.environ.get("KOKORO_MODEL", "kokoro/v1.0")
TIMED = "Thank you for calling. Please hold the line while I look up the details of your order."


@pytest.fixture(scope="module")
def cluster():
    try:
        registry.prepare(MODEL, ModelOptions())
    except HubError as error:
        pytest.skip(f"set KOKORO_MODEL: {error}")
    with serve("--model", MODEL) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def listen():
    return whisper()


@pytest.mark.parametrize(
    ("voice", "language", "most"),
    [
        ("af_heart", "en", 0.06),
        ("bm_george", "en", 0.06),
        ("af_bella(2)+af_sky(1)", "en", 0.06),
        # whisper-base itself errs more in these.
        ("ef_dora", "es", 0.2),
        ("ff_siwis", "fr", 0.2),
        ("if_sara", "it", 0.2),
        ("pf_dora", "pt", 0.2),
    ],
)
def test_whisper_hears_the_words(cluster, listen, voice, language, most):
    texts = TEXTS[:8] if language == "en" else SENTENCES[language]
    clips = (from_pcm(cluster.pcm(text, voice=voice, sample_rate=16_000)) for text in texts)
    rate = word_error_rate(texts, [listen(clip, language) for clip in clips])
    print(f"\n{voice}: {rate:.1%} of {len(' '.join(texts).split())} words")
    assert rate < most


@pytest.mark.timeout(3000)  # the CPU provider is slow in half precision
def test_whisper_hears_the_gpus_form_as_well_as_f32(cluster, listen):
    rates, first = {}, {}
    for precision in ("f32", "f16"):
        engine = speech.load(MODEL, precision)
        names = [voice.name for voice in engine.card.voices]
        texts, clips = [], []
        for voice in ("af_heart", "bm_george"):
            for text in SENTENCES["en"]:
                segment = Segment(text, names.index(voice), seed=0, language="en-US")
                texts.append(text)
                clips.append(speech.run_segment(engine, segment))
        heard = [listen(soxr.resample(clip, 24_000, 16_000), "en") for clip in clips]
        rates[precision], first[precision] = word_error_rate(texts, heard), clips[0]
    distance = speech.mel_distance(first["f16"], first["f32"], 24_000)
    print(f"\n{rates} of {len(' '.join(texts).split())} words; {distance:.1f} dB apart")
    assert rates["f16"] <= rates["f32"] < 0.06


def test_the_kernels_keep_to_f32_on_real_voices(cluster):
    engines = [speech.load(MODEL, precision) for precision in ("mixed", "f32")]
    for voice in range(0, len(engines[0].card.voices), 9):
        segment = Segment("Six things, at last.", voice, seed=0, language="en-US")
        ours, reference = (speech.run_segment(engine, segment) for engine in engines)
        assert speech.snr(ours, reference) > 40
        levels = [speech.pause_level(each, reference, 24_000) for each in (ours, reference)]
        assert levels[0] < levels[1] + 1


@pytest.mark.parametrize(("voice", "speed"), [("af_heart", 1), ("bm_george", 1), ("af_heart", 1.4)])
def test_each_word_is_heard_within_its_times(cluster, voice, speed):
    with websocket(cluster) as ws:
        replies = ws.say([TIMED], add_timestamps=True, voice=voice, speed=speed)
    name = "facebook/wav2vec2-base-960h"
    processor = transformers.Wav2Vec2Processor.from_pretrained(name)
    samples = soxr.resample(from_pcm(audio_of(replies)), 24_000, 16_000)
    inputs = processor(samples, sampling_rate=16_000, return_tensors="pt")
    with torch.no_grad():
        letters = transformers.Wav2Vec2ForCTC.from_pretrained(name)(**inputs).logits[0].argmax(-1)
    heard = processor.tokenizer.decode(letters, output_word_offsets=True).word_offsets
    theirs = 0.02 * np.array([(word["start_offset"], word["end_offset"]) for word in heard])
    ours = np.array([times for _, *times in words_of(replies)])
    assert ours.shape == theirs.shape == (len(TIMED.split()), 2)
    late = ours - theirs
    print(f"\nstarts and ends, ms after its letters': {np.median(late, axis=0) * 1000}")
    print(f"from {late.min(axis=0) * 1000} to {late.max(axis=0) * 1000}")
    middles = theirs.mean(axis=1)
    assert ((ours[:, 0] <= middles) & (middles <= ours[:, 1] + 0.03)).all()
    assert np.abs(late[:, 0]).max() < 0.15


def test_verify_passes(cluster):
    result = mynah("verify", MODEL)
    assert result.returncode == 0, result.stderr
