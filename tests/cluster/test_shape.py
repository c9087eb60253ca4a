import pytest

from mynah_cluster.cluster.shape import ShapeRequest, plan
from mynah_cluster.cluster.supervisor import restart_delay
from mynah_cluster.errors import ConfigError
from mynah_cluster.host.cpus import Cpus

FOUR = Cpus((4, 5, 6, 7))


def test_the_default_shape_follows_the_cpus():
    assert plan(ShapeRequest(), FOUR).cpu_sets == [(4,), (5,), (6,), (7,)]
    assert plan(ShapeRequest(threads=2), FOUR).cpu_sets == [(4, 5), (6, 7)]
    assert plan(ShapeRequest(), Cpus((4, 5, 6, 7), quota=2.5)).cpu_sets == [(4,), (5,)]


def test_the_number_of_models_does_not_change_the_shape():
    assert plan(ShapeRequest(models=50), FOUR) == plan(ShapeRequest(), FOUR)
    assert plan(ShapeRequest(models=2, workers=1), FOUR).cpu_sets == [(4,)]


def test_a_stated_capacity_sizes_the_slots_and_shortens_the_wait():
    default, stated = plan(ShapeRequest(), FOUR), plan(ShapeRequest(max_streams=101), FOUR)
    assert stated.slots == 26
    assert stated.limits.queue_seconds < default.limits.queue_seconds


@pytest.mark.parametrize(
    ("wanted", "why"),
    [
        (ShapeRequest(workers=3, threads=2), "need 6 CPUs, but this process has 4 CPUs"),
        (ShapeRequest(threads=5), "need 5 CPUs"),
        (ShapeRequest(slots=2, max_streams=9), "--max-streams 9"),
        (ShapeRequest(workers=0), "--workers must be at least 1"),
        (ShapeRequest(queue_timeout=float("nan")), "--queue-timeout"),
    ],
)
def test_a_shape_that_does_not_fit(wanted, why):
    with pytest.raises(ConfigError, match=why):
        plan(wanted, FOUR)


def test_the_first_restart_is_immediate_and_later_ones_back_off():
    assert [restart_delay(deaths) for deaths in (1, 2, 3, 4, 10_000)] == [0, 0.25, 0.5, 1, 30]
