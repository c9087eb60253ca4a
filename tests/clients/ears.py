"""Hear speech with whisper-base, and compare what it writes with what was meant."""

import re
from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np
import soxr

from mynah_cluster.qualify.verify import _WHISPER, _WHISPER_RATE, word_error_rate
from tests.support.sounds import RATE

_WINDOW_SECONDS = 24  # Whisper takes 30 at most
_MARGIN = RATE // 2  # Piper begins on the first sample, as no recording does
_FRAME = RATE // 100
_SPELLINGS = {"grey": "gray", "okay": "ok"}


class Ears:
    """`mynah verify`'s listener, but for speech of any length, and able to spell numbers out."""

    def __init__(self):
        import transformers

        transformers.logging.set_verbosity_error()
        self._processor = transformers.WhisperProcessor.from_pretrained(_WHISPER)
        self._model = transformers.WhisperForConditionalGeneration.from_pretrained(_WHISPER)
        tokenizer = self._processor.tokenizer
        pieces = enumerate(tokenizer.batch_decode([[n] for n in range(tokenizer.eos_token_id)]))
        figures = [number for number, piece in pieces if re.search(r"[\d$£€¥%°&]", piece)]
        self._no_figures = [*self._model.generation_config.suppress_tokens, *figures]

    def hear(self, samples, *, spelled=False):
        """The transcript of 24 kHz speech. `spelled` forbids digits and signs in it."""
        padded = (np.pad(window, _MARGIN) for window in _windows(samples))
        clips = [soxr.resample(window, RATE, _WHISPER_RATE) for window in padded]
        inputs = self._processor(clips, sampling_rate=_WHISPER_RATE, return_tensors="pt")
        options = {"suppress_tokens": self._no_figures} if spelled else {}
        tokens = self._model.generate(
            inputs.input_features, language="en", max_new_tokens=200, **options
        )
        texts = self._processor.batch_decode(tokens, skip_special_tokens=True)
        return " ".join(text.strip() for text in texts)


def words(text):
    """By Whisper's own English normaliser, which turns number words into digits."""
    from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

    # It would drop whatever stands in brackets.
    text = re.sub(r"[()\[\]<>]", " ", text.replace("’", "'"))
    return EnglishTextNormalizer(_SPELLINGS)(text).split()


def error_rate(said, heard):
    return word_error_rate([" ".join(words(said))], [" ".join(words(heard))])


def insertions(said, heard):
    """How many words were heard beyond those that they replace."""
    matcher = SequenceMatcher(None, words(said), words(heard), autojunk=False)
    return sum(max(0, (d - c) - (b - a)) for _, a, b, c, d in matcher.get_opcodes())


def longest_pause(samples):
    """The first and last sample of the longest stretch within speech that is 35 dB below it."""
    levels = _levels(samples)
    loud = np.flatnonzero(levels > levels.max() * 10 ** (-35 / 20))
    gap = np.diff(loud).argmax()
    return (loud[gap] + 1) * _FRAME, loud[gap + 1] * _FRAME


def _levels(samples):
    return samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME).std(axis=1)


def _windows(samples):
    """Each cut is at the quietest 150 ms of a window's second half, so that it splits no word."""
    size, cuts = _WINDOW_SECONDS * RATE, [0]
    while len(samples) - cuts[-1] > size + 4 * RATE:
        start = cuts[-1] + size // 2
        levels = np.convolve(_levels(samples[start : start + size // 2]), np.ones(15), "valid")
        cuts.append(start + (levels.argmin() + 7) * _FRAME)
    return [samples[start:end] for start, end in pairwise([*cuts, len(samples)])]
