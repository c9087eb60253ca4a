"""The router's record of one connected worker."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from mynah_cluster.router.worker_models import WorkerModels
from mynah_cluster.wire.messages import Hello, WorkerStatus

Peer = bytes
Location = tuple[str, tuple[int, ...]]


@dataclass(eq=False)
class Worker:
    """A worker's registration, its models and its streams."""

    peer: Peer
    hello: Hello
    heard_at: float
    streams: set[str] = field(default_factory=set)
    kept: int = 0  # slots reserved for requests that will continue one of its streams
    last_placement: int = 0
    is_retiring: bool = False
    on_trial: str | None = None  # the stream that it is running in isolation
    memory_bytes: int = 0
    models: WorkerModels = field(init=False)

    def __post_init__(self) -> None:
        self.models = WorkerModels(self.hello)

    @cached_property
    def capacity(self) -> float:
        return min(self.hello.share or math.inf, self.hello.slots)

    @property
    def taken(self) -> int:
        return len(self.streams) + self.kept

    @property
    def load(self) -> float:
        return self.taken / self.capacity

    @cached_property
    def location(self) -> Location:
        """Its host and CPUs, which its replacement will have too."""
        return self.hello.host, self.hello.cpus

    @property
    def status(self) -> WorkerStatus:
        hello, models = self.hello, self.models
        card = models.offers.models[0].card
        status = WorkerStatus(
            *(hello.pid, hello.host, hello.cpus, card.name, hello.slots, len(self.streams)),
            *(card.device, card.precision, card.perf_options),
        )
        if models.is_on_demand:
            return replace(status, models=tuple(models.own), loaded=tuple(models.loaded_names))
        return status
