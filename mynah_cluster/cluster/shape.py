"""How many workers there are, on which CPUs, with what limits."""

import math
from dataclasses import dataclass

from mynah_cluster.errors import ConfigError
from mynah_cluster.host.cpus import Cpus
from mynah_cluster.router.core import DEFAULT_FROZEN_SECONDS, Limits

DEFAULT_MAX_BATCH = 8
DEFAULT_SLOTS = 16
DEFAULT_MAX_QUEUE = 256
PATIENT_QUEUE_SECONDS = 120.0
BRISK_QUEUE_SECONDS = 2.0  # where the operator has stated a capacity, callers should hear of it
_MOST_SLOTS = 1024
_WORKERS_PER_FRONT_DOOR = 16


@dataclass(frozen=True)
class Wishes:
    """What the operator asked for. None leaves a number to us."""

    models: int = 1
    workers: int | None = None
    threads: int = 1
    max_batch: int = DEFAULT_MAX_BATCH
    slots: int | None = None
    max_streams: int | None = None
    max_queue: int = DEFAULT_MAX_QUEUE
    queue_timeout: float | None = None
    heartbeat_timeout: float = DEFAULT_FROZEN_SECONDS
    park_after: float = 5.0


@dataclass(frozen=True)
class Shape:
    cpu_sets: list[tuple[int, ...]]  # one for each worker; the models take them in turn
    slots: int
    max_batch: int
    front_doors: int
    limits: Limits
    reserved_cpus: tuple[int, ...] = ()  # for the front door and router; without any they float
    park_after: float = Wishes.park_after


def plan(wishes: Wishes, cpus: Cpus) -> Shape:
    """Raises ConfigError with every reason why the wishes do not fit."""
    problems = _out_of_range(wishes)
    threads = max(1, wishes.threads)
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
    slots = wishes.slots or min(_MOST_SLOTS, max(DEFAULT_SLOTS, wishes.max_batch, slots_needed))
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
        max_batch=wishes.max_batch,
        front_doors=math.ceil(workers / _WORKERS_PER_FRONT_DOOR),
        limits=limits(wishes),
        park_after=wishes.park_after,
    )


def limits(wishes: Wishes) -> Limits:
    if problems := _out_of_range(wishes):
        raise ConfigError(*problems)
    patience = PATIENT_QUEUE_SECONDS if wishes.max_streams is None else BRISK_QUEUE_SECONDS
    timeout = patience if wishes.queue_timeout is None else wishes.queue_timeout
    return Limits(wishes.max_streams, wishes.max_queue, timeout, wishes.heartbeat_timeout)


def _out_of_range(wishes: Wishes) -> list[str]:
    ranges = {
        "--workers": (wishes.workers, 1, math.inf),
        "--threads": (wishes.threads, 1, math.inf),
        "--max-batch": (wishes.max_batch, 1, _MOST_SLOTS),
        "--slots": (wishes.slots, 1, _MOST_SLOTS),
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
