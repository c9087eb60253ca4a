"""The processes of each role."""

import socket
from collections.abc import Sequence
from functools import partial

from mynah_cluster.cluster.shape import Shape
from mynah_cluster.cluster.supervisor import Post
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.frontdoor.policy import Policy
from mynah_cluster.host.children import Child
from mynah_cluster.router.core import Limits
from mynah_cluster.wire.keys import Doorway, Endpoint


def front_door(
    router: Endpoint,
    listener: socket.socket,
    policy: Policy,
    processes: int,
    cpus: Sequence[int] = (),
    wyoming: socket.socket | None = None,
) -> Post:
    from mynah_cluster.frontdoor import process

    wyoming_fd = wyoming.fileno() if wyoming else None
    settings = process.FrontDoorSettings(router, listener.fileno(), processes, policy, wyoming_fd)
    fds = [each.fileno() for each in (listener, wyoming) if each]
    start = partial(Child, "front door", process.__name__, settings, cpus=cpus, fds=fds)
    return Post("front door", "front door", start)


def router(
    doorway: Doorway, limits: Limits, lineup: Sequence[str] = (), cpus: Sequence[int] = ()
) -> Post:
    from mynah_cluster.router import process

    settings = process.RouterSettings(doorway, limits, tuple(lineup))
    return Post("router", "router", partial(Child, "router", process.__name__, settings, cpus=cpus))


def workers(router: Endpoint, models: Sequence[PreparedModel], shape: Shape) -> list[Post]:
    from mynah_cluster.worker import process

    lineup, streams = tuple(model.card.name for model in models), shape.limits.max_streams
    posts = []
    for number, cpus in enumerate(shape.cpu_sets):
        settings = process.WorkerSettings(
            *(router, models[number % len(models)], lineup, cpus, shape.slots, shape.max_batch),
            share=streams / len(shape.cpu_sets) if streams else None,
            park_after=shape.park_after,
        )
        name = f"worker {number}"
        posts.append(
            Post(name, "worker", partial(Child, name, process.__name__, settings, cpus=cpus))
        )
    return posts
