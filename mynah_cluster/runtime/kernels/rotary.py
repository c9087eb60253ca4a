"""The rotary position embedding, which turns each pair of adjacent channels of a head."""

import numpy as np

from mynah_cluster.runtime.graph import Heads
from mynah_cluster.runtime.kernels.code import Index, Value
from mynah_cluster.runtime.kernels.context import Context, Table


class Rotation:
    """Each position's factors for a channel, and then those for the other one of its pair."""

    def __init__(self, heads: Heads) -> None:
        angles = heads.angles().repeat(2, axis=1)
        signs = np.resize(np.array([-1, 1], np.float32), heads.size)
        self._size = heads.size
        self._table = Table(np.hstack([np.cos(angles), np.sin(angles) * signs]))

    def apply(self, context: Context, values: Value, position: Value, channel: Index) -> Value:
        """Rotate a head's `values`, which begin at `channel`."""
        lanes = values.lanes
        cosines = context.address(self._table) + position * (2 * self._size) + channel
        swapped = values.shuffled([lane ^ 1 for lane in range(lanes)])
        return values * cosines.load(lanes) + swapped * (cosines + self._size).load(lanes)
