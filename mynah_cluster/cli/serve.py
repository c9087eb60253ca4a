"""Run the whole cluster on this host."""

import ipaddress
import logging
import os
import socket
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial

from mynah_cluster.cli import policy as policies
from mynah_cluster.cli.options import MODEL_HELP, add_model_options, flag_name, model_options
from mynah_cluster.cluster import shape as shapes
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.errors import ConfigError, Problems, quoted
from mynah_cluster.host import machine
from mynah_cluster.profiles import checks, files

# What a profile can fix. Each may also come from the environment, as in MYNAH_MAX_BATCH.
_SETTINGS: dict[str, Callable[[str], object]] = {
    "model": lambda names: names.split(","),
    "precision": str,
    **dict.fromkeys(["flow_steps", "workers", "threads", "max_batch", "slots", "max_streams"], int),
}

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", action="append", help=f"{MODEL_HELP}; repeat it to serve several")
    add("--profile", help="a file, or a name from `mynah profile list`")
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    add("--port", type=int, default=8080, help="0 takes a free one (%(default)s)")
    add_model_options(parser)
    for flag, text in {
        "--workers": "in all, dealt to the models in turn (as many as fit the CPUs)",
        "--threads": "CPUs for each worker (1)",
        "--max-batch": f"streams in one step ({shapes.DEFAULT_MAX_BATCH})",
        "--slots": f"streams that one worker holds ({shapes.DEFAULT_SLOTS})",
        "--max-streams": "streams admitted at once (the profile's, or every slot)",
        "--max-queue": f"requests that may wait ({shapes.DEFAULT_MAX_QUEUE})",
    }.items():
        add(flag, type=int, metavar="N", help=text)
    add(
        "--queue-timeout",
        type=float,
        metavar="SECONDS",
        help=f"the wait before a 503 ({shapes.PATIENT_QUEUE_SECONDS:g}, "
        f"or {shapes.BRISK_QUEUE_SECONDS:g} with --max-streams)",
    )
    policies.add_arguments(parser)


def run(arguments: Namespace) -> None:
    from mynah_cluster.cluster import launch
    from mynah_cluster.engines import registry

    problems, profile = Problems(), None
    with problems:
        profile = files.read(files.find(arguments.profile)) if arguments.profile else None
    with problems:
        _settle(arguments, checks.flags(profile) if profile else {})
    names = arguments.model or [None]
    given = {name: getattr(arguments, name, None) for name in vars(shapes.Wishes())}
    wishes = shapes.Wishes(len(names), **{k: v for k, v in given.items() if v is not None})
    with problems:
        host = machine.detect()
        shape = checks.plan(profile, host, wishes) if profile else shapes.plan(wishes, host.cpus)
    with problems:
        options = model_options(arguments)
    with problems:
        policy = policies.read(arguments)
    with problems:
        listener = launch.listen(arguments.host, arguments.port)
        if not (_is_loopback(listener) or policies.has_key(arguments)):
            if not arguments.allow_no_key:
                raise ConfigError(
                    f"--host {arguments.host} lets other machines in, and no API key is set; "
                    "give --api-key-file or MYNAH_API_KEY, or else --allow-no-key"
                )
            log.warning("there is no API key: anyone who reaches this port can use it")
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
        policies.check_aliases(policy, [model.card for model in models])
        log.info("starting %d worker(s)", len(shape.cpu_sets))
        address = launch.own_address(listener)
        announce = partial(_announce, *address, models, keyed=bool(policy.access.keys))
        launch.run(listener, models, shape, announce, policy)


def _is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def _settle(arguments: Namespace, fixed: dict[str, object]) -> None:
    """Fill `arguments` from the environment and the profile. Neither may contradict the profile."""
    problems = []
    for name, parse in _SETTINGS.items():
        source, value = flag_name(name), getattr(arguments, name)
        if value is None and (text := os.environ.get(source := f"MYNAH_{name.upper()}")):
            try:
                value = parse(text)
            except ValueError:
                problems.append(f"{source} must be a whole number, not {quoted(text)}")
        if value is not None and fixed.get(name, value) != value:
            problems.append(f"{source} is {value}, but the profile says {fixed[name]}")
        setattr(arguments, name, fixed.get(name, value))
    if problems:
        raise ConfigError(*problems)


def _announce(host: str, port: int, models: Sequence[PreparedModel], keyed: bool) -> None:
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    served = ", ".join(f"{model.card.name} ({model.card.precision})" for model in models)
    key = ' -H "Authorization: Bearer $MYNAH_API_KEY"' if keyed else ""
    print(
        f"\nServing {served} at {url}. Open that in a browser, or try:\n\n"
        f"  curl {url}/v1/tts{key} -H 'Content-Type: application/json' "
        """-d '{"input": "Hello! The cluster is up and speaking."}' -o hello.wav\n""",
        flush=True,
    )
