"""The states of the cloned voices that a worker has used lately. Front doors supply the others."""

from collections import OrderedDict
from collections.abc import Container

from mynah_cluster.engines.seam import Clone

_MOST_BYTES = 128 << 20  # twenty voices of ten seconds, on six layers


class CloneCache:
    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self._clones: OrderedDict[str, Clone] = OrderedDict()

    def get(self, key: str) -> Clone | None:
        if key in self._clones:
            self._clones.move_to_end(key)
        return self._clones.get(key)

    def keep(self, clone: Clone) -> Clone:
        """Returns the copy to use, which is the one already here if there is one."""
        clone = self._clones[clone.key] = self.get(clone.key) or clone
        while len(self._clones) > 1 and self._bytes() > self._most_bytes:
            self._clones.popitem(last=False)
        return clone

    def retain(self, keys: Container[str]) -> None:
        for key in [key for key in self._clones if key not in keys]:
            del self._clones[key]

    def _bytes(self) -> int:
        return sum(len(clone.state) for clone in self._clones.values())
