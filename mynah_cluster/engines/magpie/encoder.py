"""Run the text encoder. It is causal, so a text can go through it a slice at a time."""

from collections.abc import Generator
from pathlib import Path

import numpy as np

from mynah_cluster.catalog import Precision
from mynah_cluster.engines.magpie.settings import SLICE_TOKENS
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.runtime import backend


class Encoder:
    """The text encoder's graph, with a KV cache for each slot."""

    def __init__(
        self, graphs: Path, slots: int, threads: int, precision: Precision = "int8"
    ) -> None:
        self._tokens = mapped(graphs / "tokens.npy")
        self._positions = mapped(graphs / "encoder_positions.npy")
        self._stepper = backend.load_stepper(precision, graphs / "encoder", slots, threads)

    def encode(self, slot: int, tokens: list[int]) -> Generator[None, None, Floats]:
        """Encode a text in slices. Return each token's keys and values for every decoder layer."""
        embedded = self._tokens[tokens] + self._positions[: len(tokens)]
        embedded = np.pad(embedded, [(0, -len(tokens) % SLICE_TOKENS), (0, 0)])
        self._stepper.start(slot)
        memory = []
        for part in np.split(embedded, len(embedded) // SLICE_TOKENS):
            memory.append(self._stepper.run([slot], {"embedded": part})["memory"])
            yield
        return np.concatenate(memory)[: len(tokens)]
