"""Resumes, and workers that come, go, freeze and differ."""

from mynah_cluster.router.core import Limits, RouterCore
from mynah_cluster.wire.messages import (
    Catalog,
    Join,
    Ping,
    Reason,
    Refused,
    Resume,
    Retire,
    Stranger,
)
from tests.support.routing import ask, ended, finish, hello, placed, router


def test_a_resume_goes_ahead_of_a_full_queue_and_outwaits_its_deadline():
    core = router(slots=1, max_queue=1)
    ask(core, "running")
    ask(core, "waiting")
    assert (
        ask(core, "first", now=1, resume=Resume()) == ask(core, "second", 2, resume=Resume()) == []
    )
    assert placed(finish(core, "a", "running")) == [("a", "first")]
    assert ended(core.tick(60)) == [("waiting", Reason.BUSY)]
    assert placed(finish(core, "a", "first")) == [("a", "second")]


def test_an_order_waits_for_the_worker_that_it_requires_and_blocks_no_other():
    core = router()
    assert ask(core, "resume", requires="arm", resume=Resume()) == []
    assert ask(core, "clone", requires="weights") == []
    assert placed(ask(core, "any")) == [("a", "any")]
    sends = core.receive("b", hello(fingerprint="arm", state_key="weights"), 0)
    assert placed(sends) == [("b", "resume"), ("b", "clone")]


def test_a_new_router_holds_orders_until_its_workers_are_back():
    core = router(workers=())
    assert ask(core, "early") == []
    assert placed(core.receive("a", hello(), 1)) == [("a", "early")]


def test_admission_follows_the_shares_of_the_workers_that_are_there():
    core = router(workers=())
    core.receive("small", hello(slots=16, share=1), 0)
    core.receive("large", hello(slots=16, share=3, cpu=1), 0)
    workers = [worker for name in "12345" for worker, _ in placed(ask(core, name))]
    assert sorted(workers) == ["large", "large", "large", "small"]
    core.lose("large", 0)
    assert placed(core.tick(0.1)) == [], "the survivor is not given the others' load"


def test_a_share_is_neither_doubled_by_a_successor_nor_lent_to_another_model():
    core = router(workers=())
    core.receive("old", hello(slots=16, share=2), 0)
    core.receive("successor", hello(slots=16, share=2), 0)
    core.receive("other", hello("other", slots=16, share=2, cpu=1), 0)
    assert [len(placed(ask(core, name))) for name in "123"] == [1, 1, 0]


def test_a_silent_worker_is_asked_last_and_then_dropped():
    core = router("ab", slots=4)
    ask(core, "1")
    for now in range(1, 6):
        core.receive("b", Ping(), now)
        assert ended(core.tick(now)) == []
    assert [placed(ask(core, name, now=5)) for name in "23"] == [[("b", "2")], [("b", "3")]]
    assert ended(core.tick(5.1)) == [("1", Reason.LOST)]
    assert core.receive("a", Ping(), 6) == [("a", Stranger())]


def test_a_router_that_was_itself_frozen_blames_nobody():
    core = router()
    ask(core, "1")
    assert ended(core.tick(100)) == ended(core.tick(100.25)) == []


def test_a_retiring_worker_gets_nothing_and_its_load_counts_against_its_successor():
    core = router(workers=("old",), slots=4)
    ask(core, "1")
    core.receive("successor", hello(slots=4), 0)
    core.receive("other", hello(slots=4, cpu=1), 0)
    core.receive("old", Retire(), 0)
    assert [placed(ask(core, name))[0][0] for name in "234"] == ["other", "successor", "other"]


def test_a_worker_that_would_read_requests_differently_is_refused():
    ((peer, answer),) = router().receive("b", hello(voices=("bob", "ann")), 0)
    assert (peer, type(answer)) == ("b", Refused)


def test_the_catalog_follows_the_workers_that_remain():
    core = router()
    core.receive("b", hello(state_key="newer"), 0)
    # The ping finds any other worker that went with it, before a resume can be placed there.
    assert core.lose("b", 0) == [("door", Catalog((hello().card,), (), True)), ("a", Ping())]


def test_the_operators_lineup_fixes_the_default():
    core = RouterCore(Limits(None, 1, 1), lineup=["default"])
    core.receive("a", hello(), 0)
    assert core.receive("door", Join(), 0) == [("door", Catalog((hello().card,), ("default",)))]
