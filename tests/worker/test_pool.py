"""A worker's pool of models, with fake engines, a fake clock and no second thread."""

import math
import weakref
from concurrent.futures import Future

import pytest

from mynah_cluster.config.settings import Config
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.errors import CacheMissing, MynahError
from mynah_cluster.wire.messages import Cancel, Credit, Learn, Load, Reason, Resume, Stranger
from mynah_cluster.worker.assignment import HostModels, SizedModel
from mynah_cluster.worker.pool import LONGEST_WAIT_SECONDS, Pool
from mynah_cluster.worker.replica import Replica
from mynah_cluster.worker.residency import Loader, Residency
from tests.support.fake_engine import FakeEngine, card
from tests.support.speech import speak

HELD_FOR_A_LOAD = 1.0


def sized(name, **about):
    return SizedModel(PreparedModel("fake", card(name, clones_from=("clip",), **about), {}), 1)


def host(names, withdrawn="", workers=1, budget=math.inf):
    return HostModels(tuple(map(sized, names)), tuple(map(sized, withdrawn)), workers, budget)


class Scene:
    def __init__(self, names="abc", budget=math.inf, park_after=math.inf):
        self.now, self.is_hung, self.errors = 0.0, False, {}
        self.loads, self.missing, self.reports, self.engines = [], [], [], weakref.WeakSet()

        def replica(engine):
            return Replica(engine, 8, lambda: self.now, park_after=park_after)

        loader = Loader(self.load, replica, self, self.missing.append)
        self.residency = Residency(host(names, budget=budget).assignment(0), loader)
        self.pool = Pool(self.residency, lambda: None, lambda: self.now)
        self.run()

    def submit(self, function):
        future = Future()
        try:
            if not self.is_hung:
                future.set_result(function())
        except MynahError as error:
            future.set_exception(error)
        return future

    def load(self, model, size):
        yield HELD_FOR_A_LOAD
        self.loads.append(model.card.name)
        if model.card.name in self.errors:
            raise self.errors[model.card.name]
        self.engines.add(engine := FakeEngine())
        engine.card = model.card
        return engine

    def ask(self, name, model, words=1, text=None, **more):
        self.pool.handle(speak(text or "word " * words, name, model, **more))

    def run(self, steps=30, seconds=0.01):
        """Step the pool. A step makes 0.1 s of audio, so by default listeners get ahead."""
        for _ in range(steps):
            self.now += seconds
            self.reports.append(self.pool.step())

    @property
    def loaded(self):
        return "".join(sorted(map(self.residency.names.get, self.residency.replicas)))

    @property
    def ends(self):
        return {end.stream: end.reason for report in self.reports for end in report.ends}

    def stepped(self):
        reports, self.reports = self.reports, []
        return "".join(step.model for report in reports for step in report.steps)


def test_a_model_is_loaded_when_it_is_first_asked_for():
    scene = Scene()
    assert scene.loaded == "a"
    scene.ask("1", "b"), scene.ask("2", "b"), scene.pool.handle(Learn("3", "c", "clip", b"x"))
    scene.run()
    assert (scene.loads, scene.ends) == (["a", "b", "c"], dict.fromkeys("123", Reason.DONE))
    assert scene.pool.is_empty


def test_a_load_waits_until_every_listener_holds_enough_audio():
    scene = Scene()
    scene.ask("playing", "a", words=500)
    scene.run(3, seconds=0.1)
    scene.ask("new", "b")
    scene.run(50, seconds=0.1)  # only just real time
    assert scene.loads == ["a"]
    scene.run(30)
    assert scene.ends == {"new": Reason.DONE}


@pytest.mark.parametrize("neighbour", [{"live": False}, {"credit": 0.2}])
def test_a_load_does_not_wait_for_a_whole_file_or_a_client_that_is_not_reading(neighbour):
    scene = Scene()
    scene.ask("other", "a", words=500, **neighbour)
    scene.run(3, seconds=0.1)
    scene.ask("new", "b")
    scene.run(10, seconds=0.1)
    assert scene.ends == {"new": Reason.DONE}


def test_streams_go_on_during_a_load_and_a_hung_one_ends_in_a_restart():
    scene = Scene()
    scene.is_hung = True
    scene.ask("cold", "b"), scene.run(), scene.ask("warm", "a"), scene.run()
    assert scene.ends == {"warm": Reason.DONE}
    scene.run(1, LONGEST_WAIT_SECONDS)
    assert scene.ends["cold"] is Reason.BUSY
    with pytest.raises(MynahError, match="has been loading for 300 s"):
        scene.run(1, 300)


def test_the_listener_nearest_to_silence_is_served_first_whatever_its_model():
    scene = Scene()
    scene.ask("warm-up", "b"), scene.run(), scene.ask("ahead", "a", words=500), scene.run(15)
    scene.stepped()
    scene.ask("new", "b", words=500)
    scene.run(40)
    order = scene.stepped()
    assert order.startswith("b" * 10) and "ab" in order[10:20]


def test_another_models_slow_start_does_not_starve_a_listener():
    scene = Scene()
    scene.ask("warm-up", "b"), scene.run(), scene.stepped()
    engine = next(each for each in scene.engines if each.card.name == "b")
    engine.prefill = lambda row: setattr(scene, "now", scene.now + 0.05)  # it never gets to audio
    scene.ask("playing", "a", words=500), scene.run(1), scene.ask("slow", "b")
    began = scene.now
    scene.run(60)
    assert 0.1 * scene.stepped().count("a") > scene.now - began > 1


def test_a_stream_that_is_not_read_is_parked_beside_a_busy_model():
    scene = Scene(park_after=1)
    scene.ask("unread", "b", text="one two three. four.", credit=0.1)
    scene.ask("busy", "a", words=500)
    scene.run(200)
    assert scene.ends == {"unread": Reason.PARKED}


def test_the_budget_holds_and_an_unloaded_engine_is_freed():
    scene = Scene(budget=2)
    for number, model in enumerate("aabc"):
        scene.ask(str(number), model), scene.run()
    assert scene.loaded == "ac"
    assert sorted(engine.card.name for engine in scene.engines) == ["a", "c"]


def test_a_model_in_use_is_never_unloaded():
    scene = Scene(budget=1)
    scene.ask("open", "a", words=5, credit=0.2), scene.ask("next", "b"), scene.run()
    assert (scene.loaded, scene.ends) == ("a", {})
    scene.pool.handle(Credit("open", 9)), scene.run()
    assert (scene.loaded, scene.ends) == ("b", {"open": Reason.DONE, "next": Reason.DONE})


def test_a_preload_unloads_nothing():
    scene = Scene(budget=2)
    for key in (sized("b").key, sized("c").key, "unknown"):
        scene.pool.handle(Load(key)), scene.run()
    assert scene.loads == ["a", "b"]


def test_a_waiting_request_gets_one_end_however_it_leaves():
    scene = Scene()
    scene.is_hung = True
    scene.ask("forgotten", "b"), scene.pool.handle(Stranger())
    scene.ask("cancelled", "b"), scene.ask("moved", "b"), scene.ask("unknown", "z")
    scene.pool.handle(Cancel("cancelled")), scene.pool.handle(Cancel("cancelled"))
    scene.pool.hand_over(), scene.run()
    assert [(end.stream, end.reason) for report in scene.reports for end in report.ends] == [
        *(("unknown", Reason.BUSY), ("cancelled", Reason.CANCELLED), ("moved", Reason.PARKED))
    ]


def test_a_failed_load_is_refused_at_once_and_tried_again_ever_less_often(caplog):
    scene = Scene()
    scene.errors["b"] = CacheMissing("gone")
    scene.ask("1", "b"), scene.run(), scene.ask("2", "b"), scene.ask("3", "a"), scene.run()
    assert scene.ends == {"1": Reason.BUSY, "2": Reason.BUSY, "3": Reason.DONE}
    assert scene.missing == list(scene.residency.failed) == [sized("b").key]
    assert "cannot load b: its converted files have gone; trying again in 5 s" in caplog.text
    scene.run(400, seconds=0.1)
    assert scene.loads.count("b") == 4  # after 5, 10 and 20 s more
    scene.errors.clear()
    scene.run(400, seconds=0.1)
    assert (scene.loaded, scene.residency.failed) == ("ab", {})


def test_the_router_hears_of_a_suspect_before_its_model_is_loaded_and_nothing_else_runs():
    scene = Scene()
    scene.ask("bystander", "a", words=500), scene.run(), scene.stepped()
    scene.ask("suspect", "b", words=3, resume=Resume(alone=True))
    scene.run(1)
    assert (scene.reports[-1].trials, scene.loads) == (["suspect"], ["a"])
    scene.run(12)
    assert scene.ends == {"suspect": Reason.DONE}
    assert scene.stepped().startswith("bbba")


def test_a_withdrawn_model_finishes_its_streams_and_is_then_unloaded():
    scene = Scene("a")
    scene.ask("old", "a", words=5, credit=0.2)
    scene.residency.assign(host("b", withdrawn="a").assignment(0))
    scene.run(100, seconds=1)
    scene.pool.handle(Credit("old", 9)), scene.run(10)
    scene.run(1, Config.client_timeout)  # for which a text stream may wait for its next sentence
    scene.run()
    assert (scene.loaded, scene.ends) == ("ab", {"old": Reason.DONE})
    scene.run(20, seconds=1)
    assert scene.loaded == "b"


def test_a_withdrawn_model_that_fails_to_load_is_not_tried_for_ever():
    scene = Scene("ab")
    scene.residency.assign(host("a", withdrawn="b").assignment(0))
    scene.errors["b"] = CacheMissing("gone")
    scene.ask("late", "b"), scene.run(100, seconds=1)
    assert (scene.ends, scene.loads) == ({"late": Reason.BUSY}, ["a", "b"])
    assert not scene.residency.failed


def test_a_resume_gets_the_version_of_a_model_that_it_began_with():
    scene = Scene("a")
    models = HostModels((sized("a", fingerprint="1", state_key="1"),), (sized("a"),), 1, math.inf)
    scene.residency.assign(models.assignment(0))
    scene.ask("new", "a"), scene.ask("resumed", "a", requires="0"), scene.run()
    chunks = [chunk for report in scene.reports for chunk in report.chunks]
    assert {chunk.stream: chunk.fingerprint for chunk in chunks} == {"new": "1", "resumed": "0"}


def test_a_lower_budget_is_met_at_once():
    scene = Scene()
    scene.ask("1", "b"), scene.ask("2", "b"), scene.ask("3", "c"), scene.run()
    scene.residency.assign(host("abc", budget=1).assignment(0))
    scene.run(60)
    assert scene.loaded == "b"


def test_workers_share_the_models_only_if_there_are_too_few_of_them():
    def own(names, worker):
        offers = host(names, "z", workers=2, budget=7).assignment(worker).offers
        return [x.card.name for x in offers.models if not x.is_standby], offers.budget

    assert [own("ab", n) for n in (0, 1)] == [(["a"], math.inf), (["b"], math.inf)]
    assert [own("abc", n) for n in (0, 1)] == [(["a", "b", "c"], 7)] * 2
