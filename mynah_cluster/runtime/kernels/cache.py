"""How the kernels store keys and values: in blocks of positions, and usually in 16 bits.

A cache is [blocks, layers, heads, chunk], so a row touches memory in proportion to its length. A
chunk is a block's keys as [head size, positions], which makes a vector of scores a sum of vectors,
followed by its values as [positions, head size].
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.backend import Sliced
from mynah_cluster.runtime.kernels.tiles import Tile
from mynah_cluster.runtime.stepper import CacheShape

BLOCK = 16  # positions
QUERIES = 4  # positions that are stored, and then attend, together
_VALUES_PER_SLICE = 2_000_000


@dataclass(frozen=True)
class CacheFormat:
    """The layout of a cache, for a row's own positions, a prefix and a memory alike."""

    shape: CacheShape
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, shape: CacheShape, tile: Tile) -> Self:
        as_float = np.float16 if tile.converts_halves else np.float32
        return cls(shape, np.dtype(np.int8 if shape.scales else as_float))

    @property
    def chunk(self) -> int:
        """The values that one head has in a block."""
        return 2 * BLOCK * self.shape.size

    @property
    def block_stride(self) -> int:
        return self.shape.layers * self.shape.heads * self.chunk

    @property
    def blocks(self) -> int:
        """The blocks of a row's own cache. With a window they are a ring."""
        needed = min(self.shape.positions, (self.shape.window or math.inf) + QUERIES - 1)
        return math.ceil(needed / BLOCK)

    def layer_offset(self, layer: int) -> int:
        """Return where a layer begins in each block, in bytes."""
        return layer * self.shape.heads * self.chunk * self.dtype.itemsize

    def packed_shape(self, positions: int) -> tuple[int, ...]:
        return -(-positions // BLOCK), self.shape.layers, self.shape.heads, 2, self.chunk // 2

    def pack(self, cache: Floats) -> Sliced[NDArray[Any]]:
        """Convert an array of `CacheShape.of_length`."""
        packed = np.zeros(self.packed_shape(cache.shape[3]), self.dtype)
        scales = self.shape.scale_array()
        for number, block in enumerate(packed):
            if number and number % max(1, _VALUES_PER_SLICE // self.block_stride) == 0:
                yield
            part = cache[..., number * BLOCK : (number + 1) * BLOCK, :]
            if scales is not None:
                part = np.rint(part / scales).clip(-127, 127)
            for kind, target in enumerate(self._views(block)):
                target[..., : part.shape[3], :] = part[:, kind]
        return packed

    def unpack(self, packed: NDArray[Any], positions: int) -> Floats:
        """Convert the first positions back. A ring's later ones take the place of its earlier."""
        blocks = (packed[number % len(packed)] for number in range(-(-positions // BLOCK)))
        parts = [np.stack(self._views(block), axis=1) for block in blocks]
        empty = np.zeros(self.shape.of_length(0), np.float32)
        cache: Floats = np.concatenate([empty, *parts], axis=3)[..., :positions, :]
        return cache if (scales := self.shape.scale_array()) is None else cache * scales

    def _views(self, block: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return a block's keys and its values, each as [layers, heads, positions, head size]."""
        outer, size = block.shape[:2], self.shape.size
        keys = block[:, :, 0].reshape(*outer, size, BLOCK)
        return keys.swapaxes(2, 3), block[:, :, 1].reshape(*outer, BLOCK, size)
