"""Run this host's workers, and connect them to a router."""

import logging
from argparse import ArgumentParser, Namespace

from mynah_cluster.cli import hosting
from mynah_cluster.cli.options import model_options
from mynah_cluster.cli.reloading import Reloader
from mynah_cluster.cluster import launch
from mynah_cluster.errors import Problems
from mynah_cluster.profiles import evidence

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    hosting.add_worker_arguments(parser)


def run(arguments: Namespace) -> None:
    problems = Problems()
    config, profile = hosting.configure("workers", arguments, problems)
    with problems:
        hosting.require_model(config)
    with problems:
        options = model_options(config)
    with problems:
        router = hosting.endpoint(config)
    with problems:
        shape = hosting.plan_and_claim(config, profile, will_run=not problems.are_found)
    problems.raise_all()

    models = hosting.models(config, options)
    shape = hosting.suited(shape, config, models)
    evidence.warn(profile, models[0].card)
    fleet = hosting.fleet(router, shape, config, options, models)
    launch.run(
        fleet.specs,
        config.heartbeat_timeout,
        on_ready=lambda: log.info("ready: %d worker(s) for %s", len(fleet.specs), router.address),
        drains="worker",
        reloading=Reloader("workers", arguments, config, fleet=fleet),
    )
