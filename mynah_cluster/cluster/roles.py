"""Describe the child processes of each role, for the supervisor to start."""

import socket
from collections.abc import Sequence
from functools import partial
from itertools import cycle, zip_longest

from mynah_cluster.catalog import DEVICES
from mynah_cluster.cluster.shape import Shape
from mynah_cluster.cluster.supervisor import ProcessSpec
from mynah_cluster.config.declaration import values
from mynah_cluster.config.policy import Policy
from mynah_cluster.config.settings import DEFAULT_MAX_BATCH, WorkerConfig
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.host import gpus
from mynah_cluster.host.children import Child
from mynah_cluster.router.core import Limits
from mynah_cluster.wire.keys import BindAddress, Endpoint


def front_door(
    router: Endpoint,
    listener: socket.socket,
    policy: Policy,
    processes: int,
    cpus: Sequence[int] = (),
    wyoming: socket.socket | None = None,
) -> ProcessSpec:
    from mynah_cluster.frontdoor import process

    wyoming_fd = wyoming.fileno() if wyoming else None
    settings = process.FrontDoorSettings(router, listener.fileno(), processes, policy, wyoming_fd)
    fds = [each.fileno() for each in (listener, wyoming) if each]
    start = partial(Child, "front door", process.__name__, settings, cpus=cpus, fds=fds)
    return ProcessSpec("front door", "front door", start)


def router(
    bind: BindAddress, limits: Limits, model_names: Sequence[str] = (), cpus: Sequence[int] = ()
) -> ProcessSpec:
    from mynah_cluster.router import process

    settings = process.RouterSettings(bind, limits, tuple(model_names))
    return ProcessSpec(
        "router", "router", partial(Child, "router", process.__name__, settings, cpus=cpus)
    )


def workers(router: Endpoint, models: Sequence[PreparedModel], shape: Shape) -> list[ProcessSpec]:
    """Assign the models to the workers in turn, and share `max_streams` by their slots."""
    from mynah_cluster.worker import process

    model_names = tuple(dict.fromkeys(model.card.name for model in models))
    streams = shape.limits.max_streams
    all_slots = sum(map(shape.slots_of, range(len(shape.cpu_sets))))
    turns = {device: cycle([m for m in models if m.card.device == device]) for device in DEVICES}
    specs = []
    for number, (cpus, gpu) in enumerate(zip_longest(shape.cpu_sets, shape.gpus)):
        model, slots = next(turns["cuda" if gpu else "cpu"]), shape.slots_of(number)
        max_batch = DEFAULT_MAX_BATCH if shape.gpus and not gpu else shape.max_batch
        settings = process.WorkerSettings(
            *(router, model, model_names, cpus, slots, max_batch),
            share=streams * slots / all_slots if streams else None,
            **values(shape, WorkerConfig),
        )
        name, visible = f"worker {number}", {gpus.VISIBLE: gpu.uuid} if gpu else {}
        start = partial(Child, name, process.__name__, settings, cpus=cpus, environment=visible)
        specs.append(ProcessSpec(name, "worker", start, leaves_first=gpu is not None))
    return specs
