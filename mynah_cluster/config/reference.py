"""Print docs/settings.md, which is generated from the table of settings."""

from collections.abc import Iterator

from mynah_cluster.config.declaration import COMMANDS, Setting, by_group, settings_of
from mynah_cluster.config.settings import Config

COMMAND = "python -m mynah_cluster.config.reference > docs/settings.md"

_INTRODUCTION = f"""\
# Settings

<!-- Generated from mynah_cluster/config/settings.py by `{COMMAND}`. -->

These are the settings of `mynah serve`, `router`, `workers` and `frontdoor`. Each can be a flag,
a key of the `--config` file, or an environment variable. A flag overrides the environment, which
overrides the file. [Configuration](commands.md#configuration) has the rules and an example, and
`mynah config show` prints the values in effect.
"""
_HEADER = """\
| flag, key and variable | value | default | commands | meaning |
|---|---|---|---|---|"""
_TYPES = {bool: "on or off", int: "whole number", float: "number", str: "text"}


def page() -> str:
    lines = [_INTRODUCTION]
    for title, settings in by_group(settings_of(Config).values()).items():
        rows = [row for setting in settings for row in _rows(setting)]
        lines += [f"## {title.capitalize()}\n", _HEADER, *rows, ""]
    return "\n".join(lines)


def _rows(setting: Setting) -> Iterator[str]:
    """Yield a setting's row, and a second one if it means something else to the router."""
    if setting.on_router:
        others = [command for command in setting.commands if command != "router"]
        yield _row(setting, setting.name, ", ".join(others))
        table = "role.router." if setting.on_router.needs_role_table else ""
        yield _row(setting.for_command("router"), table + setting.name, "router")
    else:
        commands = "all" if setting.commands == COMMANDS else ", ".join(setting.commands)
        yield _row(setting, setting.name, commands)


def _row(setting: Setting, key: str, commands: str) -> str:
    names = "<br>".join(f"`{name}`" for name in (setting.flag, key, setting.variable))
    kind = "path" if setting.path == "always" else _TYPES[setting.item_type]
    kind = "seconds" if setting.metavar == "SECONDS" else kind
    parts = ["" if setting.choices else kind, setting.allowed, "repeatable" * setting.is_list]
    value = ", ".join(filter(None, parts))
    meaning = setting.help.replace("*", r"\*")
    return f"| {names} | {value} | {setting.default_text} | {commands} | {meaning} |"


if __name__ == "__main__":
    print(page(), end="")
