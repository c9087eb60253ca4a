"""The supervisor's decisions, with fake children and a fake clock."""

import pytest

from mynah_cluster.cluster.supervisor import ProcessSpec, Supervisor
from mynah_cluster.errors import ConfigError, MynahError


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


class FakeRepair:
    is_running, starts, error = False, 0, None

    def start(self):
        self.starts += not self.is_running
        self.is_running = True

    def poll(self):
        if error := self.error:
            self.is_running, self.error = False, None
            raise error

    def kill(self):
        self.is_running = False


class Scene:
    def __init__(self, leaves_first=False, **more):
        self.now, self.children = 1000.0, {"a": [], "b": []}
        specs = [
            ProcessSpec(name, "worker", self._starter(name), leaves_first, **more)
            for name in self.children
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


def test_workers_that_the_router_refuses_are_an_exit_once_nobody_serves(scene):
    scene.children["a"][-1].exit_code = 78
    scene.wait()
    scene.children["b"][-1].exit_code = 78
    with pytest.raises(ConfigError, match="cannot load"):
        scene.wait()


def fail_loads(scene, seconds):
    for _ in range(seconds * 8):
        for children in scene.children.values():
            children[-1].exit_code = -9 if children[-1].is_beating else 78
        scene.wait()


def test_a_model_that_has_served_and_briefly_cannot_load_serves_again(scene):
    fail_loads(scene, 3)
    scene.wait(5)
    scene.ready("a")
    scene.ready("b")
    assert scene.supervisor.is_ready


def test_a_model_that_has_served_and_never_loads_again_is_no_bad_configuration(scene):
    with pytest.raises(MynahError, match="cannot load") as caught:
        fail_loads(scene, 60)
    assert caught.value.exit_code == 1


def test_workers_whose_files_have_gone_wait_for_one_repair():
    scene = Scene(repair=(repair := FakeRepair()))
    for children in scene.children.values():
        children[-1].exit_code = 75
    scene.wait(60)
    assert (scene.counts(), repair.starts) == ([1, 1], 1)
    repair.is_running = False
    scene.wait()
    assert scene.counts() == [2, 2]


def test_a_failed_repair_is_an_exit_only_if_it_cannot_pass_and_nobody_serves():
    scene = Scene(repair=(repair := FakeRepair()))
    for name, error in [("a", ConfigError("no model")), ("b", MynahError("disk full"))]:
        scene.children[name][-1].exit_code = 75
        scene.wait()
        repair.error = error
        scene.wait()
    assert scene.counts() == [2, 2]
    repair.error = ConfigError("no model")
    with pytest.raises(ConfigError, match="no model"):
        scene.wait()


def test_a_reload_repairs_once_and_then_gives_up():
    scene = Scene(repair=(repair := FakeRepair()))
    scene.supervisor.replace_workers()
    for _ in range(2):
        repair.is_running = False
        scene.wait()
        scene.children["a"][-1].exit_code = 75
        scene.wait(2)
    assert (scene.counts(), repair.starts, scene.supervisor.is_changing) == ([3, 1], 1, False)
    assert not scene.children["a"][0].was_asked


@pytest.mark.parametrize("recovers", [True, False])
def test_a_spare_starts_early_and_stays_only_if_it_is_needed(recovers):
    scene = Scene(gets_spare=True)
    scene.children["a"][0].is_beating = False
    scene.wait(1.25)
    scene.ready("a")
    late, spare = scene.children["a"]
    late.is_beating = recovers
    scene.wait(10)
    assert (scene.counts(), late.is_killed, spare.was_asked) == ([2, 1], not recovers, recovers)
    assert scene.supervisor.is_ready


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
