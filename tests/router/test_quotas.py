"""The limits of named keys, as front doors meet them at the router."""

import random

from mynah_cluster.wire.messages import AskMetrics, Charge, Join, Release
from tests.support.routing import router


def charge(core, lease, characters=0, now=0, door="door", name="ann", has_begun=False):
    """Charge a key of 2 streams and 100 characters a minute. None means that it was accepted."""
    message = Charge(7, lease, name, 2, 100, characters, has_begun)
    ((peer, verdict),) = core.receive(door, message, now)
    assert (peer, verdict.query) == (door, 7)
    return verdict.exceeded and (verdict.exceeded, verdict.retry_after)


def release(core, lease, characters=0, audio=1.0, exceeded=None):
    core.receive("door", Release(lease, "ann", characters, audio, exceeded), 0)


def test_streams_are_counted_by_name_over_all_front_doors():
    core = router()
    core.receive("other", Join(), 0)
    assert not charge(core, "a") and not charge(core, "b", door="other")
    assert charge(core, "c", 100) == ("streams", 1)
    assert not charge(core, "d", name="bob")
    release(core, "a")
    assert not charge(core, "c", 100), "its refusal cost nothing"


def test_a_front_door_that_is_lost_frees_its_own_streams():
    core = router()
    core.receive("other", Join(), 0)
    assert not charge(core, "a") and not charge(core, "b", door="other")
    core.lose("other", 0)
    assert not charge(core, "c")
    assert charge(core, "d")


def test_the_wait_is_until_enough_characters_are_a_minute_old():
    core = router()
    for now, characters in (0, 30), (10, 30), (20, 40):
        assert not charge(core, "a", characters, now, has_begun=now > 0)
    assert charge(core, "b", 30, now=25) == ("characters_per_minute", 35)
    assert charge(core, "b", 31, now=25) == ("characters_per_minute", 45)
    assert charge(core, "b", 31, now=69.9)
    assert not charge(core, "b", 60, now=70)


def test_no_minute_holds_more_than_the_limit_and_every_wait_is_enough():
    core, rng, now, accepted = router(), random.Random(0), 0.0, []
    for _ in range(1000):
        now, characters = now + rng.uniform(0, 9), rng.randint(1, 100)
        if refusal := charge(core, "a", characters, now, has_begun=True):
            assert 0 < refusal[1] <= 60
            now += refusal[1] + 1e-6
            assert not charge(core, "a", characters, now, has_begun=True)
        accepted.append((now, characters))
        assert sum(count for at, count in accepted[-100:] if at > now - 59) <= 100


def test_a_stream_that_got_no_audio_gives_back_only_its_own_recent_characters():
    core = router()
    assert not charge(core, "old", 100, now=0)
    assert not charge(core, "a", 60, now=60)
    release(core, "old", audio=0)
    assert not charge(core, "b", 40, now=60)
    release(core, "b", audio=0)
    assert charge(core, "c", 41, now=61)
    assert not charge(core, "c", 40, now=61)


def test_a_charge_that_is_sent_again_counts_once():
    core = router()
    assert not charge(core, "a", 60) and not charge(core, "a", 60)
    assert not charge(core, "b", 40)


def test_a_new_router_takes_every_stream_that_has_begun_and_then_counts_them():
    core = router()
    assert not any(charge(core, lease, has_begun=True) for lease in "abcabc")
    release(core, "a")
    assert charge(core, "d") == ("streams", 1)
    release(core, "b")
    assert not charge(core, "d")


def test_the_metrics_show_use_by_name():
    core = router()
    charge(core, "a", 10), charge(core, "b", 20)
    release(core, "a", 10, audio=1.5)
    release(core, "c", audio=0, exceeded="streams")
    ((_, exposition),) = core.receive("door", AskMetrics(0), 0)
    lines = [x for x in exposition.text.decode().splitlines() if x.startswith("mynah_key_")]
    assert lines == [
        'mynah_key_streams{key_name="ann"} 1.0',
        'mynah_key_responses_total{key_name="ann"} 1.0',
        'mynah_key_characters_total{key_name="ann"} 10.0',
        'mynah_key_audio_seconds_total{key_name="ann"} 1.5',
        'mynah_key_refusals_total{key_name="ann",limit="streams"} 1.0',
        'mynah_key_refusals_total{key_name="ann",limit="characters_per_minute"} 0.0',
    ]
