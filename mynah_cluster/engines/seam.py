"""The engine interface: all that the cluster knows of a model.

A text is cut into segments. Each segment is opened as a row, prefilled in slices, stepped together
with whichever other rows are due, and closed. A row's audio must depend on its `Segment` alone:
never on its neighbours, its slot or the clock.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np
from msgspec import Struct

from mynah_cluster.catalog import DEVICES, PRECISIONS, Device, ModelCard, Precision, SampleKind
from mynah_cluster.config.settings import DEFAULT_GPU_SLOTS
from mynah_cluster.config.settings import MAX_FLOW_STEPS as MAX_FLOW_STEPS
from mynah_cluster.engines.perf import MODES
from mynah_cluster.errors import ModelError, quoted
from mynah_cluster.runtime.arrays import Floats as Floats

Row = TypeVar("Row")
Waiting = AbstractContextManager[object]


@dataclass(frozen=True)
class VoiceState:
    """A cloned voice, as the model state computed from a sample of it."""

    state: bytes = field(repr=False)  # in the engine's own layout; valid for these weights only
    frames: int  # the length of the prompt, in frames of 80 ms


@dataclass(frozen=True)
class Clone:
    """A cloned voice's state, with a key by which workers cache it."""

    key: str  # equal keys stand for equal states
    state: bytes = field(repr=False, compare=False)


@dataclass(frozen=True)
class Segment:
    """One piece of text to synthesise, with its voice and sampling parameters."""

    text: str
    voice: int
    seed: int
    number: int = 0
    language: str | None = None
    temperature: float | None = None
    top_k: int | None = None
    clone: Clone | None = None  # replaces `voice`
    mix: tuple[tuple[int, float], ...] = ()  # voices and weights that sum to 1; replaces `voice`
    speed: float = 1.0  # within the card's `own_speeds`
    top_p: float | None = None
    repetition_penalty: float | None = None
    instructions: str = ""  # how to speak, in words
    guidance_scale: float | None = None
    reference: bytes = field(default=b"", repr=False)  # the last that an earlier segment gave

    def rng(self) -> np.random.Generator:
        """Return the segment's own generator, so that a resume need not repeat earlier segments."""
        return np.random.default_rng([self.seed, self.number])


class Output(Struct, frozen=True, gc=False):
    """The result of one step for one row. `audio` may be empty, and may already be PCM."""

    audio: Floats | bytes
    finished: bool = False
    capped: bool = False  # finished by the model's length cap, not by its own stop
    failure: str | None = None  # an error of this row alone; the rest of the batch continues
    # From a model with no preset voices, when finished: what keeps this voice in later segments.
    reference: bytes = b""


NOT_FINITE = Output(
    b"", failure="its values overflowed half precision, or a voice or a weight is damaged"
)


class NoRoomYet(Exception):
    """The memory that rows share is full. The segment can be opened once others have ended."""


class Engine(Protocol[Row]):
    """A loaded model that synthesises segments in batched steps."""

    card: ModelCard
    widest_batch: int  # the largest batch size that is worth running

    def split(self, text: str, language: str | None = None) -> Iterator[str]:
        """Cut a text into segments that the model can speak."""

    def open(self, segment: Segment) -> Row:
        """Take a slot for a segment. It may raise NoRoomYet."""

    def prefill(self, row: Row) -> bool:
        """Do one bounded slice of the work before the first step. Return True when it is done."""

    def step(self, rows: Sequence[Row]) -> list[Output]:
        """Advance these rows by one bounded step. Open rows that are left out keep their state."""

    def close(self, row: Row) -> None:
        """Free the row's slot, finished or not."""


class Learner(Protocol):
    """An engine that can clone voices, as its card's `clones_from` declares."""

    def learn(self, kind: SampleKind, sample: bytes) -> Generator[None, None, VoiceState]:
        """Compute a voice's state from a sample, yielding after each bounded slice of work.

        It holds one slot meanwhile, and raises RequestError for a bad sample.
        """


class TranscriptLearner(Protocol):
    """Takes the place of `Learner` for an engine whose card says that it `needs_transcript`."""

    def learn_transcribed(self, clip: bytes, transcript: str) -> Generator[None, None, VoiceState]:
        """Do as `Learner.learn` does, given a clip and its words."""


@runtime_checkable
class Instructable(Protocol):
    """An engine that follows instructions, and has room for only so many."""

    def check_instructions(self, instructions: str) -> None:
        """Raise RequestError if they do not fit. It is called before a request makes any audio."""


@runtime_checkable
class RampedSplitter(Protocol):
    """An engine that cannot stream within a segment, so it keeps a text's first segments short."""

    def split_ramped(self, text: str, language: str | None, earlier: int) -> Iterator[str]:
        """Cut a text into segments, in place of `split`. `earlier` segments came before it."""


@runtime_checkable
class WordTimer(Protocol):
    """An engine that knows exact word times. For other engines they are estimated."""

    def word_times(self, row: Any) -> Sequence[tuple[float, float]] | None:
        """Return the start and end of each of `segment.text.split()`, in seconds, or None.

        It is called once, after the prefill, and only if the request wants word times.
        """


@runtime_checkable
class Overlapping(Protocol):
    """An engine whose step mostly waits for a device, so that the host can work meanwhile."""

    def step_overlapped(self, rows: Sequence[Any], waiting: Waiting) -> list[Output]:
        """Do as `step` does, and be inside `waiting` only while blocked with the GIL released.

        Another thread may then call `split` and `prepare`, but nothing else.
        """

    def prepare(self, segment: Segment) -> object:
        """Do the part of `open` that needs no slot and no device. The result may go unused."""

    def open_prepared(self, prepared: Any) -> Any:
        """Do the rest of `open`. After NoRoomYet it is given the same again."""


AnyEngine = Engine[Any]


@dataclass(frozen=True)
class ModelOptions:
    """The settings that decide how a model is converted and run."""

    precision: Precision | None = None  # None leaves it to the engine
    flow_steps: int = 1
    device: Device = "cpu"
    perf: frozenset[str] = frozenset()  # from `perf.OPTIONS`

    def applied(self, *offered: str) -> tuple[str, ...]:
        """Return the options that take effect, of a model's own and its device's."""
        of_the_device = ["cuda_graphs"] if self.device == "cuda" else []
        return tuple(sorted(self.perf.intersection([*offered, *of_the_device])))


def wrong_choices(given: Mapping[str, object], spell: Callable[[str], str] = str) -> Iterator[str]:
    """Yield an error for each invalid `device`, `precision` or `perf_mode`, named by `spell`."""
    for name, choices in {"device": DEVICES, "precision": PRECISIONS, "perf_mode": MODES}.items():
        if given[name] not in (None, *choices):
            listed = f"{', '.join(choices[:-1])} or {choices[-1]}"
            yield f"{spell(name)} must be {listed}, not {quoted(given[name])}"


def cpu_only_error(model: str) -> ModelError:
    """Return the error for requesting f16 or a GPU from a model that supports neither."""
    return ModelError(f"{model} has no f16 form, so it runs on a CPU only")


class HostMemory(Struct, frozen=True):
    """The bytes of RAM that a model needs. A small model leaves them at zero."""

    shared: int = 0  # by all of a host's workers
    a_worker: int = 0
    a_slot: int = 0


class PreparedModel(Struct, frozen=True):
    """A model that is downloaded, checked and converted: all that a worker needs to load it."""

    engine: str
    card: ModelCard
    settings: dict[str, Any]  # the engine's own, as plain JSON values
    memory: HostMemory = HostMemory()
    threads: int = 1  # the most for a worker, where the operator leaves the shape open
    gpu_slots: int = DEFAULT_GPU_SLOTS  # likewise


@dataclass(frozen=True)
class Listing:
    """A line of `mynah models`."""

    name: str
    language: str
    note: str
    downloaded: bool
