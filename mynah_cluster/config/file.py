"""Read the `--config` file.

A top-level key is for every command that has its flag. A key in `[role.router]`, `[role.workers]`
or `[role.frontdoor]` is for that command alone, and overrides the top level.
"""

import os
from collections.abc import Iterator
from typing import Any

import msgspec

from mynah_cluster.config import toml
from mynah_cluster.config.declaration import COMMANDS, Command, Setting, settings_of
from mynah_cluster.config.settings import API_KEY_VARIABLE, Config
from mynah_cluster.errors import ConfigError, Problems, quoted
from mynah_cluster.paths import expanded
from mynah_cluster.text.files import read_settings

# They are under `role` because `router` and `workers` are also the names of settings.
_ROLES = {role: f"role.{role}" for role in COMMANDS if role != "serve"}
_FORMS = {bool: "true or false", int: "a whole number", float: "a number", str: "a quoted string"}


class ConfigFile:
    """A parsed configuration file. Raises ConfigError if it is unreadable or not TOML."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.notes: list[str] = []  # about keys that were passed over, for the log
        self._path = expanded(name)
        text = read_settings(self._path, f"the configuration file {name}")
        try:
            self._top = toml.parse(text)
        except ConfigError as error:
            raise ConfigError(f"{name}: {error}") from None
        self._roles = self._top.pop("role", {})

    def check_keys(self, problems: Problems) -> None:
        """Report the keys and tables that no command reads, whichever command is running."""
        problems.add(*(f"{self.name}: {problem}" for problem in self._misplaced()))

    def find(self, setting: Setting, command: Command | None) -> tuple[str, Any] | None:
        """Return the key that sets a setting for a command, and its unchecked value."""
        table = self._roles.get(command) if isinstance(self._roles, dict) else None
        if isinstance(table, dict) and setting.name in table:
            return f"role.{command}.{setting.name}", table[setting.name]
        if setting.name not in self._top or self._is_role_table(setting.name):
            return None
        if command == "router" and setting.on_router and setting.on_router.needs_role_table:
            self.notes.append(
                f"{self.name}: the top-level {setting.name} is for the workers, "
                "and the router reads only that of [role.router]"
            )
            return None
        return setting.name, self._top[setting.name]

    def convert(self, setting: Setting, value: Any) -> Any:
        """Give a value its setting's type. Raises ValueError with the form that it needs."""
        if setting.bare_value and isinstance(value, bool):
            return setting.bare_value if value else setting.default
        if setting.metavar == "NAME=TARGET" and isinstance(value, dict):
            value = [f"{k}={v}" if isinstance(v, str) else v for k, v in value.items()]
        if not setting.is_list:
            return self._convert_item(setting, value)
        items = value if isinstance(value, list) else [value]
        return tuple(self._convert_item(setting, item) for item in items) or setting.default

    def _convert_item(self, setting: Setting, value: Any) -> Any:
        try:
            item: Any = msgspec.convert(value, setting.item_type)
        except msgspec.ValidationError:
            form = setting.allowed if setting.choices else _FORMS[setting.item_type]
            form += " or a list of them" if setting.is_list else ""
            raise ValueError(f"must be {form}, not {_described(value)}") from None
        if not isinstance(item, str):
            return item
        if not item.strip() or "\0" in item:
            raise ValueError(f"cannot be {quoted(item)}")
        path = self._path.parent / os.path.expanduser(item)  # noqa: PTH111  (as in `expanded`)
        is_path = item.startswith((".", "~")) or os.path.lexists(path)
        return str(path) if setting.path == "always" or (setting.path and is_path) else item

    def _is_role_table(self, key: str) -> bool:
        return key in _ROLES and isinstance(self._top[key], dict)

    def _misplaced(self) -> Iterator[str]:
        known = settings_of(Config)
        for key in self._top:
            if self._is_role_table(key):
                yield f"unknown table [{key}]; did you mean [role.{key}]?"
            elif key not in known:
                yield _unknown(key, known, "")
        if not isinstance(self._roles, dict):
            yield f"role must hold tables such as [role.router], not {_described(self._roles)}"
            return
        for role, table in self._roles.items():
            if role not in _ROLES or not isinstance(table, dict):
                tables = ", ".join(f"[{name}]" for name in _ROLES.values())
                yield f"{quoted(f'role.{role}')} is not one of the tables {tables}"
                continue
            own = settings_of(Config, role)
            for key in table:
                if key not in known:
                    yield _unknown(key, own, f"role.{role}.")
                elif key not in own:
                    yield f"`mynah {role}` has no setting {key}; move it out of [role.{role}]"


def _unknown(key: str, known: dict[str, Setting], table: str) -> str:
    if key.lower() in ("api_key", "api_keys"):
        return f"unknown key {quoted(table + key)}; give api_key_file, or set {API_KEY_VARIABLE}"
    return toml.unknown_key(key, known, table)


def _described(value: object) -> str:
    """Show a wrong value. A table or a list is only named, since it may hold a misplaced secret."""
    match value:
        case dict():
            return "a table"
        case list():
            return "a list"
        case bool():
            return str(value).lower()
        case str() | int():
            return quoted(value)
    return str(value)
