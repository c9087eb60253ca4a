"""Which front-door processes are started, killed and retired, with a fake clock."""

from itertools import count

from mynah_cluster.frontdoor.arbiter import Watch


class Scene:
    def __init__(self, wanted=1):
        self.now, self.beats, self.pids = 1000.0, {}, count(1)
        self.silent, self.busy, self.killed, self.retired = set(), set(), [], []
        self.watch = Watch(wanted, 5, lambda pid: pid not in self.busy)

    def wait(self, seconds):
        for _ in range(int(seconds * 8)):
            self.now += 0.125
            self.beats |= dict.fromkeys(self.beats.keys() - self.silent, self.now)
            orders = self.watch.check(self.beats, self.now)
            for pid in orders.kill:
                del self.beats[pid]
                self.killed.append(pid)
            self.retired += [orders.retire] if orders.retire else []
            self.beats |= {next(self.pids): None for _ in range(orders.start)}
        return list(self.beats)


def test_a_frozen_process_gets_a_spare_after_a_second_and_is_killed_at_the_timeout():
    scene = Scene(wanted=2)
    assert scene.wait(10) == [1, 2]
    scene.silent = {1}
    assert scene.wait(0.875) == [1, 2]
    assert scene.wait(0.125) == [1, 2, 3]
    assert scene.wait(4) == [1, 2, 3]
    assert scene.wait(0.125) == scene.wait(60) == [2, 3]
    assert scene.retired == []


def test_after_a_recovery_only_a_process_with_no_client_is_retired():
    scene = Scene()
    scene.wait(1)
    scene.silent, scene.busy = {1}, {1, 2}
    scene.wait(2)
    scene.silent = set()
    assert (scene.wait(60), scene.retired) == ([1, 2], [])
    scene.busy = {2}
    scene.wait(6)
    assert (scene.retired, scene.killed) == ([1], [])
    assert (scene.wait(30), scene.retired) == ([2], [1])  # it did not exit by itself


def test_spares_that_freeze_too_get_none():
    scene = Scene()
    scene.wait(1)
    scene.silent = {1}
    scene.wait(1.5)
    scene.silent = {1, 2}
    assert scene.wait(3) == [1, 2]
    assert scene.wait(10) == [3]


def test_a_slow_start_has_a_minute():
    scene = Scene()
    scene.silent = {1}
    assert scene.wait(59) == [1]
    assert scene.wait(2) == [2]


def test_a_master_that_was_itself_paused_does_nothing():
    scene = Scene()
    scene.wait(1)
    scene.silent = {1}
    scene.now += 100
    assert scene.wait(0.25) == [1]
