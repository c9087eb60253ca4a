"""Make argparse flags from the settings. A flag that is not given parses as None."""

from argparse import (
    SUPPRESS,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    _ActionsContainer,
)
from collections.abc import Iterable
from functools import partial
from typing import Any

from mynah_cluster.config.declaration import Command, Setting, by_group, settings_of
from mynah_cluster.config.settings import Config
from mynah_cluster.config.sources import FILE_VARIABLE

_METAVARS = {int: "N", float: "NUMBER"}


def add_command_flags(parser: ArgumentParser, command: Command | None) -> None:
    """Add --config and a command's flags, or with None the flags of every command."""
    parser.epilog = (
        "Each flag can also be an environment variable or a key of the --config file: --log-format "
        "is MYNAH_LOG_FORMAT and log_format. A flag overrides the environment, which overrides the "
        "file. `mynah config show` prints the result."
    )
    text = f"a TOML file of settings (default: {FILE_VARIABLE})"
    parser.add_argument("--config", metavar="FILE", help=text)
    settings = settings_of(Config, command)
    add_flags(parser, settings.values())
    if "cors_origin" in settings:  # --config would make this abbreviation ambiguous
        parser.add_argument("--co", dest="cors_origin", action="append", help=SUPPRESS)
    if command in ("serve", "frontdoor"):  # and --allowed-hosts these
        short = "--al", "--all", "--allo", "--allow"
        parser.add_argument(
            *short, dest="allow_no_key", action="store_const", const=True, help=SUPPRESS
        )


def add_flags(parser: ArgumentParser, settings: Iterable[Setting]) -> None:
    """Add these settings' flags under their headings."""
    for title, members in by_group(settings).items():
        group = parser.add_argument_group(title)
        for setting in members:
            add_flag(group, setting)


def add_flag(parser: _ActionsContainer, setting: Setting) -> None:
    options: dict[str, Any] = {}
    metavar = setting.metavar or "|".join(setting.choices) or _METAVARS.get(setting.item_type)
    if setting.item_type is bool:
        options = {"action": BooleanOptionalAction}
    elif not setting.is_list:
        options = {"type": setting.item_type, "metavar": metavar}
    elif setting.item_type is str:  # a name or a path may hold a comma
        options = {"action": "append", "metavar": metavar}
    else:
        options = {"action": "extend", "type": partial(_numbers, setting), "metavar": "N,N"}
    if setting.bare_value:
        options |= {"nargs": "?", "const": setting.bare_value}
    if setting.parser_checks_choices:
        options |= {"choices": setting.choices}
    parser.add_argument(setting.flag, help=_help(setting).replace("%", "%%"), **options)


def _numbers(setting: Setting, text: str) -> Any:
    try:
        return setting.parse(text)
    except ValueError as error:
        raise ArgumentTypeError(error) from None


def _help(setting: Setting) -> str:
    notes = [
        "repeatable" if setting.is_list else "",
        setting.allowed if setting.high < float("inf") else "",
        f"default: {setting.default_text}" if setting.default_text else "",
        ""
        if setting.variable == f"MYNAH_{setting.name.upper()}"
        else f"variable: {setting.variable}",
    ]
    return f"{setting.help} ({'; '.join(filter(None, notes))})".removesuffix(" ()")
