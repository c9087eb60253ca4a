"""Run the whole cluster on this host."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from mynah_cluster.cli import hosting
from mynah_cluster.cli import policy as policies
from mynah_cluster.cli.options import model_options
from mynah_cluster.cluster import launch, roles
from mynah_cluster.cluster.listener import url_of, workers_up
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.errors import Problems
from mynah_cluster.wire.keys import BindAddress, Endpoint

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    hosting.add_worker_arguments(parser)
    hosting.add_queue_arguments(parser)
    hosting.add_process_arguments(parser)
    hosting.add_http_arguments(parser)


def run(arguments: Namespace) -> None:
    problems = Problems()
    with problems:
        shape = hosting.shape(arguments)
    with problems:
        options = model_options(arguments)
    with problems:
        policy = policies.read(arguments)
    with problems:
        listener = hosting.listen(arguments)
    with problems:
        wyoming = policies.listen_for_wyoming(arguments)
    problems.raise_all()

    policies.warn_of_wyoming(wyoming)
    with listener, launch.private_address() as address:
        models = hosting.models(arguments, options)
        policies.check_aliases(policy, [model.card for model in models])
        log.info("starting %d worker(s)", len(shape.cpu_sets))
        router, key = Endpoint(address), next(iter(policy.access.keys), "")
        launch.run(
            [
                roles.router(BindAddress((address,)), shape.limits, cpus=shape.reserved_cpus),
                *roles.workers(router, models, shape),
                roles.front_door(
                    router, listener, policy, shape.front_doors, shape.reserved_cpus, wyoming
                ),
            ],
            shape.limits.frozen_seconds,
            on_ready=lambda: _announce(url_of(listener), models, keyed=bool(key)),
            is_serving=lambda: workers_up(listener, key) == len(shape.cpu_sets),
            drains="front door",
            listener=listener,
        )


def _announce(url: str, models: Sequence[PreparedModel], keyed: bool) -> None:
    served = ", ".join(f"{model.card.name} ({model.card.precision})" for model in models)
    key = ' -H "Authorization: Bearer $MYNAH_API_KEY"' if keyed else ""
    print(
        f"\nServing {served} at {url}. Open that in a browser, or try:\n\n"
        f"  curl {url}/v1/tts{key} -H 'Content-Type: application/json' "
        """-d '{"input": "Hello! The cluster is up and speaking."}' -o hello.wav\n""",
        flush=True,
    )
