"""Run the whole cluster on this host."""

import ipaddress
import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from mynah_cluster.cli.options import MODEL_HELP, add_model_options, model_options
from mynah_cluster.cluster import shape as shapes
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.errors import ConfigError, Problems
from mynah_cluster.host import cpus

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", action="append", help=f"{MODEL_HELP}; repeat it to serve several")
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    add("--port", type=int, default=8080, help="0 takes a free one (%(default)s)")
    add_model_options(parser)
    for flag, default, text in (
        ("--workers", None, "in all, dealt to the models in turn (as many as fit the CPUs)"),
        ("--threads", 1, "CPUs for each worker (1)"),
        ("--max-batch", shapes.DEFAULT_MAX_BATCH, "streams in one step (%(default)s)"),
        ("--slots", None, f"streams that one worker holds ({shapes.DEFAULT_SLOTS})"),
        ("--max-streams", None, "streams admitted at once (every slot)"),
        ("--max-queue", shapes.DEFAULT_MAX_QUEUE, "requests that may wait (%(default)s)"),
    ):
        add(flag, type=int, default=default, metavar="N", help=text)
    add(
        "--queue-timeout",
        type=float,
        metavar="SECONDS",
        help=f"the wait before a 503 ({shapes.PATIENT_QUEUE_SECONDS:g}, "
        f"or {shapes.BRISK_QUEUE_SECONDS:g} with --max-streams)",
    )


def run(arguments: Namespace) -> None:
    from mynah_cluster.cluster import launch
    from mynah_cluster.engines import registry

    names = arguments.model or [None]
    wishes = shapes.Wishes(
        models=len(names),
        workers=arguments.workers,
        threads=arguments.threads,
        max_batch=arguments.max_batch,
        slots=arguments.slots,
        max_streams=arguments.max_streams,
        max_queue=arguments.max_queue,
        queue_timeout=arguments.queue_timeout,
    )
    problems = Problems()
    with problems:
        shape = shapes.plan(wishes, cpus.detect())
    with problems:
        options = model_options(arguments)
    with problems:
        listener = launch.listen(arguments.host, arguments.port)
    problems.raise_all()

    with listener:
        models: list[PreparedModel] = []
        for name in names:
            with problems:
                model = registry.prepare(name, options)
                if any(model.card.name == other.card.name for other in models):
                    raise ConfigError(f"two of the models are named {model.card.name}")
                models.append(model)
        problems.raise_all()
        if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            log.warning("there is no authentication: anyone who reaches this port can use it")
        log.info("starting %d worker(s)", len(shape.cpu_sets))
        address = launch.own_address(listener)
        launch.run(listener, models, shape, on_ready=lambda: _announce(*address, models))


def _announce(host: str, port: int, models: Sequence[PreparedModel]) -> None:
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    served = ", ".join(f"{model.card.name} ({model.card.precision})" for model in models)
    print(
        f"\nServing {served} at {url}. Try it:\n\n"
        f"  curl {url}/v1/audio/speech -H 'Content-Type: application/json' "
        """-d '{"input": "Hello! The cluster is up and speaking."}' -o hello.wav\n""",
        flush=True,
    )
