"""Convolution of a tile by the Hartley transform, the real-valued form of Fourier's.

A tile of `size` inputs gives `size - taps + 1` outputs for about 1.5 * size multiplications,
however many taps there are. The transform is orthogonal, so it costs no precision, and works with
16-bit operands. Winograd's forms save a little more, and amplify rounding errors.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray


class _Arithmetic(Protocol):
    """Numbers, or values in generated code."""

    def __add__(self, other: Self, /) -> Self: ...
    def __sub__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: float, /) -> Self: ...


T = TypeVar("T", bound=_Arithmetic)


def product_count(size: int) -> int:
    return 3 * size // 2 - 1


def transform(x: Sequence[T]) -> list[T]:
    """Compute the Hartley transform by decimation in time. The length is 2**n or 3 * 2**n."""
    size = len(x)
    if size == 1:
        return list(x)
    if size == 3:
        common, opposed = x[0] - (x[1] + x[2]) * 0.5, (x[1] - x[2]) * (math.sqrt(3) / 2)
        return [x[0] + (x[1] + x[2]), common + opposed, common - opposed]
    even, odd = transform(x[::2]), transform(x[1::2])
    twiddled = []
    for k in range(size // 2):
        cos, sin = math.cos(2 * math.pi * k / size), math.sin(2 * math.pi * k / size)
        if k == 0 or 4 * k == size:
            twiddled.append(odd[k])
        else:
            # So grouped, the pair of results below takes three fused multiply-adds.
            twiddled.append((odd[k] + odd[-k] * (sin / cos)) * cos)
    pairs = list(zip(even, twiddled, strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in pairs]


def of_inputs(x: Sequence[T]) -> Iterator[T]:
    """Yield the inputs' factor of each product. None has over `size` times the energy of x."""
    spectrum, half = transform(x), len(x) // 2
    yield from (spectrum[0], spectrum[half])
    # Frequencies k and -k mix like the parts of a complex number, which takes three products.
    for k in range(1, half):
        yield from (spectrum[k], spectrum[-k], (spectrum[k] + spectrum[-k]) * math.sqrt(0.5))


def of_taps(size: int, taps: int) -> NDArray[np.float64]:
    """Return the matrix from a kernel's taps to its factor of each product."""
    angles = 2 * np.pi * np.outer(np.arange(size // 2 + 1), np.arange(taps)) / size
    cos, sin = np.cos(angles), np.sin(angles)
    rows = [cos[0], cos[-1]]
    for k in range(1, size // 2):
        rows += [sin[k] - cos[k], -sin[k] - cos[k], math.sqrt(2) * cos[k]]
    return np.asarray(np.array(rows) / size)


def to_outputs(products: Sequence[T], count: int) -> list[T]:
    """Transform the products back, and return the tile's first `count` outputs."""
    triples = [products[at : at + 3] for at in range(2, len(products), 3)]
    positive = [shared + second for _, second, shared in triples]
    negative = [shared + first for first, _, shared in triples]
    return transform([products[0], *positive, products[1], *reversed(negative)])[:count]
