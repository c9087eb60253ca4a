"""Convert a model again when its converted files have been deleted.

That runs in a child process, so that the supervisor's loop goes on meanwhile.
"""

import time
from dataclasses import dataclass

import msgspec

from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import EX_CONFIG, ConfigError, MynahError
from mynah_cluster.host import children

_LONGEST_SECONDS = 1800  # it may have to download the model too


@dataclass(frozen=True)
class Recipe:
    """The arguments with which `registry.prepare` made a model."""

    name: str
    options: ModelOptions


class Conversion:
    """The supervisor's `Repair` for the workers of one model. `model` is the latest result."""

    def __init__(self, model: PreparedModel, recipe: Recipe) -> None:
        self.model = model
        self._recipe = recipe
        self._child: children.Child | None = None
        self._deadline = 0.0

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def start(self) -> None:
        if self._child is None:
            self._child = children.Child("conversion", __name__, self._recipe)
            self._deadline = time.monotonic() + _LONGEST_SECONDS

    def poll(self) -> None:
        if self._child is None:
            return
        self._child.has_beaten()  # which reads its output, or it would block on a full pipe
        if (code := self._child.exit_code) is None and time.monotonic() < self._deadline:
            return
        output, self._child = self._child.kill(), None
        if code != 0:
            why = output or ("it took too long" if code is None else f"it exited with {code}")
            kind = ConfigError if code == EX_CONFIG else MynahError
            raise kind(f"cannot convert {self.model.card.name} again: {why}")
        self.model = msgspec.json.decode(output, type=PreparedModel)

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child = None


def run(recipe: Recipe, parent: children.Parent) -> None:
    from mynah_cluster.engines import registry

    parent.reply(msgspec.json.encode(registry.prepare(recipe.name, recipe.options)))


if __name__ == "__main__":
    children.run_as_child(run, Recipe)
