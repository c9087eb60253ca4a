"""Placement on workers that load their models on demand, and the catalog after a reload."""

import math
import random

import msgpack
from msgspec.structs import replace

from mynah_cluster.wire import codec
from mynah_cluster.wire.messages import (
    AskStatus,
    Catalog,
    End,
    Join,
    Load,
    Offer,
    Offers,
    Ping,
    Progress,
    Reason,
    Refused,
    Report,
)
from tests.support.fake_engine import card
from tests.support.routing import ask, ended, finish, hello, placed, router


def keys(models):
    return frozenset(Offer(card(model)).key for model in models)


def offers(own, standby="", lineup=None, budget=math.inf, revision=0, **about):
    listed = [Offer(card(name, **about), 1) for name in own]
    others = [Offer(card(name), 1, is_standby=True) for name in standby]
    return Offers((*listed, *others), tuple(lineup or own), budget, revision)


def join(core, peer, loaded, own="abc", slots=8, share=None, **more):
    first = hello(own[0], slots, tuple(own), share, cpu=ord(peer))
    sends = core.receive(peer, replace(first, offers=offers(own, **more)), 0)
    return sends + core.receive(peer, Ping(loaded=keys(loaded)), 0)


def cell(budget=math.inf, share=None, **loaded):
    core = router(workers=(), max_queue=100)
    for peer, models in loaded.items():
        join(core, peer, models, budget=budget, share=share)
    return core


def where(core, stream, model, now=0, **more):
    return "".join(peer for peer, _ in placed(ask(core, stream, now, model, **more)))


def catalog(core):
    return next(m for _, m in core.receive("another door", Join(), 0) if isinstance(m, Catalog))


def names(core):
    return "".join(each.name for each in catalog(core).cards)


def test_a_warm_worker_is_preferred_until_it_is_three_streams_busier():
    core = cell(x="a", y="b")
    assert [where(core, str(n), "b") for n in range(6)] == [*"yyyxxx"]


def test_a_warm_worker_is_not_filled_past_its_share():
    core = cell(x="a", y="b", share=1)
    assert [where(core, str(n), "b") for n in range(2)] == [*"yx"]


def test_an_idler_worker_is_asked_to_preload_if_that_unloads_nothing():
    def loads(core):
        sends = ask(core, "1", model="b") + ask(core, "2", model="b")
        return [(peer, message.key) for peer, message in sends if isinstance(message, Load)]

    assert loads(cell(x="a", y="b", budget=2)) == [("x", *keys("b"))]
    assert loads(cell(x="a", y="b", budget=1)) == []


def test_a_cold_model_goes_where_there_is_most_room_and_is_loaded_once():
    core = cell(x="ab", y="a", budget=2)
    assert [where(core, stream, "c") for stream in "12"] == ["y", "y"]


def test_a_stream_that_has_begun_takes_any_warm_worker():
    core = cell(x="a", y="b")
    assert [where(core, str(n), "b", after=Progress()) for n in range(5)] == ["y"] * 5


def test_a_text_stream_keeps_its_model_loaded_between_sentences():
    core = cell(x="a", budget=1)
    where(core, "1", "a"), where(core, "other", "b")
    end = End("1", Reason.DONE, progress=Progress(place="1"))
    assert placed(core.receive("x", Report(ends=[end]), 0)) == []
    assert where(core, "2", "a", after=end.progress) == "x"
    assert placed(finish(core, "x", "2")) == [("x", "other")]


def test_a_busy_model_cannot_keep_another_out_for_ever():
    core = cell(x="a", y="a", budget=1)
    assert [where(core, stream, "a") for stream in "123"] == [*"xyx"]
    assert where(core, "waits", "b", now=0.1) == ""
    assert [where(core, stream, "a", now=0.2) for stream in "45"] == ["x", "x"]
    assert placed(finish(core, "y", "2")) == [("y", "waits")]


def test_only_the_models_that_are_in_the_way_are_held_up():
    core = cell(x="ab", budget=2)
    assert [where(core, str(n), model) for n, model in enumerate("aabc")] == [*"xxx", ""]
    assert [where(core, model, model, now=0.1) for model in "ab"] == ["x", ""]


def test_every_request_is_served_and_no_budget_is_exceeded():
    rng, core = random.Random(0), router(workers=(), max_queue=1000)
    for peer in "xy":
        join(core, peer, "", own="abcdef", slots=4, budget=2)
    models, running, done = {}, {}, set()
    for number in range(600):
        sends = []
        if number < 300 and rng.random() < 0.6:
            models[str(number)] = rng.choice("aaabcdef")
            sends = ask(core, str(number), number / 1000, models[str(number)])
        elif running:
            done.add(stream := rng.choice(list(running)))
            sends = finish(core, running.pop(stream), stream)
        running |= {stream: peer for peer, stream in placed(sends) if stream not in done}
        for peer in "xy":
            assert len({models[stream] for stream in running if running[stream] == peer}) <= 2
    assert done == models.keys()


def test_a_request_moves_on_from_a_failed_load_and_is_refused_when_all_have_failed():
    core = cell(x="a", y="a")

    def fail(peer):
        core.receive(peer, Ping(loaded=keys("a"), failed=keys("b")), 0)
        return finish(core, peer, "1", Reason.BUSY)

    assert where(core, "1", "b") == "x"
    sends = fail("x")
    assert (placed(sends), ended(sends), catalog(core).gone) == ([("y", "1")], [], ())
    assert (ended(fail("y")), catalog(core).gone) == ([("1", Reason.BUSY)], ("b",))
    assert ended(ask(core, "2", model="b")) == [("2", Reason.BUSY)]
    core.receive("x", Ping(loaded=keys("ab")), 0)
    assert (catalog(core).gone, where(core, "3", "b")) == ((), "x")


def test_a_reload_changes_the_default_and_keeps_a_withdrawn_model_for_its_streams():
    core = router(workers=())
    for peer in "xy":
        core.receive(peer, hello("a", lineup=("a",), cpu=ord(peer)), 0)
    core.receive("x", offers("b", standby="ca", lineup="bc", revision=1), 0)
    assert (names(core), catalog(core).has_default) == ("bca", True)
    core.receive("y", offers("c", standby="ba", lineup="bc", revision=1), 0)
    assert (names(core), catalog(core).withdrawn) == ("bc", ("a",))
    assert [where(core, str(n), "c") for n in range(3)] == ["y", "y", ""]
    assert where(core, "old", "a", requires="0", after=Progress()) == "x"


def test_a_reload_leaves_the_places_of_other_hosts_and_of_the_routers_own_list():
    core = router(workers=())
    join(core, "x", "", own="ab"), join(core, "y", "", own="cb")
    core.receive("y", offers("dc", standby="b", revision=1), 0)
    assert sorted(names(core)) == [*"abcd"] and names(core)[0] == "a"
    core.set_lineup(["c", "late"])
    core.receive("x", offers("e", standby="ab", revision=1), 0)
    assert (names(core), catalog(core).starting) == ("ced", ("late",))
    core.set_lineup([])
    assert catalog(core).starting == ()


def test_a_changed_card_waits_until_no_worker_serves_the_old_one():
    core, new = cell(x="a", y="a"), {"voices": ("new",), "fingerprint": "1", "state_key": "1"}
    sends = core.receive("x", offers("abc", standby="abc", revision=1, **new), 0)
    assert not any(isinstance(message, Refused) for _, message in sends)
    assert [where(core, stream, "a") for stream in "12"] == ["y", "y"]
    core.receive("y", offers("abc", standby="abc", revision=1, **new), 0)
    assert catalog(core).cards[0].voices[0].name == "new"
    ((peer, request),) = ask(core, "3", model="a")
    assert (peer, request.requires) == ("x", "1")
    assert isinstance(join(core, "z", "")[0][1], Refused)


def test_a_worker_of_the_first_release_is_warm_and_gets_no_new_message():
    def as_released(message, *fields):
        document = msgpack.unpackb(codec.encode(message))
        return codec.decode(msgpack.packb({k: v for k, v in document.items() if k not in fields}))

    core = cell(x="a")
    core.receive("old", as_released(hello("b", slots=8, lineup=("b",)), "offers"), 0)
    core.receive("old", as_released(Ping(), "loaded", "failed"), 0)
    sends = [send for n in range(8) for send in ask(core, str(n), model="b")]
    assert placed(sends)[0] == ("old", "0")
    assert {message.requires for peer, message in sends if peer == "old"} == {None}
    ((_, status),) = core.receive("door", AskStatus(0), 0)
    assert [each.loaded for each in status.workers] == [None, ("a",)]
