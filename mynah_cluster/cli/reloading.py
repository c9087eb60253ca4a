"""Read a running command's settings again, and apply all of the change or none of it."""

import logging
import os
import socket
import time
from argparse import Namespace
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from operator import attrgetter

from mynah_cluster.cli import hosting
from mynah_cluster.cli import policy as policies
from mynah_cluster.cli.options import model_options
from mynah_cluster.cluster.conversion import Preparation, Recipe
from mynah_cluster.cluster.fleet import Fleet
from mynah_cluster.cluster.launch import Reloaded
from mynah_cluster.config import changes, sources
from mynah_cluster.config.declaration import Command
from mynah_cluster.config.policy import Policy
from mynah_cluster.config.settings import Config
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.errors import ConfigError, MynahError, Problems, first_line
from mynah_cluster.host import updates
from mynah_cluster.paths import expanded

_NOTICED_SECONDS = 0.6  # by when a running process has looked for an update twice
_POLICY_PARTS = {  # what `changes.OF_THE_FRONT_DOOR` decides, by its name in the log
    "keys": attrgetter("access.keys", "access.grants"),
    "allowed hosts": attrgetter("access.hosts"),
    "origins": attrgetter("access.origins"),
    "aliases": attrgetter("aliases"),
    "pronunciations": attrgetter("pronunciations"),
    "levels": attrgetter("loudness", "volume"),
}

log = logging.getLogger(__name__)


@dataclass
class FrontDoor:
    """A running front door: its port, its policy, and the file in which it finds the next."""

    listener: socket.socket
    policy: Policy
    policy_fd: int = field(default_factory=updates.create)


class Reloader:
    """The `launch.Reloading` of a command, which has whichever of the three roles it runs."""

    def __init__(
        self,
        command: Command,
        arguments: Namespace,
        config: Config,
        *,
        fleet: Fleet | None = None,
        door: FrontDoor | None = None,
        lineup_fd: int | None = None,  # of a router that runs on its own
    ) -> None:
        self._command, self._arguments, self._config = command, arguments, config
        self._fleet, self._door, self._lineup_fd = fleet, door, lineup_fd
        self._steps: Generator[None, None, list[str]] | None = None
        self._is_applying = False

    def begin(self) -> bool:
        if self._is_applying:
            return False
        if self._steps:
            log.info("the last reload is given up for this one")
            self._steps.close()
        self._steps = self._reload()
        return True

    def poll(self) -> Reloaded | None:
        if self._fleet:
            self._fleet.poll()
        if self._steps is None:
            return None
        try:
            next(self._steps)
            return None
        except StopIteration as stop:
            applied = ", ".join(stop.value) or "nothing to apply"
            result = Reloaded(f"reloaded: {applied}", is_unchanged=not stop.value)
            log.info("%s", result.status)
        except Exception as error:  # whatever the files hold, the running server must go on
            is_known = isinstance(error, MynahError)
            why = str(error) if is_known else first_line(error)
            result = Reloaded(f"not reloaded, so nothing has changed: {why}")
            log.error("%s", result.status, exc_info=not is_known)
        self._steps, self._is_applying = None, False
        return result

    def close(self) -> None:
        if self._steps:
            self._steps.close()
        if self._fleet:
            self._fleet.close()

    def _reload(self) -> Generator[None, None, list[str]]:
        """Check everything, then apply it. Yields while it waits, and returns what it applied."""
        read, fleet, door = self._read(), self._fleet, self._door
        changed, live = changes.changed(self._config, read, self._command), self._live(read)
        config = changes.applied(self._config, read, live)
        if door:
            hosting.require_key(config, door.listener)
            updates.encoded(policy := policies.read(config))
        if fleet:
            models, recipes = yield from self._prepare(fleet, config)
            if door:
                policies.check_aliases(policy, [model.card for model in models])
                policies.warn_of_ipa(policy, [model.card for model in models])

        self._is_applying, applied = True, []
        if changes.OF_THE_WORKERS.intersection(changed, live):
            if fleet:
                fleet.change(models, recipes, config.model_memory)
            elif self._lineup_fd is not None:
                updates.publish(self._lineup_fd, config.model)
            applied.append("models")
            yield from _until_noticed()  # so that no alias leads to a model that is not there yet
        if door and (parts := _changed_parts(door.policy, policy)):
            updates.publish(door.policy_fd, policy)
            if door.policy.access.keys and not policy.access.keys:
                log.warning("there is no API key any more: anyone who reaches the port can use it")
            door.policy, applied = policy, applied + parts
            yield from _until_noticed()
        self._config = config
        if waiting := [name for name in changed if name not in live]:
            log.warning("changed, but not applied until a restart: %s", ", ".join(waiting))
        return applied

    def _read(self) -> Config:
        """Read the settings, and refuse what the next start would refuse in them."""
        _require_files(self._arguments.config or os.environ.get(sources.FILE_VARIABLE))
        problems = Problems()
        read, _ = hosting.read(self._command, self._arguments, problems)
        _require_files(read.api_key_file, read.pronunciations)
        if self._command == "workers":
            with problems:
                hosting.require_model(read)
        if self._door:
            with problems:
                policies.read(read)
        problems.raise_all()
        return read

    def _live(self, read: Config) -> frozenset[str]:
        """Return the settings that this command can change while it runs."""
        is_fixed = self._config.profile or read.profile or (self._fleet and self._fleet.is_fixed)
        return changes.OF_THE_FRONT_DOOR | (frozenset() if is_fixed else changes.OF_THE_WORKERS)

    def _prepare(
        self, fleet: Fleet, config: Config
    ) -> Generator[None, None, tuple[list[PreparedModel], list[Recipe]]]:
        """Convert and try the models that are new. The others stay as they were converted."""
        if fleet.is_fixed:
            return fleet.models, []
        options, default = model_options(config), None
        if not (config.model or self._config.model):
            default = fleet.models[0].card.name  # which may be the fallback
        recipes = [Recipe(name, options) for name in config.model or [default]]
        known = {recipe: fleet.prepared_from(recipe) for recipe in recipes}
        if new := [recipe for recipe, model in known.items() if model is None]:
            log.info("preparing %s", ", ".join(each.name or "the default model" for each in new))
            preparation = Preparation(new, beside_workers=True)
            try:
                while (prepared := preparation.poll()) is None:
                    yield
            finally:
                preparation.kill()
            known.update(zip(new, prepared, strict=True))
        models = [model for recipe in recipes if (model := known[recipe])]
        hosting.require_distinct(models)
        fleet.check(models)
        return models, hosting.recipes(config, options, models)


def _changed_parts(old: Policy, new: Policy) -> list[str]:
    return [part for part, values in _POLICY_PARTS.items() if values(old) != values(new)]


def _require_files(*names: str | None) -> None:
    """Refuse a pipe, as from a shell's `<(...)`. Read again, it would block or seem empty."""
    for name in filter(None, names):
        if os.path.exists(path := expanded(name)) and not path.is_file():  # noqa: PTH110
            raise ConfigError(f"{name} is not a regular file, so it cannot be read again")


def _until_noticed() -> Iterator[None]:
    deadline = time.monotonic() + _NOTICED_SECONDS
    while time.monotonic() < deadline:
        yield
