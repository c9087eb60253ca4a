"""Elementwise functions of float vectors, as polynomials that are good to about 1e-6."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from mynah_cluster.runtime.kernels.code import INT, Value, vector_of

# Adding this rounds a float to an integer, which is then in the low bits of the sum.
ROUNDER = 1.5 * 2**23


def _fitted(function: Callable[..., Any], degree: int, low: float, high: float) -> list[float]:
    """Fit a polynomial, and return its coefficients with the constant term first."""
    series = Chebyshev.interpolate(function, degree, [low, high])
    return [float(each) for each in series.convert(kind=Polynomial).coef]


def _sine_over_angle(square: Any) -> Any:
    return np.pi * np.sinc(np.sqrt(square))


_POWER_OF_TWO = _fitted(np.exp2, 5, -0.5, 0.5)
# These take the square of an angle, in half turns.
_SINE = _fitted(_sine_over_angle, 4, 0, 0.25)
_SINE_SQUARED = _fitted(lambda square: _sine_over_angle(square) ** 2, 4, 0, 0.25)
_SMALL_TANH = _fitted(lambda square: np.tanh(np.sqrt(square)) / np.sqrt(square), 3, 0, 0.0625)
_TAIL_RATE = 0.25


def _scaled_tail(t: Any) -> Any:
    """The normal distribution's mass beyond x, over t exp(-x²/2), where t = 1 / (1 + rate x)."""
    x = (1 / t - 1) / _TAIL_RATE
    return np.vectorize(math.erfc)(x / math.sqrt(2)) / 2 * np.exp(x * x / 2) / t


_TAIL = _fitted(_scaled_tail, 6, 0.4, 1)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.fma(x, coefficient)
    return result


def bits(x: Value) -> Value:
    return x.cast("bitcast", vector_of(INT, x.lanes))


def _split(x: Value, unit: float) -> tuple[Value, Value]:
    """Split x / unit into the nearest integer (in the low bits) and a rest from -1/2 to 1/2."""
    shifted = x.fma(1 / unit, ROUNDER)
    return bits(shifted), x.fma(1 / unit, ROUNDER - shifted)


def exp(x: Value) -> Value:
    clamped = x.like(80).min(x.like(-80).max(x))  # in this order, a NaN stays one
    whole, fraction = _split(clamped, math.log(2))
    return (bits(_polynomial(fraction, _POWER_OF_TWO)) + (whole << 23)).cast("bitcast", x.type)


def sigmoid(x: Value) -> Value:
    return 1 / (exp(x * -1) + 1)


def elu(x: Value) -> Value:
    return (x > 0).select(x, exp(x) - 1)


def gelu(x: Value) -> Value:
    # (1 + tanh(u)) / 2 is the sigmoid of 2u.
    factor = -2 * math.sqrt(2 / math.pi)
    return x / (exp(x * (x * x).fma(0.044715 * factor, factor)) + 1)


def exact_gelu(x: Value) -> Value:
    distance = x.max(0 - x)
    t = 1 / distance.fma(_TAIL_RATE, 1)
    tail = t * _polynomial(t, _TAIL) * exp(x * x * -0.5)
    return x * (x > 0).select(1 - tail, tail)


def tanh(x: Value) -> Value:
    # Near zero the quotient would cancel, and put noise into a vocoder's silence.
    square = x * x
    return (square < 0.0625).select(x * _polynomial(square, _SMALL_TANH), 1 - 2 / (exp(x + x) + 1))


def sin(x: Value) -> Value:
    half_turns, angle = _split(x, math.pi)
    sine = angle * _polynomial(angle * angle, _SINE)
    return (bits(sine) ^ (half_turns << 31)).cast("bitcast", x.type)


def sin_squared(x: Value) -> Value:
    _, angle = _split(x, math.pi)
    square = angle * angle
    return square * _polynomial(square, _SINE_SQUARED)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "leaky_relu": lambda x, slope: x.max(x * slope),
    "max": lambda x, low: low.max(x),  # in this order, a NaN stays one
    "min": lambda x, high: high.min(x),
    "elu": elu,
    "exact_gelu": exact_gelu,
    "exp": exp,
    "gelu": gelu,
    "sigmoid": sigmoid,
    "silu": lambda x: x / (exp(x * -1) + 1),
    "sin": sin,
    "sin_squared": sin_squared,
    "sqrt": lambda x: x.call("sqrt"),
    "tanh": tanh,
}
