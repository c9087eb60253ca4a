"""The depth loop: a small transformer that samples a step's codes one after another.

Classifier-free guidance gives each request two adjacent rows, the conditional one first. A head
mixes the two, and the code that is sampled from its logits is the next input of both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from mynah_cluster.catalog import Precision
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.graph import Graph
from mynah_cluster.runtime.sampling import Draws, Tokens


@dataclass(frozen=True)
class DepthModel:
    """The graphs of a depth loop."""

    body: Graph  # from `embedded` to `hidden`, with a position for each code
    head: Callable[[int], Graph]  # a code's, from a request's `pair` of hidden states to `logits`
    codes: int
    vocabulary: int

    @property
    def width(self) -> int:
        return self.body.inputs["embedded"].channels


@dataclass(frozen=True)
class DepthTables:
    """The embeddings whose sum is the body's input."""

    embeddings: Floats  # [codes, vocabulary, width]
    positions: Floats  # [codes, width]


class DepthLoop(Protocol):
    """A loaded depth loop. The stepwise form and each back end's fused one give the same codes."""

    def sample(self, hidden: Floats, draws: Draws) -> Tokens:
        """Return each request's codes, given the hidden states of its two rows."""


def compile_stepwise(precision: Precision, model: DepthModel, stem: Path) -> None:
    compiler = backend.compiler(precision)
    compiler.compile_stepper(model.body, stem)
    for number in range(model.codes):
        head = model.head(number)
        if head.outputs["logits"].channels != model.vocabulary:
            raise ValueError(f"the head of code {number} does not have {model.vocabulary} logits")
        compiler.compile_stepper(head, _head_stem(stem, number))


class StepwiseDepth:
    """A `DepthLoop` that runs the body and a head for each code, and samples on the host."""

    def __init__(
        self, precision: Precision, stem: Path, tables: DepthTables, rows: int, threads: int
    ) -> None:
        self._tables = tables
        self.body = backend.load_stepper(precision, stem, 2 * rows, threads)
        self.heads = [  # these keep no state, so one slot takes every request as a position
            backend.load_stepper(precision, _head_stem(stem, number), 1, threads)
            for number in range(len(tables.embeddings))
        ]

    def sample(self, hidden: Floats, draws: Draws) -> Tokens:
        x, codes = hidden, []
        for number, embeddings in enumerate(self._tables.embeddings):
            codes.append(draws.sample(self.logits(x, number), number))
            x = embeddings[codes[-1].repeat(2)]
        return np.stack(codes, axis=1)

    def logits(self, x: Floats, number: int) -> Floats:
        """Return the logits of code `number`, from the hidden state or the last code embedded."""
        slots, rows = np.arange(len(x)), len(x) // 2
        if number == 0:
            for slot in range(len(x)):
                self.body.start(slot)
        hidden = self.body.run(slots, {"embedded": x + self._tables.positions[number]})["hidden"]
        return self.heads[number].run([0], {"pair": hidden.reshape(rows, -1)})["logits"]


def _head_stem(stem: Path, number: int) -> Path:
    return stem.with_name(f"{stem.name}-{number}")
