"""A worker's cache of cloned voices. On a miss, the front door supplies the state."""

from collections import OrderedDict
from collections.abc import Container

from mynah_cluster.engines.seam import Clone

_MAX_BYTES = 128 << 20  # twenty voices of ten seconds, on six layers; an engine adds half as much


class CloneCache:
    """The most recently used voice states, up to a total size."""

    def __init__(self, max_bytes: int = _MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._clones: OrderedDict[str, Clone] = OrderedDict()

    def get(self, key: str) -> Clone | None:
        if key in self._clones:
            self._clones.move_to_end(key)
        return self._clones.get(key)

    def keep(self, clone: Clone) -> Clone:
        """Add a voice, and return the copy to use: the cached one, if there already is one."""
        clone = self._clones[clone.key] = self.get(clone.key) or clone
        while len(self._clones) > 1 and self._bytes() > self._max_bytes:
            self._clones.popitem(last=False)
        return clone

    def retain(self, keys: Container[str]) -> None:
        """Drop every voice whose key is not in `keys`."""
        for key in [key for key in self._clones if key not in keys]:
            del self._clones[key]

    def _bytes(self) -> int:
        return sum(len(clone.state) for clone in self._clones.values())
