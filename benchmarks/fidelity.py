"""Compare a model's audio on our kernels with its audio in f32, on the text bank's sentences.

    .venv-reference/bin/python -m benchmarks.fidelity MODEL [VOICE ...]

It also prints word error rates if the `listen` extra is installed.
"""

import sys

import numpy as np
import soxr

from mynah_cluster import load
from mynah_cluster.qualify import bank, verify
from tests.support.speech import mel_distance, pause_level, snr

TEXTS = [text for text in bank.TEXTS if len(text) < 100][:16]


def main(name: str, *voices: str) -> None:
    transcribe = verify.whisper()
    models = [load(name, precision=precision) for precision in ("mixed", "f32")]
    for voice in voices or [None]:
        outputs = [[model.synthesize(text, voice=voice) for text in TEXTS] for model in models]
        rate = outputs[0][0].sample_rate
        ours, reference = ([np.asarray(audio.samples) for audio in side] for side in outputs)
        pairs = list(zip(ours, reference, strict=True))
        ratios = [snr(*pair) for pair in pairs]
        noisier = max(pause_level(a, b, rate) - pause_level(b, b, rate) for a, b in pairs)
        print(
            f"{voice or name}: SNR {np.median(ratios):.1f} dB, and {min(ratios):.1f} at worst; "
            f"mel distance {max(mel_distance(*pair, rate) for pair in pairs):.3f} dB at worst; "
            f"pauses {noisier:+.2f} dB at worst"
        )
        for label, clips in (("mixed", ours), ("f32", reference)) if transcribe else ():
            texts = [transcribe(soxr.resample(clip, rate, 16_000), "en") for clip in clips]
            print(f"  word error rate in {label}: {verify.word_error_rate(TEXTS, texts):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
