"""Run the decoder: for each request a row with its text and voice, and a row with neither."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mynah_cluster.engines.magpie.prior import AttentionPrior
from mynah_cluster.engines.magpie.settings import SLICE_TOKENS, Decoding
from mynah_cluster.engines.magpie.text import MAX_TOKENS
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.runtime.onnx.sessions import open_session
from mynah_cluster.runtime.onnx.slots import KINDS, Inputs, SlottedSession, lazy_zeros

UNCONDITIONAL = "unconditional.npy"


@dataclass(frozen=True, eq=False)
class DecoderRow:
    """Where a request's text is, and how far the decoder has come in it."""

    slot: int
    prior: AttentionPrior


class Decoder:
    def __init__(self, graphs: Path, decoding: Decoding, slots: int, threads: int) -> None:
        self._graphs, self._decoding = graphs, decoding
        self._prefixes = mapped(graphs / "prefixes.npy")
        self._positions = mapped(graphs / "decoder_positions.npy")
        session = open_session(graphs / "decoder.onnx", threads)
        self.session = SlottedSession(
            session,
            slots=2 * slots,
            capacity=self._prefixes.shape[1] + decoding.most_steps,
            output=("hidden", "alignment"),
        )
        layers = range(len(self.session.cache))
        names = [f"text_{kind}.{layer}" for layer in layers for kind in KINDS]
        head_size = next(i.shape[2] for i in session.get_inputs() if i.name == names[0])
        self.texts = lazy_zeros((len(names), slots, MAX_TOKENS, head_size), np.float32)
        self._text_inputs = dict(zip(names, self.texts, strict=True))
        self._text_lengths = [0] * slots
        self._primed: set[int] = set()

    def begin(self, slot: int, memory: Floats) -> DecoderRow:
        """`memory` is the encoder's."""
        # A row only appends to the unconditional prefix, so the next row can use the same copy.
        if slot not in self._primed:
            self.session.write(2 * slot + 1, mapped(self._graphs / UNCONDITIONAL))
            self._primed.add(slot)
        self.session.reset(2 * slot + 1, self._prefixes.shape[1])
        text, tokens = self.texts[:, slot], len(memory)
        text[:, :tokens] = memory.reshape(tokens, len(text), -1).swapaxes(0, 1)
        text[:, tokens : self._text_lengths[slot]] = 0
        self._text_lengths[slot] = tokens
        return self._reading(slot, tokens)

    def prefill(self, reading: DecoderRow, voice: int) -> Iterator[None]:
        """Yields after each slice. The prefix attends to the text, so no voice's can be kept."""
        return self._prefill(reading, self._prefixes[voice])

    def unconditional_prefix(self) -> Floats:
        """The cache after a prefix of zeros, with a text of zeros: the same for every request.

        Conversion asks for it, of a decoder that has had no text yet.
        """
        for _ in self._prefill(self._reading(0, tokens=1), np.zeros_like(self._prefixes[0])):
            pass
        return self.session.read(0)

    def step(self, readings: Sequence[DecoderRow], embedded: Floats) -> tuple[Floats, Floats]:
        """The hidden states of both rows of each request, and its attention to its text."""
        slots = [2 * reading.slot + row for reading in readings for row in (0, 1)]
        x = embedded.repeat(2, axis=0) + self._positions[self.session.lengths[slots]]
        has_text = np.tile(np.array([[1], [0]], np.float32), (len(readings), 1))
        feed = {"embedded": x, "has_text": has_text, **self._text_feed(readings)}
        hidden, alignment = self.session.run_all(slots, 1, feed)
        return hidden, alignment[:, 0]

    def _reading(self, slot: int, tokens: int) -> DecoderRow:
        prior = AttentionPrior(tokens, self._decoding.prior_floor, self._decoding.lookahead)
        return DecoderRow(slot, prior)

    def _prefill(self, reading: DecoderRow, prefix: Floats) -> Iterator[None]:
        self.session.reset(2 * reading.slot)
        embedded, text = prefix + self._positions[: len(prefix)], self._text_feed([reading])
        for start in range(0, len(embedded), SLICE_TOKENS):
            x = embedded[start : start + SLICE_TOKENS]
            feed = {"embedded": x, "has_text": np.ones((len(x), 1), np.float32), **text}
            self.session.run([2 * reading.slot], len(x), feed)
            yield

    def _text_feed(self, readings: Sequence[DecoderRow]) -> Inputs:
        padding, prior = np.full((2, len(readings), 1, MAX_TOKENS), -np.inf, np.float32)
        for row, reading in enumerate(readings):
            weights = reading.prior.weights
            padding[row, 0, : len(weights)], prior[row, 0, : len(weights)] = 0, np.log(weights)
        slots = np.array([reading.slot for reading in readings])
        return {**self._text_inputs, "texts": slots, "padding": padding, "prior": prior}
