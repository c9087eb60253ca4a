"""Amplify a stream, and keep its peaks from clipping."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mynah_cluster.audio.pcm import FULL_SCALE

CEILING_DECIBELS = -3.0  # a lossy codec's output overshoots its input, and needs this much room

_CEILING = FULL_SCALE * 10 ** (CEILING_DECIBELS / 20)
_BLOCK_SECONDS = 0.005
_RECOVERY = 1.12  # of the gain in one block: 200 dB a second
# MP3 overshoots most on sibilants, so peaks above this frequency count for 3.5 dB more.
_HISS_HERTZ, _HISS_WEIGHT = 3000, 1.5
_REACH = 16  # of the peak detector's filters, in samples on each side
_TAP_SCALE = 1 << 14


def _detectors(sample_rate: int) -> list[NDArray[np.float64]]:
    """Return the taps of filters for the waveform at three points between samples, and for hiss."""

    def low_pass(cutoff: float, delay: float = 0.0) -> NDArray[np.float64]:
        distances = np.arange(-_REACH, _REACH + 1) - delay
        window = np.cos(np.pi * distances / (2 * _REACH + 2)) ** 2
        return np.asarray(cutoff * np.sinc(cutoff * distances) * window)

    between = [low_pass(1, delay) for delay in (0.25, 0.5, 0.75)]
    hiss = low_pass(1) - low_pass(min(1, 2 * _HISS_HERTZ / sample_rate))
    return [np.rint(taps * _TAP_SCALE) for taps in (*between, hiss * _HISS_WEIGHT)]


class Limiter:
    """A fixed gain with a look-ahead true-peak limiter. Samples keep their number and positions.

    The audio is cut into blocks of 5 ms, and the gain runs in a straight line across each. At a
    block's edge it is low enough for the peaks on both sides, so no part of the line is too high.

    Blocks are fixed by position, and peaks are sums of whole numbers, which are exact in float64.
    So the output does not depend on how the input is chunked.
    """

    def __init__(self, sample_rate: int, gain: float) -> None:
        self._full_gain = gain
        self._block = round(_BLOCK_SECONDS * sample_rate)
        self._ramp = np.arange(self._block) / self._block
        self._detectors = _detectors(sample_rate)
        # The most by which a detector's output can exceed the samples within its reach.
        self._overshoot = float(np.abs(self._detectors).sum(axis=1).max()) / _TAP_SCALE
        self._gain: float | None = None  # at the start of the next block to be output
        self._buffer: NDArray[np.float64] = np.zeros(_REACH)  # from that far before the block

    def feed(self, pcm: bytes, last: bool) -> bytes:
        samples = np.concatenate([self._buffer, np.frombuffer(pcm, "<i2")])
        waiting = len(samples) - _REACH
        if last:
            samples = np.pad(samples, (0, -waiting % self._block + self._block + _REACH))
        # The last block whose peak is known stays behind, as its end depends on the next.
        ready = max(0, (len(samples) - 2 * _REACH) // self._block - 1) * self._block
        self._buffer = samples[ready:].copy()
        if not ready:
            return b""
        edges = self._gains_at_edges(self._peaks(samples[: ready + self._block + 2 * _REACH]))
        gains = edges[:-1, None] + np.diff(edges)[:, None] * self._ramp
        output = samples[_REACH : _REACH + ready] * gains.ravel()
        return bytes(np.rint(output[:waiting]).astype("<i2"))

    def _peaks(self, samples: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return each block's peak, or just a bound on it where even that needs no limiting."""
        windows = sliding_window_view(samples, self._block + 2 * _REACH)[:: self._block]
        peaks: NDArray[np.float64] = np.abs(windows).max(axis=1) * self._overshoot
        if (is_loud := _CEILING / np.maximum(peaks, 1) < self._full_gain).any():
            peaks[is_loud] = self._true_peaks(windows[is_loud])
        return peaks

    def _true_peaks(self, windows: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return each block's true peak, or the weighted peak of its hiss if that is higher."""
        samples = windows.ravel()
        peaks = np.abs(samples) * _TAP_SCALE
        for taps in self._detectors:
            np.maximum(peaks, np.abs(np.correlate(samples, taps, "same")), out=peaks)
        return np.asarray(peaks.reshape(windows.shape)[:, _REACH:-_REACH].max(axis=1) / _TAP_SCALE)

    def _gains_at_edges(self, peaks: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the gain at the start of each of these blocks."""
        allowed = np.minimum(self._full_gain, _CEILING / np.maximum(peaks, 1))
        gains = [float(allowed[0]) if self._gain is None else self._gain]
        for highest in np.minimum(allowed[:-1], allowed[1:]).tolist():
            gains.append(min(highest, gains[-1] * _RECOVERY))
        self._gain = gains[-1]
        return np.array(gains)
