"""Small helpers for tests that make and compare audio."""

import hashlib
import math

import numpy as np

from mynah_cluster.audio.pcm import from_pcm
from mynah_cluster.engines import registry
from mynah_cluster.engines.seam import Clone, ModelOptions
from mynah_cluster.wire.messages import Learn, Speak
from mynah_cluster.worker.offline import learn_offline, speak_offline


def load(model, precision=None, *, slots=4, threads=1, flow_steps=1, device="cpu", perf=()):
    options = ModelOptions(precision, flow_steps, device, frozenset(perf))
    prepared = registry.prepare(str(model), options)
    return registry.load(prepared, slots=slots, threads=threads)


def speak(text, stream="s", model="m", voice=0, seed=1, credit=math.inf, **more):
    return Speak(stream, model, text, voice, seed, credit, **more)


def say(engine, request, clone=None):
    return b"".join(chunk.pcm for chunk in speak_offline(engine, request, clone))


def learn(engine, sample, kind="clip"):
    """Clone a voice from a clip's samples, or from an exported file's bytes."""
    data = sample if kind == "export" else np.asarray(sample, "<f4").tobytes()
    state = learn_offline(engine, Learn("learn", "m", kind, data)).state
    return Clone(hashlib.sha256(state).hexdigest(), state)


def samples(output):
    return from_pcm(output.audio) if isinstance(output.audio, bytes) else output.audio


def prefilled(engine, segment):
    row = engine.open(segment)
    while not engine.prefill(row):
        pass
    return row


def run_segment(engine, segment):
    """Return the engine's own floats for one segment, before they become PCM."""
    row = prefilled(engine, segment)
    outputs = engine.step([row])
    while not outputs[-1].finished:
        outputs += engine.step([row])
    engine.close(row)
    return np.concatenate([samples(output) for output in outputs])


def snr(actual, expected):
    """Return the signal-to-noise ratio in dB, or -inf if the shapes differ."""
    if np.shape(actual) != np.shape(expected):
        return -math.inf
    expected = np.asarray(expected, np.float64)
    error = np.sum((actual - expected) ** 2)
    return 10 * math.log10(np.sum(expected**2) / error) if error else math.inf


def mel_distance(actual, expected, sample_rate):
    """Return the mean difference in dB over 80 mel bands, down to 80 dB under the loudest."""
    mels = np.linspace(0, np.log1p(sample_rate / 1400), 82)
    bins = np.log1p(np.fft.rfftfreq(1024, 1 / sample_rate) / 700)
    bands = np.maximum(0, 1 - np.abs(bins[:, None] - mels[1:-1]) / mels[1])

    def powers(signal):
        frames = np.lib.stride_tricks.sliding_window_view(signal, 1024)[::256]
        return np.abs(np.fft.rfft(frames * np.hanning(1024))) ** 2 @ bands

    both = np.stack([powers(actual), powers(expected)])
    levels = 10 * np.log10(np.maximum(both, both[1].max() * 1e-8))
    return np.abs(levels[0] - levels[1]).mean()


def pause_level(signal, reference, sample_rate):
    """Return the level in dB over the quietest tenth of the reference's nonzero 20 ms frames."""
    size = sample_rate // 50
    own, theirs = (
        np.square(each[: len(each) // size * size], dtype=float).reshape(-1, size).mean(axis=1)
        for each in (signal, reference)
    )
    is_quiet = (theirs > 0) & (theirs <= np.percentile(theirs[theirs > 0], 10))
    return 10 * math.log10(own[is_quiet].mean())
