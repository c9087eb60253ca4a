"""Pocket on a GPU. The host keeps a few counters for each slot, and the device keeps the rest."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.audio.pcm import SAMPLE_BYTES
from mynah_cluster.catalog import FRAME_SECONDS, ModelCard, SampleKind
from mynah_cluster.engines.pocket.cpu_engine import PocketEngine
from mynah_cluster.engines.pocket.prompter import Prompt, Prompter
from mynah_cluster.engines.pocket.settings import (
    FIRST_FRAME_THAT_MAY_STOP,
    FRAME_SAMPLES,
    MAX_FRAMES,
    MAX_TOKENS,
    Settings,
    Signal,
)
from mynah_cluster.engines.seam import Output, Segment, VoiceState
from mynah_cluster.errors import RequestError
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.onnx import memory
from mynah_cluster.runtime.onnx.resident import (
    DeviceState,
    GraphSpec,
    Port,
    PrefixBank,
    Program,
    widths_up_to,
)
from mynah_cluster.runtime.onnx.slots import SlotPool

_WIDEST_PREFILL = 16
_MOST_VOICES = 32  # on the device at once
_NOISE_FRAMES = 25  # drawn at a time: few rows come near their cap, and a draw is not free
_TRIAL_ROUNDS = 3  # the runtime's arena is cut up differently in its first rounds
_NO_END = MAX_FRAMES + 1000
_FRAME = np.dtype((np.void, SAMPLE_BYTES * FRAME_SAMPLES))
_DOWNLOAD = Port((FRAME_SAMPLES + 1,), np.dtype(np.int16))
# What the runtime's arenas come to hold, as measured on the released shapes.
_WORKSPACE_A_ROW, _CACHES_A_PREFILLING_ROW = 10 << 20, 28
_LEARNER_PATIENCE_SECONDS = 0.001
_OVERFLOW = "a value overflowed half precision; speak this text on a CPU worker"


class ResidentEngine:
    """A row is its slot."""

    def __init__(self, card: ModelCard, settings: Settings, slots: int) -> None:
        folder = Path(settings.graphs)
        step, prefill = GraphSpec(folder / "step.onnx"), GraphSpec(folder / "prefill.onnx")
        self.card, self.widest_batch, self._settings = card, slots, settings
        (latent_size,) = step.states["latent"].shape[1:]
        self._prompter = Prompter(settings)
        self._pool = SlotPool(slots)
        self._unread: dict[int, Prompt] = {}  # rows that await prefill
        self._noise = np.zeros((slots, _NOISE_FRAMES, latent_size), np.float32)
        self._rngs: dict[int, np.random.Generator] = {}
        self._deviation = np.zeros((slots, 1), np.float32)
        self._counters = np.zeros((5, slots), np.int32)
        self._prompt, self._frame, self._end, self._cap, self._after_stop = self._counters

        cache, caches = prefill.inputs["prefixes"], 2 * len(self._prompter.voices[0])
        self._longest_voice = cache.shape[1] - MAX_TOKENS - MAX_FRAMES
        widest, device = min(slots, _WIDEST_PREFILL), self.card.device
        voices = min(slots, _MOST_VOICES)
        replays = "cuda_graphs" in self.card.perf_options
        weights = (folder / "resident.weights").stat().st_size
        needs = memory.MemoryEstimate(
            fixed=weights + (voices * caches + widest * _CACHES_A_PREFILLING_ROW) * cache.size,
            a_slot=sum(port.size for port in step.states.values()) + _WORKSPACE_A_ROW,
        )
        with memory.for_slots(slots, needs, device):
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
            self._try_every_width()

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        return self._prompter.split(text)

    def open(self, segment: Segment) -> int:
        opening = self._prompter.opening(segment)
        self._check_length(positions := opening.voice.shape[3])
        self._unread[slot := self._pool.take()] = opening
        self._deviation[slot] = opening.deviation
        prompt = positions + len(opening.tokens)
        self._counters[:, slot] = prompt, 0, _NO_END, opening.cap, opening.frames_after_stop
        return slot

    def prefill(self, row: int) -> bool:
        """A full batch goes now, within the caller's budget. The next step does what is left."""
        if len(self._unread) >= _WIDEST_PREFILL:
            self._begin_some()
        return True

    def step(self, rows: Sequence[int]) -> list[Output]:
        while self._unread:
            self._begin_some()
        slots = np.array(rows)
        for slot in slots[self._frame[slots] % _NOISE_FRAMES == 0].tolist():
            self._rngs[slot].standard_normal(dtype=np.float32, out=self._noise[slot])
        download = self._step.run(self._upload(slots))
        signals = download[slots, -1]
        silent, finished, capped = self._advance(slots, signals == Signal.STOP)
        pcm = download[:, :-1].view(_FRAME)[:, 0].tolist()  # every row's bytes, in one call
        outputs = list(map(Output, map(pcm.__getitem__, rows)))
        for n in np.flatnonzero(finished).tolist():
            heard = b"" if silent[n] else pcm[rows[n]]
            outputs[n] = Output(heard, finished=True, capped=bool(capped[n]))
        for n in np.flatnonzero(signals == Signal.BROKEN).tolist():
            outputs[n] = Output(b"", failure=_OVERFLOW)
        return outputs

    def close(self, row: int) -> None:
        self._unread.pop(row, None)
        self._counters[:, row] = 0  # it is padding now, whose positions must stay in range
        self._pool.give_back(row)

    def learn(self, kind: SampleKind, sample: bytes) -> Generator[None, None, VoiceState]:
        """On the CPU, in a thread: the state is then a CPU worker's too, and no step waits."""
        lesson = self._learner.submit(self._learnt_on_the_cpu, kind, sample)
        try:
            while not wait([lesson], _LEARNER_PATIENCE_SECONDS).done:
                yield
        finally:
            lesson.cancel()
        self._check_length(lesson.result().frames)
        return lesson.result()

    def _begin_some(self) -> None:
        self._begin([self._unread.popitem() for _ in range(_WIDEST_PREFILL) if self._unread])

    def _begin(self, rows: list[tuple[int, Prompt]]) -> None:
        self._rngs |= {slot: opening.segment.rng() for slot, opening in rows}
        upload = np.zeros((self._prefill.width_for(len(rows)), 4 + MAX_TOKENS), np.float32)
        for line, (slot, opening) in zip(upload, rows, strict=False):
            voice, tokens = self._voices.entry(opening.voice_key, opening.voice), opening.tokens
            line[: 4 + len(tokens)] = slot, voice, opening.voice.shape[3], len(tokens), *tokens
        upload[len(rows) :] = upload[0]  # the padding writes the same slot with the same values
        self._prefill.run(upload)

    def _upload(self, slots: NDArray[np.int64]) -> NDArray[np.float32]:
        width = self._step.width_for(int(slots.max()) + 1)
        upload = np.zeros((width, 3 + self._noise.shape[2]), np.float32)
        upload[slots, 0] = 1
        upload[:, 1] = self._prompt[:width] + self._frame[:width]
        upload[:, 2] = self._frame[:width]
        upload[slots, 3:] = self._noise[slots, self._frame[slots] % _NOISE_FRAMES]
        upload[:, 3:] *= self._deviation[:width]
        return upload

    def _advance(
        self, slots: NDArray[np.int64], stops: NDArray[np.bool_]
    ) -> tuple[NDArray[np.bool_], ...]:
        """Which rows made a frame too many, which have finished, and which of those by the cap."""
        frame, end = self._frame[slots], self._end[slots]
        stops = stops & (end == _NO_END) & (frame >= FIRST_FRAME_THAT_MAY_STOP)
        end = np.where(stops, frame + self._after_stop[slots], end)
        self._frame[slots], self._end[slots] = frame + 1, end
        stopped, at_cap = frame + 1 >= end, frame + 1 == self._cap[slots]
        return frame == end, stopped | at_cap, at_cap & ~stopped

    def _try_every_width(self) -> None:
        """The widest comes first and takes all the memory, so that serving never asks for more."""
        if self.card.device == "cpu":
            return
        opening = self._prompter.opening(Segment("Ready.", voice=0, seed=0))
        *outer, _, head_size = opening.voice.shape
        self._voices.entry(None, np.zeros((*outer, self._longest_voice, head_size), np.float32))
        for _ in range(_TRIAL_ROUNDS):
            for width in reversed(self._prefill.widths):
                self._begin([(0, opening)] * width)
            for width in reversed(self._step.widths):
                self._step.run(self._upload(np.arange(width)))

    def _check_length(self, positions: int) -> None:
        if positions > self._longest_voice:
            raise RequestError(
                f"the voice is {positions * FRAME_SECONDS:.0f} s long, and a GPU worker has room "
                f"for {self._longest_voice * FRAME_SECONDS:.0f} s; clone it from a shorter clip"
            )

    @cached_property
    def _learner(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1, "learn")

    def _learnt_on_the_cpu(self, kind: SampleKind, sample: bytes) -> VoiceState:
        engine = PocketEngine(self.card, self._settings.plain, slots=1, threads=1)
        return backend.finished(engine.learn(kind, sample))
