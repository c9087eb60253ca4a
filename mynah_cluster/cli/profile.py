"""List, show, validate and create profiles."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

import msgspec

from mynah_cluster.cli.options import (
    absolute_if_path,
    add_model_options,
    add_settings,
    model_options,
    perf_overrides,
)
from mynah_cluster.cluster.shape import ShapeRequest, plan_for
from mynah_cluster.config.settings import MODEL_HELP
from mynah_cluster.errors import ConfigError
from mynah_cluster.host import machine
from mynah_cluster.profiles import checks, evidence, files, schema
from mynah_cluster.table import add_json_flag, print_json, print_table


class _Summary(msgspec.Struct):
    """A line of `mynah profile list`."""

    name: str
    model: str
    status: str
    streams: int | None
    weights: str | None
    fits: bool
    warnings: list[str]


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    parsers = {}
    for action in (_list, _show, _validate, _command, _new):
        name = action.__name__.removeprefix("_")
        parsers[name] = actions.add_parser(name, help=action.__doc__, description=action.__doc__)
        parsers[name].set_defaults(action=action)
    add_json_flag(parsers["list"])
    for name in ("show", "validate", "command"):
        parsers[name].add_argument("profile", help="a file, or a name from `mynah profile list`")
    parsers["validate"].add_argument("--any-host", action="store_true", help="skip the host checks")
    text = "also compare the model's fingerprint with the evidence; this downloads and converts it"
    parsers["validate"].add_argument("--fingerprint", action="store_true", help=text)
    add = parsers["new"].add_argument
    add("file", nargs="?", type=Path, help="the file to create (default: standard output)")
    add("--model", required=True, help=MODEL_HELP)
    add_settings(parsers["new"], "workers", "threads")
    add_model_options(parsers["new"])


def run(arguments: Namespace) -> None:
    arguments.action(arguments)


def _list(arguments: Namespace) -> None:
    """List the shipped profiles, and whether each fits this host."""
    host = machine.detect()
    found = [_summary(path, host) for path in files.shipped_paths()]
    if arguments.json:
        print_json(profiles=msgspec.to_builtins(found))
        return
    rows = [
        [
            *(each.name, each.model, each.status, str(each.streams or "-"), each.weights or "-"),
            *("yes" if each.fits else "no", ", ".join(each.warnings) or "-"),
        ]
        for each in found
    ]
    print_table(["profile", "model", "status", "streams", "weights", "fits here", "warnings"], rows)
    if any(each.warnings for each in found):
        print("\n`mynah profile validate PROFILE` explains a warning.")


def _summary(path: Path, host: machine.Machine) -> _Summary:
    profile, fits = files.read(path), True
    try:
        checks.plan(profile, host)
    except ConfigError:
        fits = False
    return _Summary(
        name=path.stem,
        model=profile.model.name,
        status=profile.status,
        streams=profile.earned_streams or None,
        weights=profile.evidence.weights if profile.evidence else None,
        fits=fits,
        warnings=list(evidence.doubts(profile)),
    )


def _show(arguments: Namespace) -> None:
    """Print a profile with its defaults filled in."""
    profile = files.read(files.find(arguments.profile))
    evidence.warn(profile)
    print(files.render(profile), end="")


def _validate(arguments: Namespace) -> None:
    """Check a profile against itself and this host. Exits with 78 and lists every problem."""
    profile = files.read(files.find(arguments.profile))
    if not arguments.any_host:
        checks.plan(profile, machine.detect())
    elif problems := list(checks.inconsistencies(profile)):
        raise ConfigError(*problems)
    card = None
    if arguments.fingerprint:
        from mynah_cluster.engines import registry

        options = model_options(Namespace(**checks.flags(profile)))
        card = registry.prepare(profile.model.name, options).card
    evidence.warn(profile, card)
    print(f"The profile is valid{'' if arguments.any_host else ' on this host'}.")


def _command(arguments: Namespace) -> None:
    """Print the `mynah serve` command that is equivalent to a profile."""
    profile = files.read(files.find(arguments.profile))
    evidence.warn(profile)
    words = ["mynah", "serve", *checks.serve_arguments(profile)]
    shape = profile.shape
    if shape.cpu_sets or shape.reserved_cpus or shape.numa_node is not None:
        words += ["--profile", arguments.profile]  # CPU placement has no flags
    print(shlex.join(words))


def _new(arguments: Namespace) -> None:
    """Create an unqualified profile for this host."""
    from mynah_cluster.engines import registry

    host, options = machine.detect(), model_options(arguments)
    planned = plan_for(
        options.device, ShapeRequest(workers=arguments.workers, threads=arguments.threads), host
    )
    model = schema.Model(
        name=absolute_if_path(arguments.model),
        precision=registry.prepare(arguments.model, options).card.precision,
        flow_steps=options.flow_steps,
    )
    shape = schema.Shape(
        workers=len(planned.cpu_sets),
        threads=len(planned.cpu_sets[0]),
        max_batch=planned.max_batch,
        slots=planned.slots,
        gpus=tuple(gpu.index for gpu in planned.gpus),
        perf_mode=arguments.perf_mode or "off",
        perf_options=perf_overrides(arguments),
    )
    profile = checks.for_this_host(host, model, shape)
    if arguments.file:
        files.write_new(profile, arguments.file)
    else:
        print(files.render(profile), end="")
