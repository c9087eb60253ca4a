"""Describe the child processes of each role, for the supervisor to start."""

import socket
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, zip_longest
from typing import TYPE_CHECKING

from msgspec.structs import replace

from mynah_cluster.catalog import DEVICES
from mynah_cluster.cluster.conversion import Conversion, Recipe
from mynah_cluster.cluster.shape import Shape
from mynah_cluster.cluster.supervisor import ProcessSpec
from mynah_cluster.config.declaration import values
from mynah_cluster.config.policy import Policy
from mynah_cluster.config.settings import DEFAULT_MAX_BATCH, TimeoutConfig, WorkerConfig
from mynah_cluster.engines import host_memory
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.host import gpus
from mynah_cluster.host.children import Child
from mynah_cluster.router.core import Limits
from mynah_cluster.wire.keys import BindAddress, Endpoint

if TYPE_CHECKING:
    from mynah_cluster.worker.process import WorkerSettings


def front_door(
    router: Endpoint,
    listener: socket.socket,
    policy: Policy,
    processes: int,
    cpus: Sequence[int] = (),
    wyoming: socket.socket | None = None,
    frozen_seconds: float = TimeoutConfig.heartbeat_timeout,
    policy_fd: int | None = None,
) -> ProcessSpec:
    from mynah_cluster.frontdoor import process

    wyoming_fd = wyoming.fileno() if wyoming else None
    settings = process.FrontDoorSettings(
        router, listener.fileno(), processes, policy, wyoming_fd, frozen_seconds, policy_fd
    )
    fds = _given(listener.fileno(), wyoming_fd, policy_fd)
    start = partial(Child, "front door", process.__name__, settings, cpus=cpus, fds=fds)
    return ProcessSpec("front door", "front door", start, gets_spare=True)


def router(
    bind: BindAddress,
    limits: Limits,
    model_names: Sequence[str] = (),
    cpus: Sequence[int] = (),
    lineup_fd: int | None = None,
) -> ProcessSpec:
    from mynah_cluster.router import process

    settings = process.RouterSettings(bind, limits, tuple(model_names), lineup_fd)
    start = partial(Child, "router", process.__name__, settings, cpus=cpus, fds=_given(lineup_fd))
    return ProcessSpec("router", "router", start)


def workers(
    router: Endpoint,
    models: Sequence[PreparedModel],
    shape: Shape,
    recipes: Sequence[Recipe] = (),
    fds: tuple[int, int] | None = None,
) -> list[ProcessSpec]:
    """Assign the models to the workers in turn, and share `max_streams` by their slots.

    With a recipe for each model, one whose converted files are deleted is converted again.
    `fds` are a `Fleet`'s, through which the workers get any further models.
    """
    from mynah_cluster.worker import process

    model_names = tuple(dict.fromkeys(model.card.name for model in models))
    streams = shape.limits.max_streams
    all_slots = sum(map(shape.slots_of, range(len(shape.cpu_sets))))
    turns = {device: cycle([m for m in models if m.card.device == device]) for device in DEVICES}
    conversions = {id(m): Conversion(m, each) for m, each in zip(models, recipes, strict=False)}
    specs, slots_by_model = [], {id(model): list[int]() for model in models}
    for number, (cpus, gpu) in enumerate(zip_longest(shape.cpu_sets, shape.gpus)):
        model, slots = next(turns["cuda" if gpu else "cpu"]), shape.slots_of(number)
        slots_by_model[id(model)].append(slots)
        max_batch = DEFAULT_MAX_BATCH if shape.gpus and not gpu else shape.max_batch
        settings = process.WorkerSettings(
            *(router, model, model_names, cpus, slots, max_batch),
            share=streams * slots / all_slots if streams else None,
            number=number,
            models_fd=fds and fds[0],
            missing_fd=fds and fds[1],
            **values(shape, WorkerConfig),
        )
        name, visible = f"worker {number}", {gpus.VISIBLE: gpu.uuid} if gpu else {}
        child = partial(
            Child, name, process.__name__, cpus=cpus, fds=fds or (), environment=visible
        )
        repair = conversions.get(id(model))
        start = (
            partial(_with_latest, child, settings, repair) if repair else partial(child, settings)
        )
        specs.append(ProcessSpec(name, "worker", start, gpu is not None, repair=repair))
    groups = [
        host_memory.Workers(model.card.name, model.memory, len(own), sum(own))
        for model, own in zip(models, slots_by_model.values(), strict=True)
    ]
    host_memory.require([group for group in groups if group.count])
    return specs


def _given(*fds: int | None) -> list[int]:
    return [fd for fd in fds if fd is not None]


def _with_latest(
    child: Callable[[object, int], Child],
    settings: "WorkerSettings",
    conversion: Conversion,
    restarts: int,
) -> Child:
    """Start a worker on its model's latest conversion."""
    return child(replace(settings, model=conversion.model), restarts)
