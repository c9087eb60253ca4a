"""Refuse workers that would not fit this host's memory, and say what they need."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from mynah_cluster.engines import cache
from mynah_cluster.engines.seam import HostMemory, PreparedModel
from mynah_cluster.errors import ConfigError
from mynah_cluster.host.memory import total_bytes


class NotEnoughMemoryError(ConfigError):
    """The host has less memory than the workers need."""


@dataclass(frozen=True)
class Workers:
    """A host's workers of one model."""

    model: str
    memory: HostMemory
    count: int
    slots: int  # of all of them together

    @property
    def needed(self) -> int:
        memory = self.memory
        return memory.shared + self.count * memory.a_worker + self.slots * memory.a_slot

    def __str__(self) -> str:
        memory = self.memory
        return (
            f"{self.model} needs {_gib(self.needed)}: {_gib(memory.shared)} for its weights, "
            f"{self.count} worker(s) of {_gib(memory.a_worker)} and "
            f"{self.slots} slot(s) of {_gib(memory.a_slot)}"
        )


def require(groups: Sequence[Workers]) -> None:
    """Raise an error if they exceed the host's memory or this process's cgroup limit."""
    groups = [group for group in groups if group.needed]
    if not groups or sum(group.needed for group in groups) <= (total := total_bytes()):
        return
    remedy = "use a host with more, or a precision with fewer bits"
    if any(group.slots > 1 for group in groups):
        remedy = "use fewer slots, or fewer workers with more threads"
    needs = "; ".join(map(str, groups))
    raise NotEnoughMemoryError(f"{needs}. This host has {_gib(total)}; {remedy}")


def loaded_bytes(model: PreparedModel, slots: int) -> int:
    """Estimate what a model adds to one worker. That maps its converted files, or most of them."""
    files, memory = 0, model.memory
    for entry in set(cache.entries_in(model.settings)):
        with suppress(OSError):
            files += sum(path.stat().st_size for path in entry.iterdir())
    return max(files, memory.shared) + memory.a_worker + slots * memory.a_slot


def _gib(size: int) -> str:
    return f"{size / 2**30:.2f} GiB"
