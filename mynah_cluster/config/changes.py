"""Compare a running command's settings with those that it has just read again."""

from collections.abc import Collection
from dataclasses import replace

from mynah_cluster.config.declaration import Command, settings_of
from mynah_cluster.config.settings import Config

OF_THE_WORKERS = frozenset({"model", "model_memory"})
OF_THE_FRONT_DOOR = frozenset(
    {"api_key_file", "allowed_hosts", "cors_origin"}
    | {"model_alias", "voice_alias", "pronunciations", "loudness", "volume"}
)


def changed(running: Config, read: Config, command: Command) -> list[str]:
    """Name the command's settings whose values differ."""
    names = settings_of(Config, command)
    return [name for name in names if getattr(running, name) != getattr(read, name)]


def applied(running: Config, read: Config, names: Collection[str]) -> Config:
    """Return the running settings, with these taken from the ones that were read."""
    sources = {name: source for name, source in running.sources.items() if name not in names}
    sources |= {name: source for name, source in read.sources.items() if name in names}
    return replace(running, **{name: getattr(read, name) for name in names}, sources=sources)
