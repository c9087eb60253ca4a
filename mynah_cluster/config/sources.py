"""Combine flags, environment variables, a file and a profile into a `Config`."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from mynah_cluster.config.declaration import Command, Setting, settings_of, shown
from mynah_cluster.config.file import ConfigFile
from mynah_cluster.config.settings import Config, Source
from mynah_cluster.config.toml import is_too_large
from mynah_cluster.errors import Problems

FILE_VARIABLE = "MYNAH_CONFIG"

# Kubernetes and Docker links set MYNAH_PORT=tcp://10.0.0.1:8080 for a service named mynah.
_SERVICE_LINK = re.compile(r"(tcp|udp|sctp)://")


def load(
    command: Command | None,
    flags: Mapping[str, Any],
    problems: Problems,
    environment: Mapping[str, str] = os.environ,
) -> Config:
    """Read a command's settings, or with None every setting. `flags` are argparse's results.

    A bad value is added to `problems` and left at its default, so that the caller can go on to
    find the other problems.
    """
    settings, file = settings_of(Config, command), None
    if path := flags.get("config") or environment.get(FILE_VARIABLE):
        with problems:
            file = ConfigFile(path)
            file.check_keys(problems)

    values, sources, invalid = {}, {}, set[str]()
    for name, setting in settings.items():
        for source, read in _candidates(setting, command, flags, environment, file):
            try:
                value = read()
                why = "is too large" if is_too_large(value) else setting.check(value)
            except ValueError as error:
                why = str(error)
            if why:
                problems.add(f"{source.label} {why}")
                invalid.add(name)
            elif name not in values and name not in invalid:
                values[name], sources[name] = value, source
    if path and not file:  # it might have set any of the others
        invalid |= settings.keys() - values.keys()
    notes = tuple(file.notes) if file else ()
    return Config(**values, sources=sources, invalid=frozenset(invalid), notes=notes)


def with_profile(config: Config, fixed: Mapping[str, Any], problems: Problems) -> Config:
    """Set the values that a profile fixes. No other source may contradict them."""
    values: dict[str, Any] = {name: _frozen(value) for name, value in fixed.items()}
    for name, value in values.items():
        if name in config.sources and (given := getattr(config, name)) not in (value, None, ()):
            label = config.label(name)
            problems.add(f"{label} is {shown(given)}, but the profile says {shown(value)}")
    sources = {name: Source("profile", str(config.profile)) for name in fixed}
    return replace(config, **values, sources={**config.sources, **sources})


def _candidates(
    setting: Setting,
    command: Command | None,
    flags: Mapping[str, Any],
    environment: Mapping[str, str],
    file: ConfigFile | None,
) -> Iterator[tuple[Source, Callable[[], Any]]]:
    """Yield each source of a setting with a function that reads it, the one that wins first.

    A variable that a flag overrides is not checked, since it may belong to another program.
    """
    text = environment.get(setting.variable, "")
    if (flag := flags.get(setting.name)) is not None:
        yield Source("flag", setting.flag), partial(_frozen, flag)
    elif text and not (setting.name.endswith("port") and _SERVICE_LINK.match(text)):
        yield Source("environment", setting.variable), partial(setting.parse, text)
    if file and (found := file.find(setting, command)):
        key, value = found
        yield Source("file", f"{key} (in {file.name})"), partial(file.convert, setting, value)


def _frozen(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value
