"""A profile's TOML, as types. Each format only adds optional keys to the one before."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from mynah_cluster.catalog import Precision
from mynah_cluster.config.settings import PerfMode, ShapeConfig

FORMAT = 2  # which added the evidence's fingerprint, checksum, model and shape
QUALIFYING_SECONDS = 1800
FEWEST_REQUESTS = 20  # below this, a 95th percentile is simply the worst case

_Count = Annotated[int, Meta(ge=1)]
_Index = Annotated[int, Meta(ge=0)]
_Amount = Annotated[float, Meta(ge=0)]


class Hardware(Struct, frozen=True, kw_only=True):
    """The minimum hardware that a host must have."""

    cpu: str = ""  # for the reader; not checked
    architecture: str | None = None
    instruction_sets: tuple[str, ...] = ()
    cpus: _Count = 1
    physical_cores: _Count = 1
    memory_gib: _Amount = 0.0
    open_files: _Count = 1024
    gpu: str = ""  # for the reader; not checked
    gpu_memory_gib: _Amount = 0.0  # of each GPU


class Model(Struct, frozen=True, kw_only=True):
    """The model that is served, and how it is run."""

    name: str
    precision: Precision
    flow_steps: _Count = 1


class Shape(Struct, frozen=True, kw_only=True):
    """The number, size and placement of the workers."""

    workers: _Count
    threads: _Count = 1
    max_batch: _Count
    slots: _Count
    cpu_sets: tuple[tuple[_Index, ...], ...] = ()  # one for each worker
    reserved_cpus: tuple[_Index, ...] = ()  # for the front door and the router
    numa_node: _Index | None = None
    gpus: tuple[_Index, ...] = ()  # one for each worker, as nvidia-smi numbers them
    cpu_workers: _Index = 0  # in addition to the GPU workers
    cpu_slots: _Count = ShapeConfig.cpu_slots
    perf_mode: PerfMode = "off"
    perf_options: dict[str, bool] = {}  # each overrides the mode

    @property
    def all_slots(self) -> int:
        return self.workers * self.slots + self.cpu_workers * self.cpu_slots


class Gates(Struct, frozen=True, kw_only=True):
    """The highest figures with which a soak passes."""

    rtf_p95: Annotated[float, Meta(gt=0, lt=1)] = 0.9
    first_audio_p95_ms: _Amount = 500.0
    prebuffer_p95_ms: _Amount = 500.0


class Evidence(Struct, frozen=True, kw_only=True):
    """The results of the soak that supports the profile's status."""

    streams: _Count
    seconds: _Count
    verdict: str
    requests: _Index
    throughput: _Amount
    rtf_p95: _Amount
    first_audio_p95_ms: _Amount
    prebuffer_p95_ms: _Amount
    stalls: _Index
    weights: str
    verify: Literal["passed", "failed", "not run"] = "not run"
    bank: str
    commit: str
    fingerprint: str | None = None  # of the model that was served
    checksum: str | None = None  # of the values above
    model: Model | None = None  # the profile's tables, as they were measured
    shape: Shape | None = None


class Profile(Struct, frozen=True, kw_only=True):
    """A whole profile file."""

    format: int
    description: str = ""
    status: Literal["unqualified", "screened", "qualified"] = "unqualified"
    hardware: Hardware = Hardware()
    model: Model
    shape: Shape
    gates: Gates = Gates()
    evidence: Evidence | None = None

    @property
    def earned_streams(self) -> int | None:
        """The number of streams that the soak held, unless the profile is unqualified."""
        return self.evidence.streams if self.evidence and self.status != "unqualified" else None
