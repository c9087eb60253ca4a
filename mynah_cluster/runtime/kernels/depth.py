"""A whole depth loop as one launch: the stepwise loop's tasks, recorded, with a sampler between."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.depth import DepthTables, Guidance, StepwiseDepth
from mynah_cluster.runtime.kernels import native
from mynah_cluster.runtime.kernels.executable import Integers, address
from mynah_cluster.runtime.kernels.sampler import PAIR, SAMPLE
from mynah_cluster.runtime.kernels.stepper import KernelStepper
from mynah_cluster.runtime.sampling import Draws, Tokens

_CACHED_RECORDINGS = 8


@dataclass(frozen=True)
class _Recording:
    """The tasks for one shape of batch, and the arrays that they read and write."""

    tasks: Integers
    prompts: Floats
    pairs: Tokens
    scales: list[Floats]  # each head's input
    draws: Draws
    codes: Tokens  # [codes, requests]
    memory: list[object]  # all else that the tasks point into


class KernelDepth:
    """A `DepthLoop` that uses the stepwise loop's code, weights and tables."""

    def __init__(
        self, stem: Path, stepwise: Path, tables: DepthTables, rows: int, threads: int
    ) -> None:
        parts = StepwiseDepth("mixed", stepwise, tables, rows, threads)
        self._body = cast(KernelStepper, parts.body)
        self._heads = cast(list[KernelStepper], parts.heads)
        self._tables, self._executable = tables, self._body.executable
        self._executable.reserve(max(head.executable.layout.scratch_bytes for head in self._heads))
        self._kernels = native.Library(stem.with_suffix(".o").read_bytes(), self._executable.tile)
        self._recording = functools.lru_cache(_CACHED_RECORDINGS)(self._record)

    def sample(self, hidden: Floats, draws: Draws, guidance: Guidance | None = None) -> Tokens:
        guidance = guidance or self._tables.all_guided(len(hidden))
        rows = guidance.rows
        recording = self._recording(len(guidance.pairs), rows, len(hidden) // rows)
        np.add(hidden, self._tables.positions[0], out=recording.prompts)
        recording.pairs[:] = guidance.pairs
        for scale in recording.scales:
            scale[:] = guidance.scale
        for name, values in vars(draws).items():
            getattr(recording.draws, name)[:] = values
        self._executable.run(recording.tasks, (self, recording))
        return recording.codes.T.copy()

    def _record(self, requests: int, rows: int, prompt: int) -> _Recording:
        count, vocabulary, width = self._tables.embeddings.shape
        noise = np.zeros((count, requests, vocabulary), np.float32)
        limits = np.zeros((2, requests, 1), np.int64)
        draws = Draws(noise, noise[0].copy(), np.zeros((requests, 1), np.float32), *limits)
        pairs, codes = np.zeros((requests, 2), np.int64), np.zeros((count, requests), np.int64)
        for slot in range(rows):
            self._body.start(slot)
        passes = [self._body.record(np.arange(rows), 1 if n else prompt) for n in range(count)]
        heads = [head.record(np.arange(1), frames=requests) for head in self._heads]
        # No pass follows the last code, so its embedding goes nowhere.
        inputs = [launch.inputs["embedded"] for launch, _ in passes]
        inputs.append(np.zeros((rows, width), np.float32))
        memory: list[object] = [passes, heads, inputs]

        def task(kernel: str, *words: int | NDArray[Any]) -> list[int]:
            numbers = (each if isinstance(each, int) else address(each) for each in words)
            memory.append(stored := np.array([self._kernels.address(kernel), *numbers]))
            return [address(stored)]

        tasks: list[Any] = []
        for n, (body, body_tasks) in enumerate(passes):
            (head, head_tasks), hidden = heads[n], body.outputs["hidden"]
            pair = task(PAIR, requests, pairs, hidden[0, -1], hidden[0].size, head.inputs["pair"])
            sample = task(
                SAMPLE,
                *(self._tables.embeddings[n], self._tables.positions[(n + 1) % count]),
                *(requests, pairs, head.outputs["logits"], draws.banned, noise[n]),
                *(draws.temperature, draws.top_k, draws.top_p, codes[n], inputs[n + 1]),
            )
            tasks += [body_tasks.addresses, pair, head_tasks.addresses, sample]
        scales = [head.inputs["scale"] for head, _ in heads]
        return _Recording(np.concatenate(tasks), inputs[0], pairs, scales, draws, codes, memory)


load = KernelDepth
