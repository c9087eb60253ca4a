"""Run the whole cluster on this host: a front door, a router and workers."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from mynah_cluster.cli import hosting
from mynah_cluster.cli import policy as policies
from mynah_cluster.cli.options import model_options
from mynah_cluster.cli.reloading import FrontDoor, Reloader
from mynah_cluster.cluster import launch, roles
from mynah_cluster.cluster.listener import url_of, workers_up
from mynah_cluster.config.flags import add_command_flags
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.errors import Problems
from mynah_cluster.profiles import evidence
from mynah_cluster.wire.keys import BindAddress, Endpoint

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add_command_flags(parser, "serve")


def run(arguments: Namespace) -> None:
    problems = Problems()
    config, profile = hosting.configure("serve", arguments, problems)
    with problems:
        options = model_options(config)
    with problems:
        policy = policies.read(config)
    with problems:
        listener = hosting.listen(config)
    with problems:
        wyoming = policies.listen_for_wyoming(config)
    with problems:
        shape = hosting.plan_and_claim(config, profile, will_run=not problems.are_found)
    problems.raise_all()

    policies.warn_of_wyoming(wyoming)
    with listener, policies.announcing(config, wyoming), launch.private_address() as address:
        models = hosting.models(config, options)
        shape = hosting.suited(shape, config, models)
        evidence.warn(profile, models[0].card)
        policies.check_aliases(policy, [model.card for model in models])
        policies.warn_of_ipa(policy, [model.card for model in models])
        log.info("starting %d worker(s)", len(shape.cpu_sets))
        router, key = Endpoint(address), next(iter(policy.access.keys), "")
        fleet = hosting.fleet(router, shape, config, options, models)
        door = FrontDoor(listener, policy)
        launch.run(
            [
                roles.router(BindAddress((address,)), shape.limits, cpus=shape.reserved_cpus),
                *fleet.specs,
                roles.front_door(
                    *(router, listener, policy, shape.front_doors, shape.reserved_cpus, wyoming),
                    frozen_seconds=config.heartbeat_timeout,
                    policy_fd=door.policy_fd,
                ),
            ],
            config.heartbeat_timeout,
            on_ready=lambda: _announce(url_of(listener), models, needs_key=bool(key)),
            is_serving=lambda: workers_up(listener, key) == len(shape.cpu_sets),
            drains="front door",
            listener=listener,
            reloading=Reloader("serve", arguments, config, fleet=fleet, door=door),
        )


def _announce(url: str, models: Sequence[PreparedModel], needs_key: bool) -> None:
    served = ", ".join(f"{model.card.name} ({model.card.precision})" for model in models)
    key = ' -H "Authorization: Bearer $MYNAH_API_KEY"' if needs_key else ""
    print(
        f"\nServing {served} at {url}. Open that in a browser, or try:\n\n"
        f"  curl {url}/v1/tts{key} -H 'Content-Type: application/json' "
        """-d '{"input": "Hello! The cluster is up and speaking."}' -o hello.wav\n""",
        flush=True,
    )
