"""The models of a host's workers, which a reload can change while the workers run."""

import logging
import time
from collections.abc import Sequence

from msgspec.structs import replace

from mynah_cluster.cluster import roles
from mynah_cluster.cluster.conversion import Conversion, Recipe
from mynah_cluster.cluster.shape import Shape
from mynah_cluster.cluster.supervisor import ProcessSpec
from mynah_cluster.engines import host_memory, registry
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.errors import MynahError
from mynah_cluster.host import updates
from mynah_cluster.host.memory import total_bytes
from mynah_cluster.wire.keys import Endpoint
from mynah_cluster.worker.assignment import STANDBY_SECONDS, HostModels, SizedModel

_DEFAULT_SHARE_OF_MEMORY = 0.5

log = logging.getLogger(__name__)


class Fleet:
    """Describes a host's workers to the supervisor, and tells them their models.

    A worker starts with one model from its settings, unless `HostModels` have been published.
    That is done at once if there are more models than workers, and otherwise by the first change.
    """

    def __init__(
        self,
        router: Endpoint,
        shape: Shape,
        models: Sequence[PreparedModel],
        recipes: Sequence[Recipe],
        memory_gib: float | None = None,
    ) -> None:
        self._shape, self._recipes = shape, list(recipes)
        self._models_fd, missing_fd = updates.create(), updates.create()
        self._missing = updates.Reader(missing_fd, str)
        self._conversions: dict[str, Conversion] = {}  # by the key of what went missing
        # Removed models stay marked as in use for a while, as an open stream may yet load one.
        self._removed: list[PreparedModel] = []
        self._removed_at = 0.0
        self._host = HostModels(self._sized(models), (), self._workers, self._budget(memory_gib))
        fds = None if shape.gpus else (self._models_fd, missing_fd)
        self.specs: list[ProcessSpec] = roles.workers(router, models, shape, recipes, fds)
        if self.is_on_demand:
            self.check(models)
            self._publish(self._host)

    @property
    def is_on_demand(self) -> bool:
        return self._host.are_on_demand and not self._shape.gpus

    @property
    def is_fixed(self) -> bool:
        """Whether its models cannot change. A GPU holds only one, even for a moment."""
        return bool(self._shape.gpus)

    @property
    def models(self) -> list[PreparedModel]:
        return [each.prepared for each in self._host.models]

    @property
    def budget(self) -> float:
        return self._host.budget

    def prepared_from(self, recipe: Recipe) -> PreparedModel | None:
        """Return the served model that this recipe made, if there is one."""
        return self.models[self._recipes.index(recipe)] if recipe in self._recipes else None

    def check(self, models: Sequence[PreparedModel]) -> None:
        """Raise ConfigError if these models would not fit the host's memory."""
        workers, slots = self._workers, self._shape.slots

        def needs(model: PreparedModel, count: int) -> host_memory.Workers:
            return host_memory.Workers(model.card.name, model.memory, count, count * slots)

        if len(models) > workers:  # any one of them may be loaded by every worker
            groups = [[needs(model, workers)] for model in models]
        else:
            groups = [[needs(m, len(range(n, workers, len(models)))) for n, m in enumerate(models)]]
        for group in groups:
            host_memory.require(group)

    def change(
        self, models: Sequence[PreparedModel], recipes: Sequence[Recipe], memory_gib: float | None
    ) -> None:
        """Give the running workers these models. Streams of the former ones go on to their end."""
        host = self._with_models(self._sized(models))
        self._publish(replace(host, budget=self._budget(memory_gib), revision=host.revision + 1))
        self._recipes = list(recipes)

    def poll(self) -> None:
        """Release removed models, and convert again what a worker has found to be missing."""
        if self._removed and time.monotonic() - self._removed_at >= STANDBY_SECONDS:
            self._removed = []
            registry.retain(self.models)
        for key in self._missing.all_new():
            for model, recipe in zip(self._host.models, self._recipes, strict=True):
                if model.key == key and key not in self._conversions:
                    log.warning("converting %s again", model.prepared.card.name)
                    self._conversions[key] = Conversion(model.prepared, recipe, beside_workers=True)
                    self._conversions[key].start()
        for key, conversion in list(self._conversions.items()):
            try:
                conversion.poll()
                if not conversion.is_running:
                    (new,) = self._sized([conversion.model])
                    models = tuple(new if each.key == key else each for each in self._host.models)
                    self._publish(self._with_models(models))
            except MynahError as error:
                log.error("%s", error)  # the worker's next attempt starts another
            if not conversion.is_running:
                del self._conversions[key]

    def close(self) -> None:
        for conversion in self._conversions.values():
            conversion.kill()

    @property
    def _workers(self) -> int:
        return len(self._shape.cpu_sets)

    def _budget(self, memory_gib: float | None) -> float:
        if memory_gib is None:
            return total_bytes() * _DEFAULT_SHARE_OF_MEMORY / self._workers
        return memory_gib * 2**30

    def _sized(self, models: Sequence[PreparedModel]) -> tuple[SizedModel, ...]:
        slots = self._shape.slots
        return tuple(SizedModel(each, host_memory.loaded_bytes(each, slots)) for each in models)

    def _with_models(self, models: tuple[SizedModel, ...]) -> HostModels:
        host, keys = self._host, {each.key for each in models}
        withdrawn = tuple(x for x in (*host.models, *host.withdrawn) if x.key not in keys)
        return replace(host, models=models, withdrawn=withdrawn)

    def _publish(self, host: HostModels) -> None:
        updates.publish(self._models_fd, host)
        if removed := [each.prepared for each in self._host.models if each in host.withdrawn]:
            self._removed, self._removed_at = self._removed + removed, time.monotonic()
        self._host = host
        registry.retain([*self.models, *self._removed])
        for spec in self.specs:
            spec.repair = None  # from now on a worker reports missing files, and goes on
