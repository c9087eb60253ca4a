"""The attention prior, which keeps the decoder moving forward through its text."""

import numpy as np

from mynah_cluster.engines.seam import Floats

_TAIL = 3  # the last tokens attract attention at any time, so they are never taken as the peak
_SHORT_TEXT = 5
_VISITS_TO_MOVE_ON = 8
_VISITS_TO_SUPPRESS = 10


class AttentionPrior:
    """One request's prior. Its `weights` multiply the next step's attention to each token."""

    def __init__(self, tokens: int, floor: float, lookahead: int) -> None:
        self._floor, self._lookahead = floor, lookahead
        self._visits = np.zeros(max(2, tokens), int)
        self.weights = np.ones(tokens, np.float32)
        self.peak = 1

    def follow(self, attention: Floats) -> None:
        """Move the peak to the most attended token in the look-ahead window, and update weights."""
        tokens = len(self.weights)
        start = self.peak + int(self._visits[self.peak] >= _VISITS_TO_MOVE_ON)
        ahead = attention[: max(0, tokens - _TAIL)][start : start + self._lookahead]
        self.peak = start + int(ahead.argmax()) if len(ahead) else tokens - 1
        self._visits[self.peak] += 1

        self.weights[:] = 1 if tokens <= _SHORT_TEXT else self._floor
        self.weights[max(1, self.peak - 1) : self.peak + self._lookahead + 1] = 1
        if len(sinks := np.flatnonzero(self._visits >= _VISITS_TO_SUPPRESS)):
            self.weights[: sinks[-1] + 1] = self._floor
