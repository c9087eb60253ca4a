"""Sharing slots and the queue between clients, and models whose workers differ or have gone."""

import pytest
from msgspec.structs import replace

from mynah_cluster.router.registry import GONE_SECONDS
from mynah_cluster.wire.messages import Catalog, End, Progress, Reason, Refused, Report, Resume
from tests.support.routing import ask, ended, finish, hello, placed, router

HOG = {"address": "10.0.0.1", "connection": "hog"}


def names(sends):
    return [name for _, name in placed(sends)]


def flood(core, count=64, **more):
    return [name for n in range(count) for name in names(ask(core, f"hog{n}", **HOG, **more))]


@pytest.mark.parametrize(("slots", "share"), [(1, 1), (2, 1), (4, 3), (8, 6), (32, 24)])
def test_one_connection_leaves_a_quarter_of_the_slots(slots, share):
    core = router(slots=slots, max_queue=100)
    assert len(flood(core)) == share
    others = [names(ask(core, f"other{n}", address=HOG["address"])) for n in range(slots - share)]
    assert all(others)


def test_texts_that_have_begun_are_held_to_that_share_too():
    assert len(flood(router(slots=8), after=Progress())) == 6


def test_a_text_that_waited_for_its_writer_may_take_the_last_slot():
    core = router(slots=8)
    flood(core, 3)
    assert all(placed(ask(core, f"other{n}")) for n in range(4))
    assert names(ask(core, "new", **HOG)) == []
    assert names(ask(core, "begun", after=Progress(), **HOG)) == ["begun"]


def test_a_stream_keeps_its_slot_between_requests_and_after_a_loss():
    core = router(slots=4)
    assert len(flood(core, 3)) == 3
    ask(core, "other")
    ask(core, "waiting")
    progress = Progress(place="hog0")
    assert names(core.receive("a", Report(ends=[End("hog0", Reason.DONE, "", progress)]), 0)) == []
    assert names(ask(core, "next", after=progress, **HOG)) == ["next"]
    ask(core, "lost", resume=Resume(was_lost=True), **HOG)
    assert names(finish(core, "a", "other")) == ["lost"]


def test_a_free_slot_goes_to_the_address_that_holds_least():
    core = router(slots=2)
    for n in range(4):
        ask(core, f"many{n}", address="10.0.0.1")
    ask(core, "few", now=1, address="10.0.0.2")
    assert names(finish(core, "a", "many0")) == ["few"]
    assert names(finish(core, "a", "many1")) == ["many2"]


def test_a_full_queue_refuses_the_client_that_has_most_in_it():
    core = router(slots=1, max_queue=3)
    flood(core, 4)
    assert ended(ask(core, "other", now=1, address=HOG["address"])) == [("hog3", Reason.BUSY)]
    assert ended(ask(core, "more", now=2, **HOG)) == [("more", Reason.BUSY)]


def test_a_model_with_no_worker_is_refused_until_one_joins():
    core = router()
    core.tick(0)
    core.lose("a", 0)
    ask(core, "early", now=GONE_SECONDS - 1)
    ask(core, "resuming", now=1, resume=Resume(was_lost=True))
    assert ended(core.tick(GONE_SECONDS)) == []

    sends = core.tick(GONE_SECONDS + 1)
    assert ended(sends) == [("early", Reason.BUSY)]
    assert [each.gone for _, each in sends if isinstance(each, Catalog)] == [("m",)]
    assert ended(ask(core, "late", now=GONE_SECONDS + 1)) == [("late", Reason.BUSY)]

    sends = core.receive("b", hello(), GONE_SECONDS + 2)
    assert [each.gone for _, each in sends if isinstance(each, Catalog)] == [()]
    assert names(sends) == ["resuming"]


def test_so_is_one_that_a_restarted_router_has_never_seen():
    core = router(workers=())
    ask(core, "first")
    core.tick(0)
    sends = core.tick(GONE_SECONDS + 1)
    assert [each.gone for _, each in sends if isinstance(each, Catalog)] == [("m",)]
    assert ended(ask(core, "late", now=GONE_SECONDS + 1)) == [("late", Reason.BUSY)]


@pytest.mark.parametrize(
    "other",
    [
        {"languages": ("en", "ja")},
        {"missing_extras": ("ja",)},
        {"own_speeds": (0.5, 2.0)},
        {"parameters": ("top_k",)},
        {"clones_from": ("export",)},
        {"mixes_voices": True},
        {"default_voice": 1},
    ],
    ids=lambda other: next(iter(other)),
)
def test_a_worker_that_would_read_a_request_differently_is_refused(other):
    joining = replace(hello(), card=replace(hello().card, **other))
    (name,) = other
    why = f"m has other {name.replace('_', ' ')} on host"
    assert router().receive("b", joining, 0) == [("b", Refused(why))]
