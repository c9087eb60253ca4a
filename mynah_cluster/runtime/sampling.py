"""Top-k sampling with a temperature, on the host or inside a graph, with the same result.

The argmax of logits / T plus Gumbel noise is a draw from softmax(logits / T). So the randomness is
an input, and the rest is a few operations that IEEE 754 rounds alike wherever they run.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime.arrays import Floats

Tokens = NDArray[np.int64]
_MIN_TEMPERATURE = 1e-6  # below this sampling is greedy, since logits / T could overflow


@dataclass(frozen=True)
class Sampling:
    """One row's sampling parameters and random generator."""

    temperature: float
    top_k: int
    rng: np.random.Generator

    @property
    def is_greedy(self) -> bool:
        return self.temperature < _MIN_TEMPERATURE

    def noise(self, shape: tuple[int, int]) -> Floats:
        """Draw Gumbel noise, or zeros for greedy sampling."""
        if self.is_greedy:
            return np.zeros(shape, np.float32)
        # Several times as fast as `rng.gumbel`, which works in double precision.
        exponentials = self.rng.standard_exponential(shape, np.float32)
        return np.negative(np.log(np.maximum(exponentials, np.finfo(np.float32).tiny)))


@dataclass(frozen=True)
class Draws:
    """A batch's noise and sampling parameters, for a sequence of draws by each row."""

    noise: Floats  # [draws, rows, vocabulary]
    banned: Floats  # [rows, vocabulary]: minus infinity, or else 0
    temperature: Floats  # [rows, 1]
    top_k: Tokens  # [rows, 1]

    @classmethod
    def of(cls, rows: Sequence[Sampling], banned: Floats, draws: int) -> Draws:
        vocabulary = banned.shape[1]
        return cls(
            np.stack([row.noise((draws, vocabulary)) for row in rows], axis=1),
            banned,
            np.array([[1 if row.is_greedy else row.temperature] for row in rows], np.float32),
            np.array([[1 if row.is_greedy else min(row.top_k, vocabulary)] for row in rows]),
        )

    def sample(self, logits: Floats, draw: int) -> Tokens:
        """Sample each row's token. Ties with the k-th best stay in, and the first maximum wins."""
        logits = logits + self.banned
        kth_best = np.take_along_axis(np.sort(logits), -self.top_k, axis=1)
        scores = np.where(logits < kth_best, -np.inf, logits / self.temperature + self.noise[draw])
        tokens: Tokens = scores.argmax(axis=1)
        return tokens
