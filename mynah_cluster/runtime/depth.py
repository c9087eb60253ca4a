"""The depth loop: a small transformer that samples a step's codes one after another.

Classifier-free guidance gives a request two rows: a conditional and an unconditional one. A head
mixes the two, and the code that is sampled from its logits is the next input of both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from mynah_cluster.catalog import Precision
from mynah_cluster.runtime import backend, layers
from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.graph import Graph, Tensor
from mynah_cluster.runtime.sampling import Draws, Tokens
from mynah_cluster.runtime.stepper import Stepper


def guided(width: int) -> Tensor:
    """Declare a head's input: the mix of a request's two hidden states, by its guidance scale.

    Ahead of a linear layer that equals the mix of their logits, and is cheaper.
    """
    conditional, unconditional = layers.halves(layers.sequence("pair", 2 * width))
    return unconditional + (conditional - unconditional) * layers.sequence("scale", 1)


@dataclass(frozen=True)
class Guidance:
    """Which rows of a batch belong to each request, and how they are mixed."""

    pairs: Tokens  # [requests, 2]: the conditional row and the unconditional, or one row twice
    scale: Floats  # [requests, 1]

    @classmethod
    def of(cls, scales: Sequence[float | None]) -> Self:
        """Lay out each request's rows in turn. A request with no scale has only one."""
        counts = np.array([1 if scale is None else 2 for scale in scales])
        ends = counts.cumsum()
        factors = [[1 if scale is None else scale] for scale in scales]
        return cls(np.stack([ends - counts, ends - 1], axis=1), np.array(factors, np.float32))

    @property
    def rows(self) -> int:
        return int(self.pairs[-1, 1]) + 1

    @property
    def owners(self) -> Tokens:
        """The request of each row."""
        return np.arange(len(self.pairs)).repeat(np.ptp(self.pairs, axis=1) + 1)

    def logits(self, head: Stepper, hidden: Floats) -> Floats:
        """Run a head that takes `guided`. It keeps no state, so requests can be its positions."""
        pair = hidden[self.pairs].reshape(len(self.pairs), -1)
        return head.run([0], {"pair": pair, "scale": self.scale})["logits"]


@dataclass(frozen=True)
class DepthModel:
    """The graphs of a depth loop."""

    body: Graph  # from `embedded` to `hidden`
    head: Callable[[int], Graph]  # a code's, from `guided` to `logits`
    codes: int
    vocabulary: int
    prompt: int = 1  # the positions that a row is given before its first code

    @property
    def width(self) -> int:
        return self.body.inputs["embedded"].channels

    @property
    def hidden_width(self) -> int:
        return self.body.outputs["hidden"].channels


@dataclass(frozen=True)
class DepthTables:
    """The embeddings whose sum is the body's input, and the default guidance."""

    embeddings: Floats  # [codes, vocabulary, width]
    positions: Floats  # [codes, width]: added to the input of the pass for each code
    scale: float = 1.0  # of the guidance, for a model in which every request has the same

    def all_guided(self, rows: int) -> Guidance:
        return Guidance.of([self.scale] * (rows // 2))


class DepthLoop(Protocol):
    """A loaded depth loop. The stepwise form and each back end's fused one give the same codes."""

    def sample(self, hidden: Floats, draws: Draws, guidance: Guidance | None = None) -> Tokens:
        """Return each request's codes, given each row's prompt. By default a request has two."""


def compile_stepwise(precision: Precision, model: DepthModel, stem: Path) -> None:
    compiler = backend.compiler(precision)
    compiler.compile_stepper(model.body, stem)
    for number in range(model.codes):
        head = model.head(number)
        if head.outputs["logits"].channels != model.vocabulary:
            raise ValueError(f"the head of code {number} does not have {model.vocabulary} logits")
        compiler.compile_stepper(head, _head_stem(stem, number))


def load(
    precision: Precision,
    stem: Path,
    fused: str | None,
    tables: DepthTables,
    requests: int,
    threads: int,
) -> DepthLoop:
    """Load the stepwise loop at `stem`, or else the fused one, if its files are given."""
    if fused:
        return backend.load_fused_depth(precision, Path(fused), stem, tables, requests, threads)
    return StepwiseDepth(precision, stem, tables, requests, threads)


class StepwiseDepth:
    """A `DepthLoop` that runs the body and a head for each code, and samples on the host."""

    def __init__(
        self, precision: Precision, stem: Path, tables: DepthTables, rows: int, threads: int
    ) -> None:
        self._tables = tables
        self.body = backend.load_stepper(precision, stem, 2 * rows, threads)
        self.heads = [
            backend.load_stepper(precision, _head_stem(stem, number), 1, threads)
            for number in range(len(tables.embeddings))
        ]

    def sample(self, hidden: Floats, draws: Draws, guidance: Guidance | None = None) -> Tokens:
        guidance = guidance or self._tables.all_guided(len(hidden))
        x, owners, codes = hidden, guidance.owners, []
        for number, embeddings in enumerate(self._tables.embeddings):
            codes.append(draws.sample(self.logits(x, number, guidance), number))
            x = embeddings[codes[-1][owners]]
        return np.stack(codes, axis=1)

    def logits(self, x: Floats, number: int, guidance: Guidance | None = None) -> Floats:
        """Return the logits of code `number`, from the prompts or the last code embedded."""
        guidance = guidance or self._tables.all_guided(len(x))
        rows = guidance.rows
        if number == 0:
            for slot in range(rows):
                self.body.start(slot)
        embedded = x + self._tables.positions[number]
        hidden = self.body.run(np.arange(rows), {"embedded": embedded})["hidden"]
        last = hidden.reshape(rows, -1, hidden.shape[1])[:, -1]
        return guidance.logits(self.heads[number], last)


def _head_stem(stem: Path, number: int) -> Path:
    return stem.with_name(f"{stem.name}-{number}")
