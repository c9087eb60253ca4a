"""Convert models while a server runs: those that a reload adds, or whose files were deleted.

That runs in a child process, so that the supervisor's loop goes on meanwhile.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import EX_CONFIG, ConfigError, MynahError, Problems
from mynah_cluster.host import children

_LONGEST_SECONDS = 1800  # for each model, which it may have to download too


@dataclass(frozen=True)
class Recipe:
    """The arguments with which `registry.prepare` makes a model."""

    name: str | None
    options: ModelOptions


@dataclass(frozen=True)
class _Task:
    """What the child process receives."""

    recipes: tuple[Recipe, ...]
    beside_workers: bool


class Preparation:
    """A running child process that prepares models."""

    def __init__(self, recipes: Sequence[Recipe], beside_workers: bool = False) -> None:
        """`beside_workers`, it leaves the CPUs to their streams, and tries each model for them."""
        self._child = children.Child("conversion", __name__, _Task(tuple(recipes), beside_workers))
        self._deadline = time.monotonic() + _LONGEST_SECONDS * len(recipes)
        self._is_over = False

    def poll(self) -> list[PreparedModel] | None:
        """Return the models, or None while it runs. Raises MynahError if it has failed."""
        self._child.has_beaten()  # which reads its output, or it would block on a full pipe
        if (code := self._child.exit_code) is None and time.monotonic() < self._deadline:
            return None
        output, self._is_over = self._child.kill(), True
        if code != 0:
            why = output or ("it took too long" if code is None else f"it exited with {code}")
            raise (ConfigError if code == EX_CONFIG else MynahError)(why)
        return msgspec.json.decode(output, type=list[PreparedModel])

    def kill(self) -> None:
        if not self._is_over:
            self._child.kill()
            self._is_over = True


class Conversion:
    """The supervisor's `Repair` for the workers of one model. `model` is the latest result."""

    def __init__(self, model: PreparedModel, recipe: Recipe, beside_workers: bool = False) -> None:
        self.model = model
        self._recipe, self._beside_workers = recipe, beside_workers
        self._preparation: Preparation | None = None

    @property
    def is_running(self) -> bool:
        return self._preparation is not None

    def start(self) -> None:
        if self._preparation is None:
            self._preparation = Preparation([self._recipe], self._beside_workers)

    def poll(self) -> None:
        try:
            if self._preparation and (models := self._preparation.poll()):
                self.model, self._preparation = models[0], None
        except MynahError as error:
            self._preparation = None
            raise type(error)(f"cannot convert {self.model.card.name} again: {error}") from None

    def kill(self) -> None:
        if self._preparation:
            self._preparation.kill()
            self._preparation = None


def run(task: _Task, parent: children.Parent) -> None:
    if task.beside_workers:
        children.lower_priority()
    from mynah_cluster.engines import registry
    from mynah_cluster.worker.offline import warm

    problems, models = Problems(), []
    for recipe in task.recipes:
        with problems:
            models.append(registry.prepare(recipe.name, recipe.options))
            if task.beside_workers:
                warm(registry.load(models[-1], slots=1, threads=1))
    problems.raise_all()
    parent.reply(msgspec.json.encode(models))


if __name__ == "__main__":
    children.run_as_child(run, _Task)
