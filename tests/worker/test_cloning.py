"""A replica's part in cloning, on a fake engine whose clock is ours."""

import pytest

from mynah_cluster.engines.seam import Clone
from mynah_cluster.wire.messages import End, Learn, Reason, Report, state_parts
from mynah_cluster.worker.clones import CloneCache
from mynah_cluster.worker.replica import Replica
from tests.support.fake_engine import FakeEngine
from tests.support.speech import speak

STATE = bytes(range(256)) * 10_000


@pytest.fixture
def engine():
    return FakeEngine()


@pytest.fixture
def replica(engine):
    return Replica(engine, max_batch=2, clock=lambda: engine.now)


def reports(replica):
    while replica.has_work:
        yield replica.step()


def test_a_state_leaves_in_parts_and_then_the_lesson_ends(replica, engine):
    replica.learn(Learn("l", "m", "clip", b"abc"))
    *earlier, last = reports(replica)
    parts = [part for report in earlier for part in report.parts]
    assert max(len(report.parts) for report in earlier) == 1
    assert b"".join(part.data for part in parts) == b"abc" * (1 << 20)
    assert (parts[0].frames, last.ends, engine.open_rows) == (3, [End("l", Reason.DONE)], [])


@pytest.mark.parametrize(("kind", "why"), [("clip", "a bad sample"), ("export", "cannot clone")])
def test_a_refusal_carries_its_reason(replica, kind, why):
    replica.learn(Learn("l", "m", kind, b"bad"))
    (end,) = list(reports(replica))[-1].ends
    assert end.reason is Reason.REFUSED
    assert why in end.detail


def test_a_cancelled_lesson_frees_its_slot(replica, engine):
    replica.learn(Learn("l", "m", "clip", b"abc"))
    replica.step()
    assert engine.open_rows
    replica.cancel("l")
    assert (replica.step().ends, engine.open_rows) == ([End("l", Reason.CANCELLED)], [])


def test_a_listener_near_silence_goes_first_but_cannot_starve_a_lesson(replica, engine):
    replica.add(speak("word " * 200))
    replica.learn(Learn("l", "m", "clip", b"abcd"))
    steps = 0
    while not replica.step().parts:
        engine.now += 0.09  # so that the listener never gains on the clock
        steps += 1
    assert 15 < steps < 40


def test_a_listener_with_audio_in_hand_lets_a_lesson_take_a_slice_a_step(replica):
    replica.add(speak("word " * 30))
    for _ in range(15):
        replica.step()
    replica.learn(Learn("l", "m", "clip", b"abcd"))
    steps = [replica.step() for _ in range(5)]
    assert all(report.chunks for report in steps)
    assert steps[-1].parts


def test_a_stream_asks_for_a_voice_once_and_waits_without_holding_others(replica, engine):
    replica.add(speak("a b", clone="key"))
    replica.add(speak("c", "other"))
    asked, other = reports(replica)
    assert (asked, other.ends) == (Report(needs=["s"]), [End("other", Reason.DONE)])

    parts = list(state_parts("s", STATE))
    for part in [parts[-1], *parts, *parts]:  # the tail of an earlier supply, and a repeat
        replica.supply(part)
    replica.step()
    assert engine.open_rows[0].segment.clone.state == STATE
    replica.add(speak("d", "again", clone="key"))
    assert not any(report.needs for report in reports(replica))


def test_the_cache_drops_the_least_recently_used_and_the_deleted():
    cache = CloneCache(max_bytes=30)
    for key in "abc":
        cache.keep(Clone(key, bytes(10)))
    cache.get("a")
    cache.keep(Clone("d", bytes(10)))
    cache.retain({"a", "b", "d"})
    assert [key for key in "abcd" if cache.get(key)] == ["a", "d"]
