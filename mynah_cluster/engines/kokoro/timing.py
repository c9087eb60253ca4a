"""Locate a segment's speech and words in time, from the encoder's durations and energy."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.engines.seam import Floats

# The model's energy is a logarithm, near 8 in a vowel. Below this, audio is under about -60 dB.
_SILENT = -2.0
# These are in frames of 25 ms. A phoneme sounds this much earlier than its id's own frames.
_ANTICIPATION = 3
_LEAD = 1
_TAIL_AFTER_PUNCTUATION, _TAIL_MID_PHRASE = 6, 2


def sounding(energy: Floats) -> NDArray[np.int64]:
    """Return the frames that are not silent, or all frames if none is above the threshold."""
    levels = energy.reshape(-1, 2).max(axis=1)
    return np.flatnonzero((levels > _SILENT) | (not levels.max() > _SILENT))


def kept_frames(energy: Floats, ends_at_a_mark: bool, speed: float) -> range:
    """Return the frames to keep: the speech and a short gap, without the model's padding."""
    frames = sounding(energy)
    tail = round((_TAIL_AFTER_PUNCTUATION if ends_at_a_mark else _TAIL_MID_PHRASE) / speed)
    return range(max(0, frames[0] - _LEAD), min(len(energy) // 2, frames[-1] + 1 + tail))


def word_frames(
    words: Sequence[range], durations: NDArray[np.int64], energy: Floats, speed: float
) -> list[range]:
    """Return each word's frames, given the range of its ids. A pause belongs to no word."""
    frames = sounding(energy)
    ends = np.cumsum(durations) - np.minimum(durations, round(_ANTICIPATION / speed))
    starts = np.clip([0, *ends], frames[0], frames[-1] + 1)
    spoken = [word for word in words if word]
    if spoken:
        starts[: spoken[0].start + 1], starts[spoken[-1].stop :] = frames[0], frames[-1] + 1
    spans = []
    for word in words:
        start, stop = starts[word.start], starts[word.stop]
        own = frames[(frames >= start) & (frames < stop)]
        spans.append(range(own[0], own[-1] + 1) if len(own) else range(start, stop))
    return spans
