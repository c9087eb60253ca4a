import random
from collections import Counter

import pytest

from mynah_cluster.config.settings import MAX_SLOTS
from mynah_cluster.router.fairness import Holdings
from mynah_cluster.wire.messages import (
    AskStatus,
    Cancel,
    Catalog,
    Chunk,
    Credit,
    Join,
    Learn,
    Ping,
    Reason,
    Report,
    Resume,
    Retain,
    StatePart,
    Stranger,
)
from tests.support.fake_engine import card
from tests.support.routing import ask, ended, finish, hello, placed, router
from tests.support.speech import speak


def test_a_stream_goes_to_the_least_loaded_worker():
    core = router("ab", slots=4)
    assert [placed(ask(core, name))[0][0] for name in "1234"] == list("abab")
    finish(core, "b", "2")
    finish(core, "b", "4")
    assert [placed(ask(core, name))[0][0] for name in "56"] == list("bb")


def test_the_queue_is_first_come_first_served_and_bounded():
    core = router(slots=1, max_queue=2)
    ask(core, "1")
    assert ask(core, "2") == ask(core, "3") == []
    assert ended(ask(core, "4")) == [("4", Reason.BUSY)]
    assert placed(finish(core, "a", "1")) == [("a", "2")]


def test_with_no_queue_a_free_slot_still_admits():
    core = router(slots=1, max_queue=0)
    assert placed(ask(core, "1")) == [("a", "1")]
    assert ended(ask(core, "2")) == [("2", Reason.BUSY)]


def test_the_widest_worker_is_refilled_without_ranking_the_queue_for_every_slot(monkeypatch):
    core, ranked, real = router(workers=()), [], Holdings.of
    for number in range(MAX_SLOTS):
        ask(core, str(number), resume=Resume(segment=1))
    monkeypatch.setattr(Holdings, "of", lambda *a: ranked.append(None) or real(*a))
    assert len(placed(core.receive("a", hello(slots=MAX_SLOTS), 0))) == MAX_SLOTS
    assert len(ranked) < 100 * MAX_SLOTS


def test_the_queues_deadline():
    core = router(slots=1)
    ask(core, "1")
    ask(core, "2", now=1)
    assert ended(core.tick(5.9)) == []
    assert ended(core.expire(6)) == [("2", Reason.BUSY)]


def test_max_streams_holds_across_workers():
    core = router("ab", max_streams=1)
    ask(core, "1")
    assert ask(core, "2") == []
    assert placed(finish(core, "a", "1")) == [("b", "2")]


def test_a_busy_model_does_not_block_another():
    core = router(slots=1)
    core.receive("b", hello("other"), 0)
    ask(core, "1")
    ask(core, "2")
    assert placed(ask(core, "3", model="other")) == [("b", "3")]


def test_cancel_and_credit_reach_the_worker_and_cancel_is_idempotent():
    core = router(slots=1)
    ask(core, "1")
    ask(core, "2")
    assert core.receive("door", Credit("1", 1), 0) == [("a", Credit("1", 1))]
    assert ended(core.receive("door", Cancel("2"), 0)) == [("2", Reason.CANCELLED)]
    assert core.receive("door", Cancel("2"), 0) == []
    assert core.receive("door", Cancel("1"), 0) == [("a", Cancel("1"))]
    assert ended(finish(core, "a", "1", Reason.CANCELLED)) == [("1", Reason.CANCELLED)]


def test_a_step_reaches_each_front_door_as_one_message():
    core = router(slots=3)
    core.receive("other", Join(), 0)
    ask(core, "1")
    ask(core, "2")
    core.receive("other", speak("Hi", "3"), 0)
    one, two, three = (Chunk(name, 0, b"..") for name in "123")
    sends = core.receive("a", Report([one, three, two]), 0)
    assert sends == [("door", Report([one, two])), ("other", Report([three]))]


@pytest.mark.parametrize(
    ("trials", "fate"), [([], Reason.LOST), (["1"], Reason.FAILED), (["1", None], Reason.LOST)]
)
def test_a_lost_worker_is_blamed_only_on_a_stream_that_ran_alone(trials, fate):
    core = router()
    ask(core, "1")
    ask(core, "2")
    core.receive("a", Report(trials=trials), 0)
    assert sorted(ended(core.lose("a", 1))) == [("1", fate), ("2", Reason.LOST)]


def test_a_lost_front_doors_streams_are_cancelled():
    core = router(slots=1)
    ask(core, "1")
    ask(core, "2")
    assert core.lose("door", 0) == [("a", Cancel("1"))]
    assert finish(core, "a", "1", Reason.CANCELLED) == []


def test_the_catalog_keeps_the_lineups_order_whichever_worker_is_first():
    core, lineup = router(workers=()), ("default", "second")
    assert core.receive("b", hello("second", lineup=lineup), 0) == [
        ("door", Catalog((card("second"),), starting=("default",)))
    ]
    assert core.receive("a", hello("default", lineup=lineup), 0) == [
        ("door", Catalog((card("default"), card("second")), has_default=True))
    ]


def test_a_stranger_is_told_so():
    assert router().receive("who", Ping(), 0) == [("who", Stranger())]


@pytest.mark.parametrize("seed", range(20))
def test_whatever_happens_every_stream_ends_exactly_once_within_the_limits(seed):
    rng, core = random.Random(seed), router("ab", max_streams=3, max_queue=4)
    held, ends, asked = {"a": set(), "b": set()}, Counter(), []

    def observe(sends):
        for worker, stream in placed(sends):
            held[worker].add(stream)
        ends.update(stream for stream, _ in ended(sends))

    for now in range(300):
        worker, action = rng.choice("ab"), rng.random()
        for each in held:
            core.receive(each, Ping(), now)
        if action < 0.4:
            asked.append(str(now))
            observe(ask(core, asked[-1], now))
        elif action < 0.5 and asked:
            observe(core.receive("door", Cancel(rng.choice(asked)), now))
        elif action < 0.8 and held[worker]:
            held[worker].remove(stream := rng.choice(sorted(held[worker])))
            observe(finish(core, worker, stream))
        elif action < 0.85:
            held[worker].clear()
            observe(core.lose(worker, now))
            observe(core.receive(worker, hello(), now))
        else:
            observe(core.tick(now))
        assert max(map(len, held.values())) <= 2
        assert sum(map(len, held.values())) <= 3

    observe(core.tick(1e9))
    for worker, streams in held.items():
        for stream in list(streams):
            observe(finish(core, worker, stream))
    assert ends == Counter(asked)
    ((_, status),) = core.receive("door", AskStatus(0), 0)
    assert (status.queued, [worker.active for worker in status.workers]) == (0, [0, 0])


def test_a_lesson_takes_a_slot_and_its_state_reaches_the_door():
    core, request = router(slots=1), Learn("l", "m", "clip", b"sample")
    assert core.receive("door", request, 0) == [("a", request)]
    assert ask(core, "waits") == []
    report = Report(parts=[StatePart("l", 0, 5, b"state")])
    assert core.receive("a", report, 0) == [("door", report)]


def test_a_stream_that_waits_for_its_voice_is_supplied():
    core, part = router(workers=("a", "b")), StatePart("s", 0, 5, b"state")
    ask(core, "s")
    assert core.receive("a", Report(needs=["s"]), 0) == [("door", Report(needs=["s"]))]
    assert core.receive("door", part, 0) == [("a", part)]


def test_every_worker_hears_which_voices_remain():
    retain = Retain(frozenset({"key"}))
    assert router(workers=("a", "b")).receive("door", retain, 0) == [("a", retain), ("b", retain)]
