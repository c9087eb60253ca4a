"""A graph whose convolutions keep their last inputs on the device, for any of the slots."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from mynah_cluster.runtime.cuda.stores import scatter_places
from mynah_cluster.runtime.onnx.builder import FLOAT, Graph, Value


class SlottedGraph(Graph):
    """Reads each state at the entries `slots`, or as zeros where `goes_on` is false."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._states: dict[Value, tuple[Value, tuple[int, ...]]] = {}
        self._places: dict[tuple[int, ...], Value] = {}

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike = FLOAT) -> Value:
        """Declare a state of [rows, positions, channels], and return the batch's rows of it."""
        if not self._states:
            super().input("slots", ["rows"], np.int32)
            super().input("goes_on", ["rows", 1, 1], bool)
        state = super().input(name, ["entries", *shape[1:]], dtype)
        rows = state.take(self.inputs["slots"]).where(self.inputs["goes_on"], 0.0)
        self._states[rows] = state, tuple(map(int, shape[1:]))
        return rows

    def carry(self, state: Value, following: Value) -> None:
        whole, shape = self._states[state]
        if shape not in self._places:
            self._places[shape] = scatter_places(self.inputs["slots"], shape)
        super().carry(whole, whole.op("ScatterElements", self._places[shape], following, axis=0))
