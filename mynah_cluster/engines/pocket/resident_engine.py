"""The Pocket engine for GPUs. All state stays on the device, except a few counters per slot."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.audio.pcm import SAMPLE_BYTES
from mynah_cluster.catalog import FRAME_SECONDS, ModelCard, SampleKind
from mynah_cluster.engines.pocket.cloning import Cloner
from mynah_cluster.engines.pocket.prompter import Prompt, Prompter
from mynah_cluster.engines.pocket.rows import Rows
from mynah_cluster.engines.pocket.settings import (
    FRAME_SAMPLES,
    MAX_FRAMES,
    MAX_TOKENS,
    Settings,
    Signal,
)
from mynah_cluster.engines.seam import Floats, Output, Segment, VoiceState
from mynah_cluster.errors import RequestError
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.onnx import memory
from mynah_cluster.runtime.onnx.resident import (
    DeviceState,
    GraphSpec,
    PrefixBank,
    Program,
    RowSpec,
    widths_up_to,
)

_MAX_PREFILL_BATCH = 16
_MAX_VOICES = 32  # on the device at once
_WARM_UP_ROUNDS = 3  # ONNX Runtime's memory arena takes a few rounds to settle
_FRAME = np.dtype((np.void, SAMPLE_BYTES * FRAME_SAMPLES))
_DOWNLOAD = RowSpec((FRAME_SAMPLES + 1,), np.dtype(np.int16))
# What ONNX Runtime's arenas grow to, as measured on the released shapes.
_WORKSPACE_BYTES_PER_ROW, _CACHES_PER_PREFILL_ROW = 10 << 20, 28
_CLONING_POLL_SECONDS = 0.001
_OVERFLOW = "a value overflowed half precision; speak this text on a CPU worker"


class ResidentEngine:
    """Pocket as two f16 graphs, for prefill and for a step. A row is just its slot's index."""

    def __init__(self, card: ModelCard, settings: Settings, slots: int) -> None:
        folder = Path(settings.graphs)
        step, prefill = GraphSpec(folder / "step.onnx"), GraphSpec(folder / "prefill.onnx")
        self.card, self.widest_batch = card, slots
        (self._latent_size,) = step.states["latent"].shape[1:]
        self._prompter = Prompter(settings)
        self._cloner = Cloner(card, settings, threads=1)
        self._cloning_thread = ThreadPoolExecutor(1, "learn")
        self._rows = Rows(slots, self._latent_size)
        self._awaiting_prefill: dict[int, Prompt] = {}

        cache, caches = prefill.inputs["prefixes"], 2 * len(self._prompter.voices[0])
        self._longest_voice = cache.shape[1] - MAX_TOKENS - MAX_FRAMES
        widest, device = min(slots, _MAX_PREFILL_BATCH), self.card.device
        voices = min(slots, _MAX_VOICES)
        replays = "cuda_graphs" in self.card.perf_options
        weights = (folder / "resident.weights").stat().st_size
        estimate = memory.MemoryEstimate(
            fixed=weights + (voices * caches + widest * _CACHES_PER_PREFILL_ROW) * cache.size,
            a_slot=sum(spec.size for spec in step.states.values()) + _WORKSPACE_BYTES_PER_ROW,
        )
        with memory.for_slots(slots, estimate, device):
            self.residence = DeviceState(device, step.states, slots)
            self._voices = PrefixBank(device, voices, caches, cache)
            self._prefill = Program(
                *(prefill, self.residence, widths_up_to(widest)),
                replays=replays,
                tables={"prefixes": self._voices.tensor},
            )
            self._step = Program(
                step, self.residence, widths_up_to(slots), replays=replays, download=_DOWNLOAD
            )
            self._warm_up()

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        return self._prompter.split(text)

    def open(self, segment: Segment) -> int:
        prompt = self._prompter.prompt(segment)
        self._check_length(prompt.voice.shape[3])
        self._awaiting_prefill[slot := self._rows.open(prompt)] = prompt
        return slot

    def prefill(self, row: int) -> bool:
        """Prefill only once a full batch is waiting. The next step prefills any rows left over."""
        if len(self._awaiting_prefill) >= _MAX_PREFILL_BATCH:
            self._prefill_next_batch()
        return True

    def step(self, rows: Sequence[int]) -> list[Output]:
        while self._awaiting_prefill:
            self._prefill_next_batch()
        slots = np.array(rows)
        download = self._step.run(self._upload(slots, self._rows.noise(slots)))
        signals = download[slots, -1]
        pcm = download[:, :-1].view(_FRAME)[:, 0].tolist()  # every row's bytes, in one call
        outputs = self._rows.advance(
            slots, list(map(pcm.__getitem__, rows)), signals == Signal.STOP
        )
        for n in np.flatnonzero(signals == Signal.BROKEN).tolist():
            outputs[n] = Output(b"", failure=_OVERFLOW)
        return outputs

    def close(self, row: int) -> None:
        self._awaiting_prefill.pop(row, None)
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
        batch = list(islice(reversed(self._awaiting_prefill.items()), _MAX_PREFILL_BATCH))
        self._run_prefill(batch)
        # Only now: after a failure, a row would go on from its slot's last voice and text.
        for slot, _ in batch:
            del self._awaiting_prefill[slot]

    def _run_prefill(self, rows: list[tuple[int, Prompt]]) -> None:
        upload = np.zeros((self._prefill.width_for(len(rows)), 4 + MAX_TOKENS), np.float32)
        for line, (slot, prompt) in zip(upload, rows, strict=False):
            voice, tokens = self._voices.entry(prompt.voice_key, prompt.voice), prompt.tokens
            line[: 4 + len(tokens)] = slot, voice, prompt.voice.shape[3], len(tokens), *tokens
        upload[len(rows) :] = upload[0]  # the padding writes the same slot with the same values
        self._prefill.run(upload)

    def _upload(self, slots: NDArray[np.int64], noise: Floats | float) -> Floats:
        """Build a step's input. A row is: active flag, sequence length, frame index, noise."""
        width = self._step.width_for(int(slots.max()) + 1)
        upload = np.zeros((width, 3 + self._latent_size), np.float32)
        upload[slots, 0], upload[slots, 3:] = 1, noise
        upload[:, 1] = self._rows.prompt_length[:width] + self._rows.frame[:width]
        upload[:, 2] = self._rows.frame[:width]
        return upload

    def _warm_up(self) -> None:
        """Run every batch width, widest first, so that all memory is allocated before traffic."""
        if self.card.device == "cpu":
            return
        prompt = self._prompter.prompt(Segment("Ready.", voice=0, seed=0))
        *outer, _, head_size = prompt.voice.shape
        self._voices.entry(None, np.zeros((*outer, self._longest_voice, head_size), np.float32))
        for _ in range(_WARM_UP_ROUNDS):
            for width in reversed(self._prefill.widths):
                self._run_prefill([(0, prompt)] * width)
            for width in reversed(self._step.widths):
                self._step.run(self._upload(np.arange(width), noise=0))

    def _check_length(self, positions: int) -> None:
        if positions > self._longest_voice:
            raise RequestError(
                f"the voice is {positions * FRAME_SECONDS:.0f} s long, and a GPU worker has room "
                f"for {self._longest_voice * FRAME_SECONDS:.0f} s; clone it from a shorter clip"
            )
