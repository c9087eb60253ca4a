"""Show the settings that a server command would run with."""

import os
from argparse import ArgumentParser, Namespace

from mynah_cluster.cli import hosting, policy
from mynah_cluster.config.declaration import COMMANDS, Setting, settings_of, shown
from mynah_cluster.config.flags import add_command_flags
from mynah_cluster.config.settings import API_KEY_VARIABLE, Config
from mynah_cluster.errors import Problems
from mynah_cluster.profiles import evidence
from mynah_cluster.table import add_json_flag, print_json, print_table


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    text = "Print every setting's value and where it came from. No model is loaded."
    show = actions.add_parser("show", help=text, description=text)
    text = "show only this command's settings, as it would read them (default: every setting)"
    show.add_argument("role", nargs="?", choices=COMMANDS, help=text)
    add_json_flag(show)
    add_command_flags(show, None)


def run(arguments: Namespace) -> None:
    problems, settings = Problems(), settings_of(Config, arguments.role)
    for name, setting in settings_of(Config).items():
        if name not in settings and getattr(arguments, name) is not None:
            problems.add(f"`mynah {arguments.role}` does not take {setting.flag}")
    config, profile = hosting.configure(arguments.role, arguments, problems)
    problems.raise_all()
    evidence.warn(profile)

    values = {name: getattr(config, name) for name in settings}
    if config.api_key_file and policy.may_be_a_key(config.api_key_file):
        values["api_key_file"] = "(hidden, as it is no file)"
    rows = [(name, values[name], _source(config, each)) for name, each in settings.items()]
    if "api_key_file" in settings and os.environ.get(API_KEY_VARIABLE, "").strip():
        rows.append(("API key", "(hidden)", f"environment: {API_KEY_VARIABLE}"))
    if arguments.json:
        print_json(settings=[{"name": n, "value": value, "source": s} for n, value, s in rows])
    else:
        cells = [[name, shown(value) or "-", source] for name, value, source in rows]
        print_table(["setting", "value", "source"], cells)


def _source(config: Config, setting: Setting) -> str:
    if source := config.sources.get(setting.name):
        return f"{source.kind}: {source.label}"
    return f"default: {setting.default_help}".removesuffix(": ")
