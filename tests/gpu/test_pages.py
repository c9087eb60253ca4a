"""The page table, against a model of what each page holds."""

import random

import pytest

from mynah_cluster.runtime.cuda.pages import PAGE, PageTable, pages_for

SLOTS, POSITIONS = 6, 100
LENGTHS = {None: 0, "a": 5, "b": 16, "c": 33, "d": 47, "e": 64, "f": 90}


class Device:
    """Does as placements say, with a label for each position in place of its keys."""

    def __init__(self, pages):
        self.table, self.held = PageTable(SLOTS, POSITIONS, pages), {}
        self.rows, self.fills = {}, 0

    def start(self, slot, key, positions):
        self.rows.pop(slot, None)
        length = LENGTHS[key]
        if (placement := self.table.place(slot, positions, key, length)) is None:
            return False
        self.fills += bool(placement.fill)
        for n in range(length * bool(placement.fill)):
            self.held[placement.fill[n // PAGE], n % PAGE] = key, n
        if placement.copy:
            source, target = placement.copy
            self.held |= {(target, n): self.held.get((source, n)) for n in range(PAGE)}
        own = [(object(), n) for n in range(length, positions)]
        self.held |= {self._place(slot, label[1]): label for label in own}
        self.rows[slot] = [(key, n) for n in range(length)] + own
        return True

    def release(self, slot):
        self.table.release(slot)
        self.rows.pop(slot, None)

    def check(self):
        for slot, labels in self.rows.items():
            assert [self.held[self._place(slot, n)] for n in range(len(labels))] == labels
        assert all(page > 0 for page, _ in self.held)

    def _place(self, slot, position):
        return self.table.rows[slot, position // PAGE], position % PAGE


@pytest.mark.parametrize("pages", [8, 20, SLOTS * (pages_for(POSITIONS) + 1)])
def test_every_row_reads_its_prefix_and_then_only_its_own_positions(pages):
    device, rng, refusals = Device(pages), random.Random(pages), 0
    for _ in range(1500):
        slot, key = rng.randrange(SLOTS), rng.choice(list(LENGTHS))
        if rng.random() < 0.3:
            device.release(slot)
        elif not device.start(slot, key, rng.randint(LENGTHS[key] + 1, POSITIONS)):
            assert device.rows, "a row must fit when it is alone"
            refusals += 1
        device.check()
    # A stepper has one page more than the longest row for each slot, and counts on no refusal.
    assert bool(refusals) == (pages <= 20)


def test_a_prefix_outlives_its_rows_until_its_pages_are_needed():
    device = Device(pages=9)
    for key, fills in (("c", 1), ("d", 2), ("c", 2), ("e", 3), ("c", 3), ("d", 4)):
        assert device.start(0, key, LENGTHS[key] + 1)
        assert device.fills == fills, key


def test_a_ring_reuses_its_pages_in_turn():
    table = PageTable(1, POSITIONS, pages=3)
    assert table.place(0, POSITIONS, None, 0, ring=3)
    assert table.rows[0].tolist() == [1, 2, 3, 1, 2, 3, 1]
