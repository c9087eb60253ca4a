"""A text that has begun, between two of its requests."""

import pytest

from mynah_cluster.wire.messages import AskStatus, Cancel, End, Join, Progress, Reason, Report
from tests.support.routing import ask, ended, finish, hello, placed, router

PROGRESS = Progress(segments=1, place="first")


def end_open(core):
    return core.receive("a", Report(ends=[End("first", Reason.DONE, progress=PROGRESS)]), 0)


@pytest.fixture(params=[{"slots": 1}, {"slots": 4, "max_streams": 1}], ids=["slots", "streams"])
def core(request):
    """Full, with a full queue."""
    core = router(max_queue=1, **request.param)
    ask(core, "first", is_open=True)
    ask(core, "newcomer", now=4)
    return core


def test_its_place_is_kept_from_a_newcomer_though_it_has_no_row(core):
    sends = end_open(core)
    assert (placed(sends), sends[0][1].ends[0].progress) == ([], PROGRESS)
    assert core.receive("door", AskStatus(0), 0)[0][1].workers[0].active == 0
    assert placed(core.tick(1)) == []
    assert placed(ask(core, "second", now=1, after=PROGRESS)) == [("a", "second")]
    assert placed(finish(core, "a", "second")) == [("a", "newcomer")]


def test_the_place_goes_when_its_front_door_gives_it_up_and_nobody_else_can(core):
    end_open(core)
    core.receive("other door", Join(), 0)
    assert placed(core.receive("other door", Cancel("first"), 0)) == []
    assert placed(core.receive("door", Cancel("first"), 0)) == [("a", "newcomer")]


def test_the_place_goes_by_itself_in_the_end(core):
    end_open(core)
    assert placed(core.expire(7.9)) == []
    assert placed(core.expire(8)) == [("a", "newcomer")]


def test_no_place_is_kept_when_a_cancel_crossed_the_end(core):
    core.receive("door", Cancel("first"), 0)
    assert placed(end_open(core)) == [("a", "newcomer")]


@pytest.mark.parametrize("peer", ["door", "a"])
def test_the_place_goes_with_its_front_door_or_worker(core, peer):
    end_open(core)
    sends = core.receive(peer, Join() if peer == "door" else hello(slots=1), 0)
    assert len(placed(sends + ask(core, "another"))) == 1


def test_without_a_place_it_is_never_refused_and_goes_ahead_of_the_queue(core):
    assert ended(ask(core, "later", now=4, after=Progress(place="gone"), held=2.0)) == []
    sends = core.receive("a", Report(ends=[End("first", Reason.DONE)]), 4.5)
    assert (placed(sends), sends[0][1].held) == ([("a", "later")], 1.5)


def test_it_outlasts_the_queues_deadline(core):
    ask(core, "later", now=4, after=Progress(place="gone"))
    assert ended(core.expire(60)) == [("newcomer", Reason.BUSY)]
