"""Run a front door (the HTTP, WebSocket and Wyoming server), and connect it to a router."""

import logging
from argparse import ArgumentParser, Namespace

from mynah_cluster.cli import hosting
from mynah_cluster.cli import policy as policies
from mynah_cluster.cli.reloading import FrontDoor, Reloader
from mynah_cluster.cluster import launch, roles
from mynah_cluster.cluster.listener import url_of, workers_up
from mynah_cluster.config.flags import add_command_flags
from mynah_cluster.errors import Problems

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add_command_flags(parser, "frontdoor")


def run(arguments: Namespace) -> None:
    problems = Problems()
    config, _ = hosting.configure("frontdoor", arguments, problems)
    with problems:
        router = hosting.endpoint(config)
    with problems:
        policy = policies.read(config)
    with problems:
        listener = hosting.listen(config)
    with problems:
        wyoming = policies.listen_for_wyoming(config)
    problems.raise_all()

    policies.warn_of_wyoming(wyoming)
    with listener, policies.announcing(config, wyoming):
        key, timeout = next(iter(policy.access.keys), ""), config.heartbeat_timeout
        door = FrontDoor(listener, policy)
        spec = roles.front_door(
            router, listener, policy, config.processes, (), wyoming, timeout, door.policy_fd
        )
        launch.run(
            [spec],
            timeout,
            on_ready=lambda: log.info("ready: %s, for %s", url_of(listener), router.address),
            is_serving=lambda: workers_up(listener, key) is not None,
            drains="front door",
            listener=listener,
            reloading=Reloader("frontdoor", arguments, config, door=door),
        )
