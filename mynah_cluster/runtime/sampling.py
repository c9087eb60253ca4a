"""Sampling with a temperature, top-k and top-p, on the host or inside a graph, with one result.

The argmax of logits / T plus Gumbel noise is a draw from softmax(logits / T). So the randomness is
an input, and the rest is a few operations that IEEE 754 rounds alike wherever they run. Top-p sums
probabilities, which are therefore integers, from an exponential that only multiplies.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime.arrays import Floats

Tokens = NDArray[np.int64]
WHOLE_MASS = 2**20  # a probability of 1, and the mass of a draw's likeliest token
LEAST_EXPONENT = -30.0  # from here down, a token's mass is 0
MIN_TEMPERATURE = 1e-6  # below this sampling is greedy, since logits / T could overflow
_SQUARINGS = 13


def mass(exponent: Any) -> Any:
    """Return WHOLE_MASS times exp(`exponent`) to about 0.1%, for an array or a back end's value."""
    power = exponent * 2.0**-_SQUARINGS + 1.0
    for _ in range(_SQUARINGS):
        power = power * power
    return power * float(WHOLE_MASS)


def penalised(logits: Floats, is_repeat: NDArray[np.bool_], penalty: Floats) -> Floats:
    """Apply a repetition penalty, which moves the logits of earlier tokens down by a factor."""
    lowered = np.where(logits > 0, logits / penalty, logits * penalty)
    return np.where(is_repeat, lowered, logits)


@dataclass(frozen=True)
class Sampling:
    """One row's sampling parameters and random generator."""

    temperature: float
    top_k: int
    rng: np.random.Generator
    top_p: float = 1.0

    @property
    def is_greedy(self) -> bool:
        return self.temperature < MIN_TEMPERATURE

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
    top_p: Tokens = field(default_factory=lambda: np.array([[WHOLE_MASS]]))  # [rows, 1], as mass

    @classmethod
    def of(cls, rows: Sequence[Sampling], banned: Floats, draws: int) -> Draws:
        vocabulary = banned.shape[1]
        return cls(
            np.stack([row.noise((draws, vocabulary)) for row in rows], axis=1),
            banned,
            np.array([[1 if row.is_greedy else row.temperature] for row in rows], np.float32),
            np.array([[1 if row.is_greedy else min(row.top_k, vocabulary)] for row in rows]),
            np.array([[round(row.top_p * WHOLE_MASS)] for row in rows]),
        )

    def sample(self, logits: Floats, draw: int) -> Tokens:
        """Sample each row's token. Ties with the last one kept stay in; the first maximum wins."""
        logits = logits + self.banned
        best = np.sort(logits)[:, ::-1]
        least = np.take_along_axis(best, self.top_k - 1, axis=1)
        if self.top_p.min() < WHOLE_MASS:
            least = np.maximum(least, self._least_of_nucleus(best, least))
        scores = np.where(logits < least, -np.inf, logits / self.temperature + self.noise[draw])
        tokens: Tokens = scores.argmax(axis=1)
        return tokens

    def _least_of_nucleus(self, best: Floats, kth_best: Floats) -> Floats:
        """Return the last logit whose betters have at most `top_p` of the mass of the top k."""
        exponents = np.maximum((best - best[:, :1]) / self.temperature, LEAST_EXPONENT)
        masses = mass(exponents).astype(np.int64) * (best >= kth_best)
        limit = masses.sum(axis=1, keepdims=True) * self.top_p // WHOLE_MASS
        is_out = masses.cumsum(axis=1) - masses > limit
        least: Floats = np.where(is_out, np.inf, best).min(axis=1, keepdims=True)
        return least
