"""The flags of the roles, which `serve` has all of, and each role's command some."""

import logging
import os
import socket
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace

from mynah_cluster import logs
from mynah_cluster.cli import policy as policies
from mynah_cluster.cli.options import MODEL_HELP, add_model_options, flag_name
from mynah_cluster.cluster import listener as listeners
from mynah_cluster.cluster import shape as shapes
from mynah_cluster.engines import perf
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import ConfigError, Problems, quoted
from mynah_cluster.host import machine
from mynah_cluster.paths import expanded
from mynah_cluster.profiles import checks, files
from mynah_cluster.wire import keys

DEFAULT_ROUTER = "ipc:///run/mynah/router"


def gpu_list(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


def _switch(text: str) -> bool:
    return bool(["off", "on"].index(text.strip().lower()))


_FORMS: dict[object, str] = {
    int: "a whole number",
    gpu_list: "numbers like 0,1",
    _switch: "on or off",
}
# What a profile can fix. Each may also come from the environment, as in MYNAH_MAX_BATCH.
_SETTINGS: dict[str, Callable[[str], object]] = {
    "model": lambda names: names.split(","),
    "gpus": gpu_list,
    **dict.fromkeys(["device", "precision", "perf_mode"], str),
    **dict.fromkeys(perf.OPTIONS, _switch),
    **dict.fromkeys(["cpu_workers", "cpu_slots"], int),
    **dict.fromkeys(["flow_steps", "workers", "threads", "max_batch", "slots", "max_streams"], int),
}

log = logging.getLogger(__name__)


def add_worker_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", action="append", help=f"{MODEL_HELP}; repeat it to serve several")
    add("--profile", help="a file, or a name from `mynah profile list`")
    add_model_options(parser)
    for flag, text in {
        "--workers": "in all, dealt to the models in turn (as many as fit the CPUs or GPUs)",
        "--threads": "CPUs for each worker (1, or 2 beside a GPU)",
        "--max-batch": f"streams in one step ({shapes.DEFAULT_MAX_BATCH}, or every slot of a GPU)",
        "--slots": f"streams that one worker holds ({shapes.DEFAULT_SLOTS}, "
        f"or {shapes.DEFAULT_GPU_SLOTS} on a GPU)",
        "--max-streams": "streams that this host is given at once (the profile's, or every slot)",
    }.items():
        add(flag, type=int, metavar="N", help=text)
    add = parser.add_argument_group("with --device cuda").add_argument
    add("--gpus", type=gpu_list, metavar="N,N", help="as nvidia-smi numbers them (all)")
    add("--cpu-workers", type=int, metavar="N", help="more workers, of one CPU each (0)")
    add("--cpu-slots", type=int, metavar="N", help=f"of each of those ({shapes.DEFAULT_CPU_SLOTS})")
    add = parser.add_argument
    text = f"an unread stream gives up its row after this ({shapes.ShapeRequest.park_after:g})"
    add("--park-after", type=float, metavar="SECONDS", help=text)


def add_queue_arguments(parser: ArgumentParser) -> None:
    text = f"requests that may wait ({shapes.DEFAULT_MAX_QUEUE})"
    parser.add_argument("--max-queue", type=int, metavar="N", help=text)
    parser.add_argument(
        "--queue-timeout",
        type=float,
        metavar="SECONDS",
        help=f"the wait before a 503 ({shapes.PATIENT_QUEUE_SECONDS:g}, "
        f"or {shapes.BRISK_QUEUE_SECONDS:g} with --max-streams)",
    )


def add_http_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
    add("--port", type=int, default=8080, help="0 takes a free one (%(default)s)")
    policies.add_arguments(parser)


def add_process_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    text = (
        f"a process that is silent this long is frozen ({shapes.ShapeRequest.heartbeat_timeout:g})"
    )
    add("--heartbeat-timeout", type=float, metavar="SECONDS", help=text)
    add("--log-format", choices=logs.FORMATS, default="text", help="(%(default)s)")


def add_endpoint_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    text = "ipc://PATH or tcp://HOST:PORT (%(default)s)"
    add("--router", default=DEFAULT_ROUTER, metavar="ADDRESS", help=text)
    add("--key", metavar="FILE", help="for TCP: this host's .key_secret, from `mynah keys`")
    add("--router-key", metavar="FILE", help="for TCP: the router's .key")


def wishes(arguments: Namespace, models: int = 1) -> shapes.ShapeRequest:
    given = {name: getattr(arguments, name, None) for name in vars(shapes.ShapeRequest())}
    return shapes.ShapeRequest(models, **{k: v for k, v in given.items() if v is not None})


def shape(arguments: Namespace) -> shapes.Shape:
    """Fills `arguments` from the environment and the profile. Raises with every problem."""
    problems, profile = Problems(), None
    with problems:
        profile = files.read(files.find(arguments.profile)) if arguments.profile else None
    with problems:
        _settle(arguments, checks.flags(profile) if profile else {})
    with problems:
        host, wished = machine.detect(), wishes(arguments, len(arguments.model or [None]))
        if profile:
            planned = checks.plan(profile, host, wished)
        else:
            planned = shapes.plan_for(arguments.device, wished, host)
    problems.raise_all()
    return planned


def models(arguments: Namespace, options: ModelOptions) -> list[PreparedModel]:
    from mynah_cluster.engines import registry

    problems, prepared = Problems(), list[PreparedModel]()
    for name in arguments.model or [None]:
        with problems:
            model = registry.prepare(name, options)
            if any(model.card.name == other.card.name for other in prepared):
                raise ConfigError(f"two of the models are named {model.card.name}")
            prepared.append(model)
    problems.raise_all()
    if arguments.cpu_workers:
        on_cpus = replace(options, device="cpu", precision=None)
        prepared += [registry.prepare(name, on_cpus) for name in arguments.model or [None]]
    return prepared


def listen(arguments: Namespace) -> socket.socket:
    patience = arguments.client_timeout if 0 < arguments.client_timeout <= 86_400 else 60
    listener = listeners.listen(arguments.host, arguments.port, patience)
    if not (listeners.is_loopback(listener) or policies.has_key(arguments)):
        if not arguments.allow_no_key:
            listener.close()
            raise ConfigError(
                f"--host {arguments.host} lets other machines in, and no API key is set; "
                "give --api-key-file or MYNAH_API_KEY, or else --allow-no-key"
            )
        log.warning("there is no API key: anyone who reaches this port can use it")
    return listener


def endpoint(arguments: Namespace) -> keys.Endpoint:
    if (arguments.key is None) != (arguments.router_key is None):
        raise ConfigError("--key and --router-key go together")
    keys.check_address(arguments.router, has_keys=arguments.key is not None)
    if "*" in arguments.router:
        raise ConfigError(f"--router must name one host, not {quoted(arguments.router)}")
    if arguments.key is None:
        return keys.Endpoint(arguments.router)
    secret = keys.read(expanded(arguments.key), "secret")
    return keys.Endpoint(
        arguments.router, secret, keys.read(expanded(arguments.router_key), "public")
    )


def _settle(arguments: Namespace, fixed: dict[str, object]) -> None:
    """Neither a flag nor the environment may contradict the profile."""
    problems = []
    for name, parse in _SETTINGS.items():
        source, value = flag_name(name), getattr(arguments, name)
        if value is None and (text := os.environ.get(source := f"MYNAH_{name.upper()}")):
            try:
                value = parse(text)
            except ValueError:
                problems.append(f"{source} must be {_FORMS[parse]}, not {quoted(text)}")
        if value is not None and fixed.get(name, value) != value:
            problems.append(f"{source} is {value}, but the profile says {fixed[name]}")
        setattr(arguments, name, fixed.get(name, value))
    if problems:
        raise ConfigError(*problems)
