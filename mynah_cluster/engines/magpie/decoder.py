"""Run the decoder with classifier-free guidance: a conditional and an unconditional row each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mynah_cluster.catalog import Precision
from mynah_cluster.engines.magpie.prior import AttentionPrior
from mynah_cluster.engines.magpie.settings import SLICE_TOKENS, Decoding
from mynah_cluster.engines.magpie.text import MAX_TOKENS
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.backend import Arrays
from mynah_cluster.runtime.stepper import Prefix, Stepper

UNCONDITIONAL = "unconditional.npy"


@dataclass(frozen=True, eq=False)
class DecoderRow:
    """A request's slot, and the attention prior that tracks its position in the text."""

    slot: int
    prior: AttentionPrior


class Decoder:
    """The decoder's stepper, with two of its slots for each request."""

    def __init__(
        self,
        graphs: Path,
        decoding: Decoding,
        slots: int,
        threads: int,
        precision: Precision = "int8",
    ) -> None:
        self._decoding = decoding
        self._prefixes = mapped(graphs / "prefixes.npy")
        self._positions = mapped(graphs / "decoder_positions.npy")
        self._unconditional = Prefix(mapped(graphs / UNCONDITIONAL), self._prefixes.shape[1])
        self.stepper = backend.load_stepper(precision, graphs / "decoder", 2 * slots, threads)
        self.stepper.reserve(self._prefixes.shape[1] + decoding.most_steps)

    def begin(self, slot: int, memory: Floats) -> DecoderRow:
        """Start a request in a slot, given the encoder's output for its text."""
        shape, tokens = self.stepper.signature.memory, len(memory)
        assert shape
        by_layer = np.moveaxis(memory.reshape(tokens, shape.layers, 2, 1, shape.size), 0, 3)
        self.stepper.start(2 * slot, memory=by_layer)
        self.stepper.start(2 * slot + 1, self._unconditional)
        prior = AttentionPrior(tokens, self._decoding.prior_floor, self._decoding.lookahead)
        return DecoderRow(slot, prior)

    def prefill(self, row: DecoderRow, voice: int) -> Iterator[None]:
        """Prefill a voice's prefix in slices. It attends to the text, so it cannot be cached."""
        return _prefill(self.stepper, 2 * row.slot, self._prefixes[voice], self._positions)

    def step(self, readings: Sequence[DecoderRow], embedded: Floats) -> tuple[Floats, Floats]:
        """Return the hidden states of each request's two rows, and its attention to its text."""
        outputs = self.stepper.run(*self.inputs(readings, embedded))
        return outputs["hidden"], outputs["alignment"][::2]

    def inputs(self, readings: Sequence[DecoderRow], embedded: Floats) -> tuple[list[int], Arrays]:
        """Return the stepper's slots and inputs for a step."""
        slots = [2 * row.slot + offset for row in readings for offset in (0, 1)]
        x = embedded.repeat(2, axis=0) + self._positions[self.stepper.lengths[slots]]
        priors = np.zeros((len(slots), MAX_TOKENS), np.float32)
        for prior, row in zip(priors[::2], readings, strict=True):
            prior[: len(row.prior.weights)] = np.log(row.prior.weights)
        return slots, {"embedded": x, "prior": priors}


def unconditional_prefix(graphs: Path, precision: Precision) -> Prefix:
    """Compute the keys and values of a zero prefix with a zero text, which all requests share."""
    stepper = backend.load_stepper(precision, graphs / "decoder", slots=1, threads=1)
    stepper.start(0)
    zeros = np.zeros_like(mapped(graphs / "prefixes.npy")[0])
    for _ in _prefill(stepper, 0, zeros, mapped(graphs / "decoder_positions.npy")):
        pass
    return backend.finished(stepper.pack(stepper.cache(0)))


def _prefill(stepper: Stepper, slot: int, prefix: Floats, positions: Floats) -> Iterator[None]:
    embedded = prefix + positions[: len(prefix)]
    for x in np.array_split(embedded, math.ceil(len(embedded) / SLICE_TOKENS)):
        stepper.run([slot], {"embedded": x, "prior": np.zeros((len(x), MAX_TOKENS), np.float32)})
        yield
