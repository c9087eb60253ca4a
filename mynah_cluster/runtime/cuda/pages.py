"""Which pages of an attention cache each row uses. Rows with one prefix share its whole pages.

Page 0 belongs to no row, so a batch's padding, whose page numbers are zeros, writes there.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import islice

import numpy as np

PAGE = 16  # positions


def pages_for(positions: int) -> int:
    return -(-positions // PAGE)


@dataclass
class _Prefix:
    """The pages of a prefix, and how many rows read them."""

    pages: list[int]
    rows: int = 0


@dataclass(frozen=True)
class Placement:
    """What the device must do before a new row runs."""

    fill: list[int]  # write the prefix to these pages, since it is not there yet
    # Copy the prefix's last, partial page to the row's first, since the row appends to it.
    copy: tuple[int, int] | None


class PageTable:
    """Each slot's pages in order, from one pool. A prefix stays until its pages are needed."""

    def __init__(self, slots: int, positions: int, pages: int) -> None:
        """Share `pages` among rows of up to `positions`, and their prefixes."""
        self.rows = np.zeros((slots, pages_for(positions)), np.int32)
        self._free = list(range(pages, 0, -1))
        self._prefixes: dict[Hashable, _Prefix] = {}  # the last used comes last
        self._held: dict[int, tuple[_Prefix, list[int]]] = {}

    def place(
        self, slot: int, positions: int, key: Hashable, length: int, ring: int | None = None
    ) -> Placement | None:
        """Give a slot room for `positions`, of which `length` are the prefix `key`.

        With a `ring`, the row reuses that many pages in turn. Return None if too few are free.
        """
        self.release(slot)
        shared, prefix = length // PAGE, self._prefixes.get(key)
        columns = pages_for(positions) - shared
        count = min(columns, ring or columns)
        if not self._make_room(count + (0 if prefix else pages_for(length)), keep=prefix):
            return None
        fill = [] if prefix else self._take(pages_for(length))
        prefix, own = self._prefixes.pop(key, None) or _Prefix(fill), self._take(count)
        prefix.rows += 1
        self._prefixes[key], self._held[slot] = prefix, (prefix, own)
        pages = prefix.pages[:shared] + [own[n % count] for n in range(columns)]
        self.rows[slot, : len(pages)] = pages
        return Placement(fill, (prefix.pages[-1], own[0]) if length % PAGE else None)

    def release(self, slot: int) -> None:
        if held := self._held.pop(slot, None):
            prefix, own = held
            prefix.rows -= 1
            self._free += own
            self.rows[slot] = 0

    def _make_room(self, pages: int, keep: _Prefix | None) -> bool:
        """Evict the least recently used prefixes that no row reads, until `pages` are free."""
        while len(self._free) < pages:
            idle = (key for key, x in self._prefixes.items() if not x.rows and x is not keep)
            if not (oldest := list(islice(idle, 1))):
                return False
            self._free += self._prefixes.pop(oldest[0]).pages
        return True

    def _take(self, count: int) -> list[int]:
        return [self._free.pop() for _ in range(count)]
