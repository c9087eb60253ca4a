"""Measure integrated loudness, as ITU-R BS.1770 defines it for one channel."""

import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

# The standard's K-weighting, as the numerators and denominators of a shelf and a high-pass.
_FILTER_RATE = 48_000
_FILTERS = (
    (
        (1.53512485958697, -2.69169618940638, 1.19839281085285),
        (1.0, -1.69065929318241, 0.73248077421585),
    ),
    ((1.0, -2.0, 1.0), (1.0, -1.99004745483398, 0.99007225036621)),
)
_OFFSET = -0.691  # cancels the weighting's gain at 997 Hz
_HOPS_A_SECOND, _HOPS_A_BLOCK = 10, 4
_ABSOLUTE_GATE = 10 ** ((-70 - _OFFSET) / 10)
_RELATIVE_GATE = 0.1
_FFT_SIZE = 1 << 15
_RINGING_SECONDS = 0.1  # after which the filters' response to a sample is negligible


def loudness(samples: NDArray[np.float32], sample_rate: int) -> float:
    """Return the loudness in LUFS, or minus infinity if no 400 ms of it reach -70."""
    hop = round(sample_rate / _HOPS_A_SECOND)
    if (hops := len(samples) // hop) < _HOPS_A_BLOCK:
        return -math.inf
    weighted = _k_weighted(samples, sample_rate)[: hops * hop].reshape(hops, hop)
    powers = np.square(weighted, out=weighted).mean(axis=1, dtype=np.float64)
    blocks = sliding_window_view(powers, _HOPS_A_BLOCK).mean(axis=1)
    if not len(blocks := blocks[blocks > _ABSOLUTE_GATE]):
        return -math.inf
    return _OFFSET + 10 * math.log10(blocks[blocks > _RELATIVE_GATE * blocks.mean()].mean())


def _k_weighted(samples: NDArray[np.float32], sample_rate: int) -> NDArray[np.float32]:
    """Filter by overlap-add, since NumPy has no recursive filter."""
    step = _FFT_SIZE - round(_RINGING_SECONDS * sample_rate)
    weighted = np.zeros(len(samples) + _FFT_SIZE, np.float32)
    for start in range(0, len(samples), step):
        spectrum = np.fft.rfft(samples[start : start + step], _FFT_SIZE)
        weighted[start : start + _FFT_SIZE] += np.fft.irfft(spectrum * _response(sample_rate))
    return weighted


@lru_cache(maxsize=8)
def _response(sample_rate: int) -> NDArray[np.complex64]:
    """Return the filters' response at the frequency of each of the FFT's bins."""
    hertz = np.fft.rfftfreq(_FFT_SIZE, 1 / sample_rate)
    z = np.exp(2j * np.pi * np.minimum(hertz / _FILTER_RATE, 0.5))
    each = [np.polyval(above, z) / np.polyval(below, z) for above, below in _FILTERS]
    return np.asarray(np.prod(each, axis=0), np.complex64)
