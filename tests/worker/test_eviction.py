import random
from collections import defaultdict

from mynah_cluster.worker.eviction import Usage, to_unload


def used(**times):
    usage = defaultdict(Usage)
    for key, moments in times.items():
        for now in moments:
            usage[key].requested(now)
    return usage


def test_a_model_that_was_asked_for_once_goes_before_an_older_favourite():
    usage = used(favourite=range(5), once=[60])
    assert to_unload({"favourite": 1, "once": 1}, (), usage, room=1, now=61) == ["once"]


def test_yesterdays_favourite_gives_way():
    usage = used(favourite=range(1000), once=[86_400])
    assert to_unload({"favourite": 1, "once": 1}, (), usage, room=1, now=86_401) == ["favourite"]


def test_a_model_whose_text_stream_will_go_on_is_the_last_to_go():
    usage, loaded = used(often=range(5), open=[5]), {"often": 1, "open": 1}
    usage["open"].paused(6)
    assert to_unload(loaded, (), usage, room=1, now=7) == ["often"]
    assert to_unload(loaded, (), usage, room=1, now=60) == ["open"]


def test_a_model_that_is_larger_than_the_budget_is_loaded_alone():
    assert to_unload({"a": 1, "b": 1}, (), used(), room=-5, now=0) == ["a", "b"]
    assert to_unload({"a": 1}, {"a"}, used(), room=-5, now=0) is None


def test_what_is_unloaded_is_idle_and_enough_and_no_more():
    rng = random.Random(0)
    for _ in range(500):
        loaded = {key: rng.randint(1, 9) for key in "abcde"}
        in_use, room = rng.sample("abcde", rng.randrange(3)), rng.randrange(30)
        chosen = to_unload(loaded, in_use, used(**{k: [rng.random()] for k in loaded}), room, 1)
        assert (chosen is None) == (sum(map(loaded.get, in_use)) > room)
        if chosen is not None:
            left = sum(size for key, size in loaded.items() if key not in chosen)
            assert left <= room and not {*chosen} & {*in_use}
            assert all(left + loaded[key] > room for key in chosen)
