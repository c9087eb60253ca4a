"""How many workers there are, on which CPUs, with what limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mynah_cluster.cluster import placement
from mynah_cluster.errors import ConfigError
from mynah_cluster.host.cpus import Cpus
from mynah_cluster.host.gpus import Gpu
from mynah_cluster.host.machine import Machine
from mynah_cluster.router.core import DEFAULT_FROZEN_SECONDS, Limits

DEFAULT_MAX_BATCH = 8
DEFAULT_SLOTS = 16
DEFAULT_GPU_SLOTS = 256
DEFAULT_CPU_SLOTS = 4  # beside GPUs: about the streams that one core holds
DEFAULT_MAX_QUEUE = 256
PATIENT_QUEUE_SECONDS = 120.0
BRISK_QUEUE_SECONDS = 2.0  # where the operator has stated a capacity, callers should hear of it
_MOST_SLOTS = 1024
_WORKERS_PER_FRONT_DOOR = 16
_GPU_SLOTS_PER_FRONT_DOOR = 256
_GPU_THREADS = 2  # one steps, and the other sends and learns voices


@dataclass(frozen=True)
class ShapeRequest:
    """What the operator asked for. None leaves a number to us."""

    models: int = 1
    workers: int | None = None
    threads: int | None = None
    max_batch: int | None = None
    slots: int | None = None
    max_streams: int | None = None
    max_queue: int = DEFAULT_MAX_QUEUE
    queue_timeout: float | None = None
    heartbeat_timeout: float = DEFAULT_FROZEN_SECONDS
    park_after: float = 5.0
    # With GPUs, the numbers above are their workers', and these add workers on CPUs.
    gpus: tuple[int, ...] | None = None
    cpu_workers: int = 0
    cpu_slots: int = DEFAULT_CPU_SLOTS


@dataclass(frozen=True)
class Shape:
    cpu_sets: list[tuple[int, ...]]  # one for each worker; the models take them in turn
    slots: int
    max_batch: int
    front_doors: int
    limits: Limits
    reserved_cpus: tuple[int, ...] = ()  # for the front door and router; without any they float
    park_after: float = ShapeRequest.park_after
    gpus: tuple[Gpu, ...] = ()  # of the first workers
    cpu_slots: int = DEFAULT_CPU_SLOTS  # of the workers after those

    def slots_of(self, worker: int) -> int:
        return self.cpu_slots if self.gpus and worker >= len(self.gpus) else self.slots


def plan_for(device: str | None, wishes: ShapeRequest, machine: Machine) -> Shape:
    if device == "cuda":
        return plan_with_gpus(wishes, machine.cpus, machine.gpus(), machine.numa_nodes)
    return plan(wishes, machine.cpus)


def plan(wishes: ShapeRequest, cpus: Cpus) -> Shape:
    """Raises ConfigError with every reason why the wishes do not fit."""
    problems = _out_of_range(wishes)
    if wishes.gpus or wishes.cpu_workers:
        problems.append("--gpus and --cpu-workers are for --device cuda")
    threads, max_batch = max(1, wishes.threads or 1), wishes.max_batch or DEFAULT_MAX_BATCH
    workers = max(1, wishes.workers or max(wishes.models, len(cpus.usable) // threads))
    if workers < wishes.models:
        problems.append(
            f"each of {wishes.models} models needs a worker, but --workers is {workers}"
        )
    if workers * threads > len(cpus.usable):
        why = " (one for each model)" if wishes.workers is None and workers > 1 else ""
        problems.append(
            f"{workers} worker(s){why} of {threads} thread(s) need {workers * threads} CPUs, "
            f"but this process has {cpus}"
        )

    slots_needed = math.ceil((wishes.max_streams or 0) / workers)
    slots = wishes.slots or min(_MOST_SLOTS, max(DEFAULT_SLOTS, max_batch, slots_needed))
    if 0 < slots < slots_needed:
        problems.append(
            f"--max-streams {wishes.max_streams} is more than {workers} worker(s) "
            f"of {slots} slot(s) can hold"
        )
    if problems:
        raise ConfigError(*problems)

    return Shape(
        cpu_sets=[cpus.usable[n * threads : (n + 1) * threads] for n in range(workers)],
        slots=slots,
        max_batch=max_batch,
        front_doors=math.ceil(workers / _WORKERS_PER_FRONT_DOOR),
        limits=limits(wishes),
        park_after=wishes.park_after,
    )


def plan_with_gpus(
    wishes: ShapeRequest, cpus: Cpus, present: Sequence[Gpu], nodes: Mapping[int, frozenset[int]]
) -> Shape:
    """One worker for each GPU, on CPUs of its NUMA node, and any CPU workers on those left."""
    limited = limits(wishes)
    gpus, problems = placement.chosen(present, wishes.gpus, wishes.workers), []
    spare = len(cpus.usable) - wishes.cpu_workers
    threads = wishes.threads or (_GPU_THREADS if spare > _GPU_THREADS * len(gpus) else 1)
    if len(gpus) < wishes.models:
        problems.append(f"each of {wishes.models} models needs a GPU, but there are {len(gpus)}")
    if len(gpus) * threads > spare:
        problems.append(
            f"{len(gpus)} GPU worker(s) of {threads} thread(s) and {wishes.cpu_workers} CPU "
            f"worker(s) need {len(gpus) * threads + wishes.cpu_workers} CPUs, "
            f"but this process has {cpus}"
        )
    on_cpus = wishes.cpu_workers * wishes.cpu_slots
    slots_needed = math.ceil(((wishes.max_streams or 0) - on_cpus) / len(gpus))
    slots = wishes.slots or min(
        _MOST_SLOTS, slots_needed if slots_needed > 0 else DEFAULT_GPU_SLOTS
    )
    if slots < slots_needed:
        problems.append(
            f"--max-streams {wishes.max_streams} is more than the "
            f"{len(gpus) * slots + on_cpus} slot(s) can hold"
        )
    if problems:
        raise ConfigError(*problems)

    cpu_sets = placement.near(gpus, threads, cpus.allowed, nodes)
    left = [cpu for cpu in cpus.allowed if all(cpu not in own for own in cpu_sets)]
    doors = len(gpus) * slots / _GPU_SLOTS_PER_FRONT_DOOR
    return Shape(
        cpu_sets=cpu_sets + [(cpu,) for cpu in left[: wishes.cpu_workers]],
        slots=slots,
        max_batch=wishes.max_batch or slots,
        front_doors=math.ceil(doors + wishes.cpu_workers // _WORKERS_PER_FRONT_DOOR),
        limits=limited,
        park_after=wishes.park_after,
        gpus=tuple(gpus),
        cpu_slots=wishes.cpu_slots,
    )


def limits(wishes: ShapeRequest) -> Limits:
    if problems := _out_of_range(wishes):
        raise ConfigError(*problems)
    patience = PATIENT_QUEUE_SECONDS if wishes.max_streams is None else BRISK_QUEUE_SECONDS
    timeout = patience if wishes.queue_timeout is None else wishes.queue_timeout
    return Limits(wishes.max_streams, wishes.max_queue, timeout, wishes.heartbeat_timeout)


def _out_of_range(wishes: ShapeRequest) -> list[str]:
    ranges = {
        "--workers": (wishes.workers, 1, math.inf),
        "--threads": (wishes.threads, 1, math.inf),
        "--max-batch": (wishes.max_batch, 1, _MOST_SLOTS),
        "--slots": (wishes.slots, 1, _MOST_SLOTS),
        "--cpu-workers": (wishes.cpu_workers, 0, math.inf),
        "--cpu-slots": (wishes.cpu_slots, 1, _MOST_SLOTS),
        "--max-streams": (wishes.max_streams, 1, math.inf),
        "--max-queue": (wishes.max_queue, 0, 100_000),
        "--queue-timeout": (wishes.queue_timeout, 0, 86_400),
        "--heartbeat-timeout": (wishes.heartbeat_timeout, 2, 3_600),
        "--park-after": (wishes.park_after, 0, 86_400),
    }
    return [
        f"{flag} must be {f'at least {low}' if high == math.inf else f'from {low} to {high}'}, "
        f"not {value}"
        for flag, (value, low, high) in ranges.items()
        if value is not None and not low <= value <= high
    ]
