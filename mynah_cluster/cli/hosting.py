"""The start-up steps that `serve` shares with the commands of the single roles."""

import logging
import socket
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, cycle

from mynah_cluster import logs
from mynah_cluster.cli import policy as policies
from mynah_cluster.cluster import listener as listeners
from mynah_cluster.cluster import shape as shapes
from mynah_cluster.cluster.conversion import Recipe
from mynah_cluster.cluster.fleet import Fleet
from mynah_cluster.config import sources
from mynah_cluster.config.declaration import Command, values
from mynah_cluster.config.flags import add_command_flags
from mynah_cluster.config.settings import API_KEY_VARIABLE, Config, ModelConfig
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import ConfigError, Problems, quoted
from mynah_cluster.host import claims, machine
from mynah_cluster.paths import expanded
from mynah_cluster.profiles import checks, files
from mynah_cluster.profiles.schema import Profile
from mynah_cluster.wire import keys

log = logging.getLogger(__name__)


def configure(
    command: Command | None, arguments: Namespace, problems: Problems
) -> tuple[Config, Profile | None]:
    """Read a command's settings and its profile, and set the log's format."""
    config, profile = read(command, arguments, problems)
    logs.configure("mynah", config.log_format)
    for note in config.notes:
        log.info("%s", note)
    return config, profile


def read(
    command: Command | None, arguments: Namespace, problems: Problems
) -> tuple[Config, Profile | None]:
    config, profile = sources.load(command, vars(arguments), problems), None
    if config.profile:
        with problems:
            profile = files.read(files.find(config.profile))
            config = sources.with_profile(config, checks.flags(profile), problems)
    return config, profile


def shape_request(config: Config) -> shapes.ShapeRequest:
    return shapes.ShapeRequest(len(config.model) or 1, **values(config, shapes.ShapeRequest))


def plan(
    config: Config, profile: Profile | None, host: machine.Machine | None = None
) -> shapes.Shape:
    """Fit the workers to this host. Raises ConfigError with every problem."""
    host = host or machine.detect()
    if profile:
        return checks.plan(profile, host, shape_request(config))
    return shapes.plan_for(config.device, shape_request(config), host)


def plan_and_claim(config: Config, profile: Profile | None, will_run: bool = True) -> shapes.Shape:
    """Plan on the CPUs that other clusters leave free, where there is a choice, and claim them.

    A command that has already failed plans only to report every problem, and claims nothing.
    """
    host = machine.detect()
    with claims.locked() as others:
        planned = plan(config, profile, replace(host, cpus=others.free_first(host.cpus)))
        if will_run:
            others.take(chain(*planned.cpu_sets, planned.reserved_cpus))
    return planned


def add_worker_arguments(parser: ArgumentParser) -> None:
    add_command_flags(parser, "workers")


def shape(arguments: Namespace) -> shapes.Shape:
    """Plan from `add_worker_arguments`' flags, and fill them in for `options.model_options`."""
    problems = Problems()
    config, profile = configure("workers", arguments, problems)
    vars(arguments).update(values(config, ModelConfig))
    problems.raise_all()
    return plan(config, profile)


def models(config: Config, options: ModelOptions) -> list[PreparedModel]:
    """Download and convert the models, and their CPU forms if GPUs have CPU workers beside them."""
    from mynah_cluster.engines import registry

    problems, prepared = Problems(), list[PreparedModel]()
    names: tuple[str | None, ...] = config.model or (None,)
    for name in names:
        with problems:
            prepared.append(registry.prepare(name, options))
    with problems:
        require_distinct(prepared)
    problems.raise_all()
    if config.cpu_workers:
        prepared += [registry.prepare(name, _on_cpus(options)) for name in names]
    return prepared


def require_model(config: Config) -> None:
    """The default model has a fallback, and a cell's hosts must not end up with different ones."""
    if not (config.model or config.profile or config.invalid & {"model", "profile"}):
        raise ConfigError("name the model, with --model or --profile")


def require_distinct(prepared: Sequence[PreparedModel]) -> None:
    counts = Counter(model.card.name for model in prepared)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ConfigError(*(f"two of the models are named {name}" for name in repeated))


def fleet(
    router: keys.Endpoint,
    shape: shapes.Shape,
    config: Config,
    options: ModelOptions,
    prepared: Sequence[PreparedModel],
) -> Fleet:
    made = Fleet(router, shape, prepared, recipes(config, options, prepared), config.model_memory)
    if made.is_on_demand:
        text = "%d worker(s) load %d models on demand, and each keeps up to %.3g GiB of them"
        log.info(text, len(made.specs), len(prepared), made.budget / 2**30)
    return made


def suited(shape: shapes.Shape, config: Config, prepared: Sequence[PreparedModel]) -> shapes.Shape:
    """Give workers the threads or GPU slots that suit their models, unless a setting decides."""
    if shape.gpus and not (config.profile or config.slots or config.max_streams):
        slots = min(model.gpu_slots for model in prepared)
        return replace(shape, slots=slots, max_batch=config.max_batch or slots)
    is_set = config.profile or config.workers or config.threads or config.max_streams
    if is_set or shape.gpus or len(prepared) > 1:
        return shape
    return shapes.with_threads(shape, prepared[0].threads)


def recipes(
    config: Config, options: ModelOptions, prepared: Sequence[PreparedModel]
) -> list[Recipe]:
    """Say how to prepare each result of `models` again. The default cannot then fall back."""
    names = cycle(config.model or [model.card.name for model in prepared])
    return [
        Recipe(name, options if model.card.device == options.device else _on_cpus(options))
        for model, name in zip(prepared, names, strict=False)
    ]


def _on_cpus(options: ModelOptions) -> ModelOptions:
    return replace(options, device="cpu", precision=None)


def listen(config: Config) -> socket.socket:
    """Open the HTTP port. Beyond loopback that takes an API key, or --allow-no-key."""
    config.require_valid("host", "port")
    host, port = config.host, config.port
    listener = listeners.listen(host, port, config.client_timeout, config.label("port"))
    try:
        require_key(config, listener)
    except ConfigError:
        listener.close()
        raise
    if _is_open_to_all(config, listener):
        log.warning("there is no API key: anyone who reaches this port can use it")
    return listener


def require_key(config: Config, listener: socket.socket) -> None:
    if _is_open_to_all(config, listener) and not config.allow_no_key:
        raise ConfigError(
            f"{config.label('host')} {config.host} lets other machines in, and no API key is set; "
            f"give --api-key-file or {API_KEY_VARIABLE}, or else --allow-no-key"
        )


def _is_open_to_all(config: Config, listener: socket.socket) -> bool:
    return not (listeners.is_loopback(listener) or policies.has_key(config))


def endpoint(config: Config) -> keys.Endpoint:
    """Check the router's address, and read the keys for it."""
    config.require_valid("key", "router_key")
    if (config.key is None) != (config.router_key is None):
        raise ConfigError(f"{config.label('key')} and {config.label('router_key')} go together")
    keys.check_address(config.router, has_keys=config.key is not None)
    if "*" in config.router:
        label = config.label("router")
        raise ConfigError(f"{label} must name one host, not {quoted(config.router)}")
    if config.key is None or config.router_key is None:
        return keys.Endpoint(config.router)
    secret = keys.read(expanded(config.key), "secret")
    return keys.Endpoint(config.router, secret, keys.read(expanded(config.router_key), "public"))
