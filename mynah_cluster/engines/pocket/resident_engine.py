"""The Pocket engine for GPUs. All state stays on the device, except a few counters per slot."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from mynah_cluster.audio.pcm import SAMPLE_BYTES
from mynah_cluster.catalog import FRAME_SECONDS, ModelCard, SampleKind
from mynah_cluster.engines.pocket.cloning import Cloner
from mynah_cluster.engines.pocket.device_caches import BackboneCache, ContiguousSlots, SharedVoices
from mynah_cluster.engines.pocket.prompter import Prompt, Prompter
from mynah_cluster.engines.pocket.rows import Rows
from mynah_cluster.engines.pocket.settings import (
    CACHE_SHAPE,
    FRAME_SAMPLES,
    MAX_FRAMES,
    MAX_TOKENS,
    Settings,
    Signal,
)
from mynah_cluster.engines.seam import (
    NOT_FINITE,
    Floats,
    NoRoomYet,
    Output,
    Segment,
    VoiceState,
    Waiting,
)
from mynah_cluster.errors import RequestError
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.cuda import device
from mynah_cluster.runtime.cuda.graphs import GraphSpec, RowSpec
from mynah_cluster.runtime.cuda.resident import DeviceState, Program, widths_up_to
from mynah_cluster.runtime.stepper import CacheShape

_FRAME = np.dtype((np.void, SAMPLE_BYTES * FRAME_SAMPLES))
_DOWNLOAD = RowSpec((FRAME_SAMPLES + 1,), np.dtype(np.int16))
_CLONING_POLL_SECONDS = 0.001


class ResidentEngine:
    """Pocket as f16 graphs, of which one is a whole step. A row is just its slot's index."""

    def __init__(self, card: ModelCard, settings: Settings, slots: int) -> None:
        folder = Path(settings.graphs)
        step = GraphSpec(folder / "step.onnx")
        self.card, self.widest_batch = card, slots
        (self._latent_size,) = step.states["latent"].shape[1:]
        self._prompter = Prompter(settings)
        self._cloner = Cloner(card, settings, threads=1)
        self._cloning_thread = ThreadPoolExecutor(1, "learn")
        self._rows = Rows(slots, self._latent_size)
        self._awaiting_prefill: dict[int, Prompt] = {}

        shape = msgspec.json.decode((folder / CACHE_SHAPE).read_bytes(), type=CacheShape)
        self._longest_voice = shape.positions - MAX_TOKENS - MAX_FRAMES
        layout = ContiguousSlots if "contiguous_kv" in card.perf_options else SharedVoices
        with device.loading(card, slots) as context:
            self.residence = DeviceState(context, step.states, slots)
            self._cache: BackboneCache = layout(folder, self.residence, shape)
            self._step = Program(
                *(step, self.residence, widths_up_to(slots)),
                replays=context.replays,
                download=_DOWNLOAD,
                tables=self._cache.tensors,
            )

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        return self._prompter.split(text)

    def open(self, segment: Segment) -> int:
        return self.open_prepared(self.prepare(segment))

    def prepare(self, segment: Segment) -> tuple[Prompt, Floats]:
        prompt = self._prompter.prompt(segment)
        self._check_length(prompt.voice.shape[3])
        return prompt, self._rows.draw(prompt)

    def open_prepared(self, prepared: tuple[Prompt, Floats]) -> int:
        prompt, noise = prepared
        if not self._cache.start(slot := self._rows.open(prompt, noise), prompt):
            self._rows.close(slot)
            raise NoRoomYet
        self._awaiting_prefill[slot] = prompt
        return slot

    def prefill(self, row: int) -> bool:
        """Prefill only once a full batch is waiting. The next step prefills any rows left over."""
        if len(self._awaiting_prefill) >= self._cache.widest_prefill:
            self._prefill_next_batch()
        return True

    def step(self, rows: Sequence[int]) -> list[Output]:
        return self.step_overlapped(rows, None)

    def step_overlapped(self, rows: Sequence[int], waiting: Waiting | None) -> list[Output]:
        while self._awaiting_prefill:
            self._prefill_next_batch()
        slots = np.array(rows)
        download = self._run_step(slots, waiting)
        signals = download[slots, -1]
        pcm = download[:, :-1].view(_FRAME)[:, 0].tolist()  # every row's bytes, in one call
        outputs = self._rows.advance(
            slots, list(map(pcm.__getitem__, rows)), signals == Signal.STOP
        )
        for n in np.flatnonzero(signals == Signal.BROKEN).tolist():
            outputs[n] = NOT_FINITE
        return outputs

    def close(self, row: int) -> None:
        self._awaiting_prefill.pop(row, None)
        self._cache.release(row)
        self._rows.close(row)

    def learn(self, kind: SampleKind, sample: bytes) -> Generator[None, None, VoiceState]:
        """Clone on the CPU in a thread, so that no step waits and CPU workers can use the state."""
        future = self._cloning_thread.submit(backend.finished, self._cloner.learn(kind, sample))
        try:
            while not wait([future], _CLONING_POLL_SECONDS).done:
                yield
        finally:
            future.cancel()
        self._check_length(future.result().frames)
        return future.result()

    def _prefill_next_batch(self) -> None:
        batch = list(islice(reversed(self._awaiting_prefill.items()), self._cache.widest_prefill))
        self._cache.prefill(batch)
        # Only now: after a failure, a row would go on from its slot's last voice and text.
        for slot, _ in batch:
            del self._awaiting_prefill[slot]

    def _run_step(self, slots: NDArray[np.int64], waiting: Waiting | None) -> NDArray[np.int16]:
        """A row of the upload is: active flag, sequence length, frame index, noise."""
        width, rows = self._step.width_for(int(slots.max()) + 1), self._rows
        lengths = rows.prompt_length[:width] + rows.frame[:width]
        upload = np.zeros((width, 3 + self._latent_size), np.float32)
        upload[slots, 0], upload[slots, 3:] = 1, rows.noise(slots)
        upload[:, 1], upload[:, 2] = lengths, rows.frame[:width]
        return self._step.run(upload, waiting, **self._cache.locate(slots, lengths))

    def _check_length(self, positions: int) -> None:
        if positions > self._longest_voice:
            raise RequestError(
                f"the voice is {positions * FRAME_SECONDS:.0f} s long, and a GPU worker has room "
                f"for {self._longest_voice * FRAME_SECONDS:.0f} s; clone it from a shorter clip"
            )
