"""Run a front door, for a router that may be elsewhere."""

import logging
from argparse import ArgumentParser, Namespace

from mynah_cluster.cli import hosting
from mynah_cluster.cli import policy as policies
from mynah_cluster.cli.options import require_at_least
from mynah_cluster.cluster import launch, roles
from mynah_cluster.cluster import shape as shapes
from mynah_cluster.cluster.listener import url_of, workers_up
from mynah_cluster.errors import Problems

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    hosting.add_endpoint_arguments(parser)
    parser.add_argument("--processes", type=int, default=1, metavar="N", help="(%(default)s)")
    hosting.add_process_arguments(parser)
    hosting.add_http_arguments(parser)


def run(arguments: Namespace) -> None:
    problems = Problems()
    with problems:
        require_at_least(arguments, processes=1)
    with problems:
        limits = shapes.limits(hosting.wishes(arguments))
    with problems:
        router = hosting.endpoint(arguments)
    with problems:
        policy = policies.read(arguments)
    with problems:
        listener = hosting.listen(arguments)
    with problems:
        wyoming = policies.listen_for_wyoming(arguments)
    problems.raise_all()

    policies.warn_of_wyoming(wyoming)
    with listener:
        key = next(iter(policy.access.keys), "")
        launch.run(
            [roles.front_door(router, listener, policy, arguments.processes, wyoming=wyoming)],
            limits.frozen_seconds,
            on_ready=lambda: log.info("ready: %s, for %s", url_of(listener), router.address),
            is_serving=lambda: workers_up(listener, key) is not None,
            drains="front door",
            listener=listener,
        )
