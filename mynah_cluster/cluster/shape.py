"""Work out how many workers a host runs, on which CPUs, and with what limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise

from mynah_cluster.cluster import placement
from mynah_cluster.config.declaration import values, violations
from mynah_cluster.config.settings import (
    DEFAULT_GPU_SLOTS,
    DEFAULT_GPU_THREADS,
    DEFAULT_MAX_BATCH,
    DEFAULT_QUEUE_SECONDS,
    DEFAULT_SLOTS,
    MAX_SLOTS,
    SHORT_QUEUE_SECONDS,
    RouterConfig,
    ShapeConfig,
    TimeoutConfig,
    WorkerConfig,
)
from mynah_cluster.errors import ConfigError
from mynah_cluster.host.cpus import Cpus
from mynah_cluster.host.gpus import Gpu
from mynah_cluster.host.machine import Machine
from mynah_cluster.router.core import Limits

DEFAULT_CPU_SLOTS = ShapeConfig.cpu_slots
DEFAULT_MAX_QUEUE = RouterConfig.max_queue
_WORKERS_PER_FRONT_DOOR = 16
_GPU_SLOTS_PER_FRONT_DOOR = 256


@dataclass(frozen=True)
class ShapeRequest(ShapeConfig, WorkerConfig, RouterConfig, TimeoutConfig):
    """The settings that a shape is planned from. Those that are None are chosen to fit the host."""

    models: int = 1


@dataclass(frozen=True)
class Shape(WorkerConfig):
    """A host's planned processes, with the settings that its workers receive."""

    cpu_sets: list[tuple[int, ...]]  # one for each worker; the models take them in turn
    slots: int
    max_batch: int
    front_doors: int
    limits: Limits
    reserved_cpus: tuple[int, ...] = ()  # for the front door and router, else they are not pinned
    _: KW_ONLY
    gpus: tuple[Gpu, ...] = ()  # one for each of the first workers
    cpu_slots: int = DEFAULT_CPU_SLOTS  # the slots of each worker after those

    def slots_of(self, worker: int) -> int:
        return self.cpu_slots if self.gpus and worker >= len(self.gpus) else self.slots


def plan_for(device: str | None, request: ShapeRequest, machine: Machine) -> Shape:
    if device == "cuda":
        return plan_with_gpus(request, machine.cpus, machine.gpus(), machine.numa_nodes)
    return plan(request, machine.cpus)


def plan(request: ShapeRequest, cpus: Cpus) -> Shape:
    """Plan workers on CPUs. Raises ConfigError with every reason why the request does not fit."""
    problems = list(violations(request))
    if request.gpus or request.cpu_workers:
        problems.append("--gpus and --cpu-workers are for --device cuda")
    threads, max_batch = max(1, request.threads or 1), request.max_batch or DEFAULT_MAX_BATCH
    workers = max(1, request.workers or len(cpus.usable) // threads)
    if workers * threads > len(cpus.usable):
        problems.append(
            f"{workers} worker(s) of {threads} thread(s) need {workers * threads} CPUs, "
            f"but this process has {cpus}"
        )

    slots_needed = math.ceil((request.max_streams or 0) / workers)
    slots = request.slots or min(MAX_SLOTS, max(DEFAULT_SLOTS, max_batch, slots_needed))
    if 0 < slots < slots_needed:
        problems.append(
            f"--max-streams {request.max_streams} is more than {workers} worker(s) "
            f"of {slots} slot(s) can hold"
        )
    if problems:
        raise ConfigError(*problems)

    return Shape(
        cpu_sets=[cpus.usable[n * threads : (n + 1) * threads] for n in range(workers)],
        slots=slots,
        max_batch=max_batch,
        front_doors=math.ceil(workers / _WORKERS_PER_FRONT_DOOR),
        limits=limits(request),
        **values(request, WorkerConfig),
    )


def with_threads(shape: Shape, most: int) -> Shape:
    """Share a shape's CPUs evenly among the fewest workers that have at most `most` threads."""
    cpus = [cpu for own in shape.cpu_sets for cpu in own]
    workers = math.ceil(len(cpus) / most)
    ends = [len(cpus) * n // workers for n in range(workers + 1)]
    cpu_sets = [tuple(cpus[start:end]) for start, end in pairwise(ends)]
    front_doors = math.ceil(workers / _WORKERS_PER_FRONT_DOOR)
    return replace(shape, cpu_sets=cpu_sets, front_doors=front_doors)


def plan_with_gpus(
    request: ShapeRequest, cpus: Cpus, present: Sequence[Gpu], nodes: Mapping[int, frozenset[int]]
) -> Shape:
    """Plan one worker for each GPU, on CPUs of its NUMA node, and CPU workers on those left."""
    router_limits = limits(request)
    gpus, problems = placement.chosen(present, request.gpus, request.workers), []
    spare = len(cpus.usable) - request.cpu_workers
    threads = request.threads or (
        DEFAULT_GPU_THREADS if spare > DEFAULT_GPU_THREADS * len(gpus) else 1
    )
    if len(gpus) < request.models:
        problems.append(f"each of {request.models} models needs a GPU, but there are {len(gpus)}")
    if len(gpus) * threads > spare:
        problems.append(
            f"{len(gpus)} GPU worker(s) of {threads} thread(s) and {request.cpu_workers} CPU "
            f"worker(s) need {len(gpus) * threads + request.cpu_workers} CPUs, "
            f"but this process has {cpus}"
        )
    on_cpus = request.cpu_workers * request.cpu_slots
    slots_needed = math.ceil(((request.max_streams or 0) - on_cpus) / len(gpus))
    slots = request.slots or min(MAX_SLOTS, slots_needed if slots_needed > 0 else DEFAULT_GPU_SLOTS)
    if slots < slots_needed:
        problems.append(
            f"--max-streams {request.max_streams} is more than the "
            f"{len(gpus) * slots + on_cpus} slot(s) can hold"
        )
    if problems:
        raise ConfigError(*problems)

    cpu_sets = placement.near(gpus, threads, cpus.allowed, nodes)
    left = [cpu for cpu in cpus.allowed if all(cpu not in own for own in cpu_sets)]
    doors = len(gpus) * slots / _GPU_SLOTS_PER_FRONT_DOOR
    return Shape(
        cpu_sets=cpu_sets + [(cpu,) for cpu in left[: request.cpu_workers]],
        slots=slots,
        max_batch=request.max_batch or slots,
        front_doors=math.ceil(doors + request.cpu_workers // _WORKERS_PER_FRONT_DOOR),
        limits=router_limits,
        gpus=tuple(gpus),
        cpu_slots=request.cpu_slots,
        **values(request, WorkerConfig),
    )


def limits(request: ShapeRequest) -> Limits:
    """Make the router's settings, with the queue's timeout worked out."""
    if problems := list(violations(request)):
        raise ConfigError(*problems)
    default = DEFAULT_QUEUE_SECONDS if request.max_streams is None else SHORT_QUEUE_SECONDS
    return Limits(
        queue_seconds=default if request.queue_timeout is None else request.queue_timeout,
        frozen_seconds=request.heartbeat_timeout,
        **values(request, RouterConfig),
    )
