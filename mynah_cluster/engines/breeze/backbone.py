"""Run the backbone: encode and prefill a segment's prompts, and embed its frames."""

import hashlib
import math
import weakref
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mynah_cluster.catalog import Precision
from mynah_cluster.engines.breeze.reference import Reference
from mynah_cluster.engines.breeze.settings import Settings
from mynah_cluster.engines.breeze.tokenizer import Tokenizer
from mynah_cluster.engines.seam import Clone, Floats
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.backend import Feed, Sliced
from mynah_cluster.runtime.sampling import Tokens
from mynah_cluster.runtime.stepper import Prefix

# A slice of prefill takes about as long as a frame. Shorter ones would each wait for a frame.
_SLICE_TOKENS, _ENCODER_SLICES = 32, 16


class Backbone:
    """The text encoder and the backbone, with two of the latter's slots for each request."""

    def __init__(
        self,
        settings: Settings,
        precision: Precision,
        tokenizer: Tokenizer,
        slots: int,
        threads: int,
    ) -> None:
        graphs = Path(settings.graphs)
        self._tokenizer, self._end_code = tokenizer, settings.end_code
        self._token_table = mapped(graphs / "tokens.npy")
        self.code_table = mapped(graphs / "codes.npy")  # [codebooks, vocabulary, width]
        self._encoder = backend.load(precision, graphs / "text_encoder", threads)
        self.stepper = backend.load_stepper(precision, graphs / "backbone", 2 * slots, threads)
        # Each slot's next input: its prompt's last position, and then its last frame.
        self.embedded = np.zeros((2 * slots, self.code_table.shape[2]), np.float32)
        # Each text in progress has a reference, which all its segments and both its rows share.
        self._prefixes: OrderedDict[bytes, Prefix] = OrderedDict()
        self._most_prefixes = slots

    def prefill(
        self,
        slots: Sequence[int],
        pieces: Sequence[list[int]],
        reference: Reference,
        clone: Clone | None,
    ) -> Sliced[None]:
        """Start each slot with the reference, if there is one, and then with its piece of text.

        A clone's reference stays cached no longer than the worker keeps the clone.
        """
        prefix = (yield from self._prefix(slots[0], reference, clone)) if reference.frames else None
        prompts = yield from self.encode(pieces)
        for slot, prompt in zip(slots, prompts, strict=True):
            self.stepper.start(slot, prefix)
            yield from self._feed(slot, prompt[:-1])
            self.embedded[slot] = prompt[-1]

    def encode(self, pieces: Sequence[list[int]]) -> Sliced[list[Floats]]:
        feeds = [Feed({"embedded": self._token_table[piece]}) for piece in pieces]
        outputs = yield from backend.coarser(self._encoder.run(feeds), _ENCODER_SLICES)
        return [each["prompt"] for each in outputs]

    def _prefix(self, slot: int, reference: Reference, clone: Clone | None) -> Sliced[Prefix]:
        """Return a reference's keys and values, which are computed in `slot` unless cached."""
        key = hashlib.sha256(reference.encode()).digest()
        if (prefix := self._prefixes.pop(key, None)) is None:
            (text,) = yield from self.encode([self._tokenizer.piece(list(reference.transcript))])
            codes = np.pad(reference.codes, [(0, 1), (0, 0)], constant_values=self._end_code)
            self.stepper.start(slot)
            yield from self._feed(slot, np.vstack([text, self.embed(codes)]))
            yield
            prefix = backend.finished(self.stepper.pack(self.stepper.cache(slot).copy()))
            if clone:
                weakref.finalize(clone, self._prefixes.pop, key, None)
        self._prefixes[key] = prefix  # the last used comes last
        if len(self._prefixes) > self._most_prefixes:
            self._prefixes.popitem(last=False)
        return prefix

    def _feed(self, slot: int, prompt: Floats) -> Sliced[None]:
        for part in np.array_split(prompt, math.ceil(len(prompt) / _SLICE_TOKENS)):
            yield
            self.stepper.run([slot], {"embedded": part})

    def embed(self, codes: Tokens) -> Floats:
        embedded: Floats = self.code_table[np.arange(codes.shape[1]), codes].sum(axis=1)
        return embedded
