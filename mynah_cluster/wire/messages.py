"""The wire messages: MessagePack maps with named keys, which hold durations, never times."""

import math
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from mynah_cluster.catalog import Device, ModelCard, Precision, SampleKind

PROTOCOL = 1
TAKES_PHONEMES = "phonemes"  # what a Speak `requires` if its text has words in IPA

_PART_BYTES = 1 << 20

_Count = Annotated[int, Meta(ge=0)]
_Seconds = Annotated[float, Meta(ge=0)]
_Silence = Annotated[float, Meta(ge=0, le=60)]
_Share = Annotated[float, Meta(gt=0)]


class _Message(Struct, frozen=True, kw_only=True, tag=str.lower):
    """The base of all messages. A message's tag is its class name in lower case."""

    protocol: int = PROTOCOL


class Offer(Struct, frozen=True):
    """A model that a worker will load when it is asked for."""

    card: ModelCard
    size: _Count = 0  # the bytes that it counts against the worker's budget
    is_standby: bool = False  # it is only for requests that no other worker can take

    @property
    def key(self) -> str:
        """Its name in a Ping or a Load. After a reload, two offers may share a model's name."""
        return f"{self.card.name} {self.card.fingerprint}"

    def suits(self, requires: str | None) -> bool:
        if requires == TAKES_PHONEMES:
            return bool(self.card.phonemes)
        return requires in (None, self.card.fingerprint, self.card.state_key)


class Offers(_Message, frozen=True):
    """The models of a worker that loads them on demand: in its Hello, and after each reload."""

    models: Annotated[tuple[Offer, ...], Meta(min_length=1)]  # of one name, the latest is first
    lineup: tuple[str, ...]  # as in a Hello; a model that is not in it has been withdrawn
    budget: Annotated[float, Meta(ge=0)] = math.inf  # for the sizes of those that are loaded
    revision: _Count = 0  # how many reloads have changed its host's models


class Load(_Message, frozen=True):
    """Asks a worker to load one of its offers ahead of need, if that unloads no other."""

    key: str


class Hello(_Message, frozen=True):
    """A worker registers with the router, once it is warm. It has no streams."""

    card: ModelCard
    slots: Annotated[int, Meta(ge=1)]
    pid: int
    host: str
    cpus: tuple[int, ...]
    lineup: tuple[str, ...]  # every model of its host, the default first
    share: Annotated[float, Meta(ge=0.001)] | None = None  # of the streams that its host can hold
    restarts: _Count = 0
    offers: Offers | None = None  # in place of `card` and `lineup`, which older routers read


class Join(_Message, frozen=True):
    """A front door registers, and subscribes to the catalog. It has no streams."""

    host: str = ""
    restarts: _Count = 0


class Ping(_Message, frozen=True):
    """A heartbeat. Both ends send it, since ZeroMQ reports a lost peer only to a sender."""

    memory_bytes: _Count = 0  # a worker's
    loaded: frozenset[str] = frozenset()  # the keys of a worker's offers
    failed: frozenset[str] = frozenset()  # likewise; it tries these again by itself


class Retire(_Message, frozen=True):
    """A worker is draining: it will finish its streams and exit."""


class Refused(_Message, frozen=True):
    """The router rejects a peer's registration."""

    why: str


class Stranger(_Message, frozen=True):
    """The router does not know this peer: its streams are gone, and it must register again."""


class Catalog(_Message, frozen=True):
    """The models that the cluster serves, sent to each front door whenever they change."""

    cards: tuple[ModelCard, ...] = ()
    starting: tuple[str, ...] = ()  # models that no worker has offered yet
    has_default: bool = False  # whether the first card is the default model's
    gone: tuple[str, ...] = ()  # of the cards, the models that have long had no worker
    withdrawn: tuple[str, ...] = ()  # models that a reload has taken out


class Resume(Struct, frozen=True):
    """The segment from whose start a parked or lost stream goes on."""

    segment: _Count = 0
    earlier_bytes: _Count = 0  # before that segment
    repeated_bytes: _Count = 0  # of that segment, which the front door already has
    capped: bool = False  # whether an earlier segment hit the length cap
    was_lost: bool = False  # rather than parked
    alone: bool = False  # workers keep dying in this segment, so nothing may run beside it
    reference: bytes = b""  # the last that a Chunk brought


class Progress(Struct, frozen=True):
    """How far the requests of one text stream have got. It goes from an End to the next Speak."""

    segments: _Count = 0
    pcm_bytes: _Count = 0
    owed_pause: _Silence = 0.0  # before the next segment
    capped: bool = False  # whether any segment hit the length cap
    fingerprint: str | None = None  # of the worker that got this far
    place: str = ""  # the last request's name, under which the router reserves a slot
    sentence_pause: _Silence = 0.0  # the model's own, also owed before the next segment
    reference: bytes = b""  # as in a Chunk, for the next segment


class Speak(_Message, frozen=True):
    """A request to a worker for the audio of a text."""

    stream: str
    model: str
    text: str
    voice: _Count
    seed: _Count
    credit: _Seconds  # of audio that may be sent before the first Credit
    live: bool = True  # whether someone listens as it streams
    language: str | None = None
    temperature: float | None = None
    top_k: int | None = None
    max_steps: _Count | None = None
    pauses: tuple[tuple[_Count, _Silence], ...] = ()  # at offsets into `text`, in order
    segment_pause: _Silence = 0.0  # between segments that have no other pause
    clone: str | None = None  # the key of a cloned voice, which speaks instead of `voice`
    requires: str | None = None  # of the worker: a fingerprint, a state key or TAKES_PHONEMES
    resume: Resume | None = None
    is_open: bool = False  # whether another request may continue this one
    after: Progress | None = None  # of the requests that this one continues
    held: _Seconds = 0.0  # of their audio, that the listener has yet to hear
    timed: bool = False  # whether chunks should bring the times of the words
    mix: tuple[tuple[_Count, _Share], ...] = ()  # voices that speak together instead of `voice`
    speed: Annotated[float, Meta(ge=0.25, le=4)] = 1.0  # the part that the model makes itself
    address: str = ""  # the client's, so that the router can share slots fairly
    connection: str = ""  # names the client's connection, if that can carry several streams
    top_p: float | None = None
    repetition_penalty: float | None = None
    instructions: str = ""
    guidance_scale: float | None = None
    quick_start: bool = True  # whether early audio is worth short segments and small reads


class Learn(_Message, frozen=True):
    """A request to clone a voice. It is placed like a Speak, and answered with StateParts."""

    stream: str
    model: str
    kind: SampleKind
    sample: bytes
    requires: str | None = None
    transcript: str | None = None


class StatePart(_Message, frozen=True):
    """Part of a cloned voice's state, from the worker that made it or to one that needs it."""

    stream: str
    offset: _Count
    size: _Count  # of the whole
    data: bytes
    frames: _Count = 0


def state_parts(stream: str, state: bytes, frames: int = 0) -> Iterator[StatePart]:
    """Split a state of megabytes, which in one message would hold up the audio behind it."""
    for offset in range(0, len(state), _PART_BYTES):
        yield StatePart(stream, offset, len(state), state[offset : offset + _PART_BYTES], frames)


class Retain(_Message, frozen=True):
    """The cloned voices that exist. Workers drop the others from their caches."""

    clones: frozenset[str]


class Credit(_Message, frozen=True):
    """Lets a worker send this much more audio of a stream."""

    stream: str
    seconds: _Seconds


class Cancel(_Message, frozen=True):
    """Stops a stream, or releases the slot that is reserved for its next request."""

    stream: str


class Reason(StrEnum):
    """Why a stream ended."""

    DONE = "done"
    CAPPED = "capped"  # complete, but `max_steps` or the model's length cap cut something short
    CANCELLED = "cancelled"
    BUSY = "busy"
    LOST = "lost"  # its front door asks again
    PARKED = "parked"  # nobody was reading; its front door asks again once somebody is
    FAILED = "failed"
    REFUSED = "refused"  # the model cannot use a voice's sample, or a request's parameter

    @property
    def is_complete(self) -> bool:
        return self in (Reason.DONE, Reason.CAPPED)


class Word(Struct, frozen=True):
    """A word's times in the audio, counted from the start of the text's first request."""

    text: str
    start: _Seconds
    end: _Seconds


class Chunk(Struct, frozen=True, omit_defaults=True, gc=False):
    """A piece of one stream's audio."""

    stream: str
    segment: _Count  # within the request; a pause belongs to the segment before it, or the first
    pcm: bytes  # at the model's sample rate
    capped: bool = False  # whether any segment so far hit the length cap
    fingerprint: str | None = None  # on a worker's first chunk of the stream
    words: tuple[Word, ...] = ()  # all of the segment's, on one of its chunks
    # What keeps the voice of earlier segments from this one on, if the model has no preset voices.
    reference: bytes = b""


class Step(Struct, frozen=True):
    """One step's batch width and duration, for the metrics."""

    width: _Count
    seconds: _Seconds
    cap_hits: _Count = 0
    model: str = ""  # if the worker has several


class End(Struct, frozen=True):
    """The end of a stream, with its reason."""

    stream: str
    reason: Reason
    detail: str = ""
    progress: Progress | None = None  # if the request was open, and another can continue it


class Report(_Message, frozen=True):
    """The output of one step. A stream's End comes after its chunks, and exactly once."""

    chunks: list[Chunk] = []
    ends: list[End] = []
    parts: list[StatePart] = []
    needs: list[str] = []  # streams that wait for their cloned voice's state
    steps: list[Step] = []
    trials: list[str | None] = []  # the stream that now runs in isolation, or None when that ends

    @property
    def is_empty(self) -> bool:
        return not (
            self.chunks or self.ends or self.parts or self.needs or self.steps or self.trials
        )


class Outcome(_Message, frozen=True):
    """A front door's measurements of one response, for the metrics."""

    model: str
    audio: _Seconds
    first_audio: _Seconds | None  # this and `rtf` are None unless the stream is live
    rtf: _Seconds | None
    stalled: bool
    aborted: bool


QuotaLimit = Literal["streams", "characters_per_minute"]
QUOTA_LIMITS = get_args(QuotaLimit)


class Charge(_Message, frozen=True):
    """A front door counts a stream, or more of its text, against a named API key's limits."""

    query: int
    lease: str  # names the stream, over all its worker requests
    name: str  # the key's name, and never the key
    streams: _Count | None
    characters_per_minute: _Count | None
    characters: _Count  # that are new with this message
    has_begun: bool = False  # so the limit on streams cannot refuse it


class Verdict(_Message, frozen=True):
    """Whether a Charge was within the limits. If not, nothing was charged."""

    query: int
    exceeded: QuotaLimit | None = None
    retry_after: _Seconds = 0.0


class Release(_Message, frozen=True):
    """A named key's stream has ended, or was refused. It brings the totals for the metrics."""

    lease: str
    name: str
    characters: _Count
    audio: _Seconds
    exceeded: QuotaLimit | None = None


class AskMetrics(_Message, frozen=True):
    """A front door asks for an Exposition."""

    query: int


class Exposition(_Message, frozen=True):
    """The cluster's metrics, in reply to AskMetrics."""

    query: int
    text: bytes  # in Prometheus's format


class AskStatus(_Message, frozen=True):
    """A front door asks for a Status."""

    query: int


class WorkerStatus(Struct, frozen=True, omit_defaults=True):
    """One worker's entry in a Status."""

    pid: int
    host: str
    cpus: tuple[int, ...]
    model: str
    slots: int
    active: int
    device: Device
    precision: Precision
    perf_options: tuple[str, ...]
    # Only if it loads models on demand. The fields above then describe the first.
    models: tuple[str, ...] | None = None
    loaded: tuple[str, ...] | None = None


class Status(_Message, frozen=True):
    """The cluster's workers and queue, in reply to AskStatus."""

    query: int
    workers: list[WorkerStatus]
    queued: int
    ended: dict[Reason, int]  # streams since the router started


WorkerRequest = Speak | Learn
Message = (
    (Hello | Join | Ping | Retire | Refused | Stranger | Catalog | Offers | Load)
    | (AskStatus | Status | AskMetrics | Exposition | Outcome)
    | (Charge | Verdict | Release)
    | (WorkerRequest | Credit | Cancel | Report | StatePart | Retain)
)
