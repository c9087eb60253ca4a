"""Run the decoder with classifier-free guidance: a conditional and an unconditional row each."""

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
    """A request's slot, and the attention prior that tracks its position in the text."""

    slot: int
    prior: AttentionPrior


class Decoder:
    """The decoder graph, with each slot's two KV caches and its text's keys and values."""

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
        self._has_unconditional_prefix: set[int] = set()

    def begin(self, slot: int, memory: Floats) -> DecoderRow:
        """Start a request in a slot, given the encoder's output for its text."""
        # A row only appends to the unconditional prefix, so the next row can use the same copy.
        if slot not in self._has_unconditional_prefix:
            self.session.write(2 * slot + 1, mapped(self._graphs / UNCONDITIONAL))
            self._has_unconditional_prefix.add(slot)
        self.session.reset(2 * slot + 1, self._prefixes.shape[1])
        text, tokens = self.texts[:, slot], len(memory)
        text[:, :tokens] = memory.reshape(tokens, len(text), -1).swapaxes(0, 1)
        text[:, tokens : self._text_lengths[slot]] = 0
        self._text_lengths[slot] = tokens
        return self._new_row(slot, tokens)

    def prefill(self, row: DecoderRow, voice: int) -> Iterator[None]:
        """Prefill a voice's prefix in slices. It attends to the text, so it cannot be cached."""
        return self._prefill(row, self._prefixes[voice])

    def unconditional_prefix(self) -> Floats:
        """Compute the KV cache of a zero prefix with a zero text, which all requests share.

        It is called at conversion, and needs a decoder that has not been given a text.
        """
        for _ in self._prefill(self._new_row(0, tokens=1), np.zeros_like(self._prefixes[0])):
            pass
        return self.session.read(0)

    def step(self, readings: Sequence[DecoderRow], embedded: Floats) -> tuple[Floats, Floats]:
        """Return the hidden states of each request's two rows, and its attention to its text."""
        slots = [2 * row.slot + offset for row in readings for offset in (0, 1)]
        x = embedded.repeat(2, axis=0) + self._positions[self.session.lengths[slots]]
        has_text = np.tile(np.array([[1], [0]], np.float32), (len(readings), 1))
        feed = {"embedded": x, "has_text": has_text, **self._text_feed(readings)}
        hidden, alignment = self.session.run_all(slots, 1, feed)
        return hidden, alignment[:, 0]

    def _new_row(self, slot: int, tokens: int) -> DecoderRow:
        prior = AttentionPrior(tokens, self._decoding.prior_floor, self._decoding.lookahead)
        return DecoderRow(slot, prior)

    def _prefill(self, row: DecoderRow, prefix: Floats) -> Iterator[None]:
        self.session.reset(2 * row.slot)
        embedded, text = prefix + self._positions[: len(prefix)], self._text_feed([row])
        for start in range(0, len(embedded), SLICE_TOKENS):
            x = embedded[start : start + SLICE_TOKENS]
            feed = {"embedded": x, "has_text": np.ones((len(x), 1), np.float32), **text}
            self.session.run([2 * row.slot], len(x), feed)
            yield

    def _text_feed(self, rows: Sequence[DecoderRow]) -> Inputs:
        padding, prior = np.full((2, len(rows), 1, MAX_TOKENS), -np.inf, np.float32)
        for n, row in enumerate(rows):
            weights = row.prior.weights
            padding[n, 0, : len(weights)], prior[n, 0, : len(weights)] = 0, np.log(weights)
        slots = np.array([row.slot for row in rows])
        return {**self._text_inputs, "texts": slots, "padding": padding, "prior": prior}
