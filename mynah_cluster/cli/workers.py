"""Run this host's workers, for a router that may be elsewhere."""

import logging
from argparse import ArgumentParser, Namespace

from mynah_cluster.cli import hosting
from mynah_cluster.cli.options import model_options
from mynah_cluster.cluster import launch, roles
from mynah_cluster.errors import Problems

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    hosting.add_endpoint_arguments(parser)
    hosting.add_worker_arguments(parser)
    hosting.add_process_arguments(parser)


def run(arguments: Namespace) -> None:
    problems = Problems()
    with problems:
        shape = hosting.shape(arguments)
    if not (arguments.model or arguments.profile):
        problems.add("name the model, with --model or --profile")  # no host may fall back alone
    with problems:
        options = model_options(arguments)
    with problems:
        router = hosting.endpoint(arguments)
    problems.raise_all()

    workers = roles.workers(router, hosting.models(arguments, options), shape)
    launch.run(
        workers,
        shape.limits.frozen_seconds,
        on_ready=lambda: log.info("ready: %d worker(s) for %s", len(workers), router.address),
        drains="worker",
    )
