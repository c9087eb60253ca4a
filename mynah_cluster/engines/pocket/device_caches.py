"""The backbone's attention cache on a GPU, in two layouts, and the prefill that fills each."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from mynah_cluster.engines.pocket.prompter import Prompt
from mynah_cluster.engines.pocket.rows import Slots
from mynah_cluster.engines.pocket.settings import MAX_FRAMES, MAX_TOKENS
from mynah_cluster.runtime.cuda.graphs import GraphSpec, Part
from mynah_cluster.runtime.cuda.launch import Launch, powers_of_two, width_for
from mynah_cluster.runtime.cuda.pages import PAGE, pages_for
from mynah_cluster.runtime.cuda.resident import DeviceState, PrefixBank, Program, widths_up_to
from mynah_cluster.runtime.cuda.stores import PagedCache
from mynah_cluster.runtime.cuda.tensors import Array, Tensor
from mynah_cluster.runtime.stepper import CacheShape

Prefills = Sequence[tuple[int, Prompt]]  # each with its slot
_VOICES = 32  # of the longest kind, that the device has room for beside full slots
_PREFILL_TOKENS = 1024  # in one launch
_CACHES_PER_PREFILL_ROW = 28  # what ONNX Runtime's arena grows to, on the released shapes


class BackboneCache(Protocol):
    """The keys and values of every slot."""

    tensors: dict[str, Tensor]  # for the step's graph, besides the slots' own state
    widest_prefill: int

    def start(self, slot: int, prompt: Prompt) -> bool:
        """Make room for a row. Return False if there is none until other rows end."""

    def prefill(self, rows: Prefills) -> None:
        """Reset the rows' state, and run their text through the backbone."""

    def locate(self, slots: Slots, lengths: Array) -> dict[str, Array]:
        """Return the inputs that tell a step where these rows are."""

    def release(self, slot: int) -> None: ...


class SharedVoices:
    """A cache in pages. A voice is held once, and a row has only the pages that its text needs."""

    widest_prefill = 32

    def __init__(self, folder: Path, state: DeviceState, shape: CacheShape) -> None:
        context, longest_voice = state.context, shape.positions - MAX_TOKENS - MAX_FRAMES
        pages = context.slots * pages_for(PAGE - 1 + MAX_TOKENS + MAX_FRAMES)
        for_voices = min(context.slots, _VOICES) * pages_for(longest_voice)
        self._cache = PagedCache(context, shape, context.slots, pages, for_voices)
        self.tensors = self._cache.tensors

        def launch(name: str, resident: dict[str, Tensor], most: int) -> Launch:
            spec = GraphSpec(folder / f"{name}.onnx")
            sizes = [{"rows": width} for width in powers_of_two(most)]
            return Launch(context, name, Part(spec.model, state.weights_of(spec) | resident), sizes)

        self._begin = launch("begin", state.states, self.widest_prefill)
        self._text = launch("prefill", self.tensors, _PREFILL_TOKENS)

    def start(self, slot: int, prompt: Prompt) -> bool:
        voice = prompt.voice
        positions = voice.shape[3] + len(prompt.tokens) + prompt.cap
        source = prompt.voice_key, voice.shape[3], lambda: self._cache.packed(voice)
        return self._cache.start(slot, positions, *source)

    def prefill(self, rows: Prefills) -> None:
        slots, counts = np.array([(slot, len(prompt.tokens)) for slot, prompt in rows]).T
        width = width_for(len(slots))
        self._begin.run({"rows": width}, {"slots": np.resize(slots, width)})
        self._cache.flush()
        starts = np.array([prompt.voice.shape[3] for _, prompt in rows])
        feed = {
            "tokens": np.concatenate([prompt.tokens for _, prompt in rows]),
            "positions": np.arange(counts.sum())
            + (starts + counts - counts.cumsum()).repeat(counts),
            "pages": self._cache.table.rows[slots.repeat(counts)],
        }
        for first in range(0, counts.sum(), _PREFILL_TOKENS):
            some = {name: values[first : first + _PREFILL_TOKENS] for name, values in feed.items()}
            self._text.run({"rows": width_for(len(some["tokens"]))}, some)

    def locate(self, slots: Slots, lengths: Array) -> dict[str, Array]:
        is_active = np.zeros(len(lengths), bool)
        is_active[slots] = True
        pages = self._cache.table.rows[: len(lengths)]
        return {"positions": lengths * is_active, "pages": pages * is_active[:, None]}

    def release(self, slot: int) -> None:
        self._cache.release(slot)


class ContiguousSlots:
    """A cache that is part of each slot's state, and begins with a copy of the row's voice."""

    widest_prefill = 16

    def __init__(self, folder: Path, state: DeviceState, shape: CacheShape) -> None:
        context, spec = state.context, GraphSpec(folder / "prefill.onnx")
        entry, widest = spec.inputs["prefixes"], min(context.slots, self.widest_prefill)
        self.tensors: dict[str, Tensor] = {}
        self._voices = PrefixBank(context, min(context.slots, _VOICES), 2 * shape.layers, entry)
        spec.model.graph.doc_string = f"rows*{_CACHES_PER_PREFILL_ROW * entry.size}"
        tables = {"prefixes": self._voices.tensor}
        widths = widths_up_to(widest)
        self._prefill = Program(spec, state, widths, replays=context.replays, tables=tables)

    def start(self, slot: int, prompt: Prompt) -> bool:
        return True

    def prefill(self, rows: Prefills) -> None:
        upload = np.zeros((self._prefill.width_for(len(rows)), 4 + MAX_TOKENS), np.float32)
        for line, (slot, prompt) in zip(upload, rows, strict=False):
            voice, tokens = self._voices.entry(prompt.voice_key, prompt.voice), prompt.tokens
            line[: 4 + len(tokens)] = slot, voice, prompt.voice.shape[3], len(tokens), *tokens
        upload[len(rows) :] = upload[0]  # the padding writes the same slot with the same values
        self._prefill.run(upload)

    def locate(self, slots: Slots, lengths: Array) -> dict[str, Array]:
        return {}

    def release(self, slot: int) -> None:
        """Do nothing: the slot keeps its memory."""
