"""Run this host's workers, and connect them to a router."""

import logging
from argparse import ArgumentParser, Namespace

from mynah_cluster.cli import hosting
from mynah_cluster.cli.options import model_options
from mynah_cluster.cluster import launch, roles
from mynah_cluster.errors import Problems
from mynah_cluster.profiles import evidence

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    hosting.add_worker_arguments(parser)


def run(arguments: Namespace) -> None:
    problems = Problems()
    config, profile = hosting.configure("workers", arguments, problems)
    with problems:
        shape = hosting.plan_and_claim(config, profile)
    # The default model has a fallback, and the hosts of a cell must not end up with different ones.
    if not (config.model or config.profile or config.invalid & {"model", "profile"}):
        problems.add("name the model, with --model or --profile")
    with problems:
        options = model_options(config)
    with problems:
        router = hosting.endpoint(config)
    problems.raise_all()

    models = hosting.models(config, options)
    shape = hosting.suited(shape, config, models)
    evidence.warn(profile, models[0].card)
    workers = roles.workers(router, models, shape, hosting.recipes(config, options, models))
    launch.run(
        workers,
        config.heartbeat_timeout,
        on_ready=lambda: log.info("ready: %d worker(s) for %s", len(workers), router.address),
        drains="worker",
    )
