"""The one interface between the cluster and a model.

A text is cut into segments. Each segment is opened as a row, prefilled in slices, stepped together
with whichever other rows are due, and closed. A row's audio must depend on its `Segment` alone:
never on its neighbours, its slot or the clock.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
from msgspec import Struct

from mynah_cluster.catalog import DEVICES, PRECISIONS, Device, ModelCard, Precision, SampleKind
from mynah_cluster.engines.perf import MODES
from mynah_cluster.errors import ModelError, quoted
from mynah_cluster.runtime.arrays import Floats as Floats

Row = TypeVar("Row")

MAX_FLOW_STEPS = 32


@dataclass(frozen=True)
class VoiceState:
    """What a model made of a sample of a voice."""

    state: bytes = field(repr=False)  # in the engine's own layout, and of these weights only
    frames: int  # of 80 ms, that it heard


@dataclass(frozen=True)
class Clone:
    key: str  # equal keys stand for equal states
    state: bytes = field(repr=False, compare=False)


@dataclass(frozen=True)
class Segment:
    text: str
    voice: int
    seed: int
    number: int = 0
    language: str | None = None
    temperature: float | None = None
    top_k: int | None = None
    clone: Clone | None = None  # speaks instead of `voice`
    mix: tuple[tuple[int, float], ...] = ()  # voices and weights that sum to 1; replaces `voice`
    speed: float = 1.0  # within the card's `own_speeds`

    def rng(self) -> np.random.Generator:
        """The segment's own randomness, so that it can be spoken again without those before it."""
        return np.random.default_rng([self.seed, self.number])


class Output(Struct, frozen=True, gc=False):
    """What one step made for one row. `audio` may be empty, and may already be PCM."""

    audio: Floats | bytes
    finished: bool = False
    capped: bool = False  # finished by the model's length cap, not by its own stop
    failure: str | None = None  # why this row cannot go on, though its neighbours can


class Engine(Protocol[Row]):
    card: ModelCard
    widest_batch: int  # the most rows that are worth stepping together

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        """Cut a text into segments that the model can speak."""

    def open(self, segment: Segment) -> Row:
        """Take a slot for a segment."""

    def prefill(self, row: Row) -> bool:
        """Do one bounded slice of the work before the first step. True when none is left."""

    def step(self, rows: Sequence[Row]) -> list[Output]:
        """Advance these rows by one bounded step. Open rows that are left out keep their state."""

    def close(self, row: Row) -> None:
        """Free the row's slot, finished or not."""


class Learner(Protocol):
    """An engine whose card has something in `clones_from`."""

    def learn(self, kind: SampleKind, sample: bytes) -> Generator[None, None, VoiceState]:
        """Yields after each bounded slice, and holds one slot. A bad sample is a RequestError."""


@runtime_checkable
class RampedSplitter(Protocol):
    """An engine that makes a segment's audio all at once, so a text's first ones must be short."""

    def split_ramped(self, text: str, language: str | None, earlier: int) -> Iterator[str]:
        """Used instead of `split`. The request has had `earlier` segments before this text."""


@runtime_checkable
class WordTimer(Protocol):
    """An engine that knows its durations. The times of any other's words are estimated."""

    def word_times(self, row: Any) -> Sequence[tuple[float, float]] | None:
        """When each of `segment.text.split()` starts and ends, in seconds of the row's audio.

        Asked once, after the prefill, and only for a listener that wants them. None if unknown.
        """


AnyEngine = Engine[Any]


@dataclass(frozen=True)
class ModelOptions:
    precision: Precision | None = None  # None leaves it to the engine
    flow_steps: int = 1
    device: Device = "cpu"
    perf: frozenset[str] = frozenset()  # from `perf.OPTIONS`


def wrong_choices(given: Mapping[str, object], spell: Callable[[str], str] = str) -> Iterator[str]:
    """Of `device`, `precision` and `perf_mode`, each spelt as its user knows it."""
    for name, choices in {"device": DEVICES, "precision": PRECISIONS, "perf_mode": MODES}.items():
        if given[name] not in (None, *choices):
            listed = f"{', '.join(choices[:-1])} or {choices[-1]}"
            yield f"{spell(name)} must be {listed}, not {quoted(given[name])}"


def refuse_mixed(options: ModelOptions, engine: str) -> None:
    """For an engine that does not run on our kernels, ahead of any download."""
    if options.precision == "mixed":
        raise ModelError(
            f"{engine} has no mixed form, as it does not run on our kernels; "
            "leave --precision out, or choose int8 or f32"
        )


def cpu_only_error(model: str) -> ModelError:
    """Return the error for asking f16, or a GPU, of a model that has no such form."""
    return ModelError(f"{model} has no f16 form, so it runs on a CPU only; serve Pocket")


class PreparedModel(Struct, frozen=True):
    """A model that is downloaded, checked and converted: all that a worker needs to load it."""

    engine: str
    card: ModelCard
    settings: dict[str, Any]  # the engine's own, as plain JSON values


@dataclass(frozen=True)
class Listing:
    """A line of `mynah models`."""

    name: str
    language: str
    note: str
    downloaded: bool
