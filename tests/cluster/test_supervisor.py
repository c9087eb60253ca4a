"""The supervisor's decisions, with fake children and a fake clock."""

import pytest

from mynah_cluster.cluster.supervisor import ProcessSpec, Supervisor
from mynah_cluster.errors import ConfigError


class FakeChild:
    pid, exit_code = 1, None
    is_beating = is_killed = was_asked = False

    def has_beaten(self):
        return self.is_beating

    def ask_to_stop(self):
        self.was_asked = True

    def kill(self):
        self.is_killed = True
        return "cannot load" if self.exit_code == 78 else ""


class Scene:
    def __init__(self, leaves_first=False):
        self.now, self.children = 1000.0, {"a": [], "b": []}
        specs = [
            ProcessSpec(name, "worker", self._starter(name), leaves_first) for name in self.children
        ]
        self.supervisor = Supervisor(specs, frozen_seconds=5)
        self.wait()
        self.ready("a")
        self.ready("b")

    def _starter(self, name):
        return lambda _: self.children[name].append(FakeChild()) or self.children[name][-1]

    def wait(self, seconds=0.125):
        for _ in range(int(seconds * 8)):
            self.now += 0.125
            self.supervisor.poll(self.now)

    def ready(self, name):
        self.children[name][-1].is_beating = True
        self.wait(0.25)

    def counts(self):
        return [len(children) for children in self.children.values()]


@pytest.fixture
def scene():
    return Scene()


def test_restarts_back_off_until_a_child_has_worked_for_a_while(scene):
    def downtime():
        scene.children["a"][-1].exit_code, count, start = -9, scene.counts(), scene.now
        while scene.counts() == count:
            scene.wait()
        return scene.now - start - 0.125

    assert [downtime() for _ in range(7)] == [0, 0.25, 0.5, 1, 2, 4, 8]
    scene.ready("a")
    assert downtime() == 2
    scene.ready("a")
    scene.wait(6)
    assert downtime() == 0


def test_a_child_that_stops_beating_is_replaced_but_a_slow_starter_is_not(scene):
    scene.children["a"][0].is_beating = False
    scene.wait(5)
    assert scene.counts() == [1, 1]
    scene.wait(100)
    assert (scene.counts(), scene.children["a"][0].is_killed) == ([2, 1], True)


def test_a_supervisor_that_was_itself_frozen_kills_nobody(scene):
    scene.children["a"][0].is_beating = False
    scene.now += 100
    scene.wait()
    assert scene.counts() == [1, 1]


def test_a_model_that_cannot_load_is_an_exit_once_nobody_serves(scene):
    scene.children["a"][-1].exit_code = 78
    scene.wait()
    scene.children["b"][-1].exit_code = 78
    with pytest.raises(ConfigError, match="cannot load"):
        scene.wait()


def test_workers_are_replaced_one_at_a_time_and_only_by_one_that_is_ready(scene):
    (old_a,), (old_b,) = scene.children.values()
    scene.supervisor.replace_workers()
    scene.wait(10)
    assert (scene.counts(), old_a.was_asked) == ([2, 1], False)
    scene.ready("a")
    scene.wait(10)
    assert (scene.counts(), old_a.was_asked, old_a.is_killed) == ([2, 1], True, False)
    old_a.exit_code = 0
    scene.wait()
    scene.ready("b")
    scene.wait(31)
    assert (scene.counts(), old_b.is_killed, scene.supervisor.is_changing) == ([2, 2], True, False)


@pytest.mark.parametrize("successor_starts", [True, False])
def test_on_a_gpu_a_worker_leaves_before_its_successor_starts(successor_starts):
    scene = Scene(leaves_first=True)
    scene.supervisor.replace_workers()
    scene.wait(2)
    assert (scene.children["a"][0].was_asked, scene.counts()) == (True, [1, 1])
    scene.children["a"][0].exit_code = 0
    scene.wait(0.25)
    assert scene.counts() == [2, 1]
    if successor_starts:
        scene.ready("a")
    else:
        scene.children["a"][1].exit_code = 1
        scene.wait(0.25)
    assert scene.counts() == [2 if successor_starts else 3, 1]
    assert scene.children["b"][0].was_asked == successor_starts


def test_a_reload_during_a_restart_delay_starts_one_worker_on_a_gpu():
    scene = Scene(leaves_first=True)
    while scene.counts()[0] < 5:
        scene.children["a"][-1].exit_code = -9
        scene.wait()
    scene.children["a"][-1].exit_code = -9
    scene.wait()
    scene.supervisor.replace_workers()
    scene.wait(10)
    assert scene.counts()[0] == 6
