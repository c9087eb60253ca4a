"""Workers on GPUs and beside them: their CPUs, their environment and their weight in the router."""

from collections import Counter
from dataclasses import replace

import pytest
from msgspec import structs

from mynah_cluster.cluster import roles
from mynah_cluster.cluster.shape import ShapeRequest, plan_for
from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.errors import ConfigError
from mynah_cluster.host.cpus import Cpus
from mynah_cluster.host.machine import Machine
from mynah_cluster.profiles import checks, files
from mynah_cluster.router.registry import Worker, WorkerRegistry
from mynah_cluster.wire.keys import Endpoint
from mynah_cluster.wire.messages import Hello
from tests.support.devices import gpu
from tests.support.fake_engine import card

NODES = {0: frozenset(range(4)), 1: frozenset(range(4, 8))}
GPUS = [gpu(0, numa_node=1), gpu(1, numa_node=0), gpu(2, numa_node=1)]
HOST = Machine(
    "cpu", "x86_64", frozenset(), Cpus(tuple(range(8))), 8, NODES, 64, 8192, lambda: GPUS
)


def planned(host=HOST, **wanted):
    return plan_for("cuda", ShapeRequest(**wanted), host)


def test_each_gpu_gets_a_worker_on_its_own_node():
    shape = planned(cpu_workers=1)
    assert shape.cpu_sets == [(4, 5), (0, 1), (6, 7), (2,)]
    assert (shape.gpus, shape.slots, shape.max_batch) == (tuple(GPUS), 256, 256)
    assert planned(gpus=(1,)).gpus == (GPUS[1],)
    assert planned(workers=2).gpus == tuple(GPUS[:2])
    assert planned(gpus=(0,), slots=1024).front_doors == 4


def test_cpus_of_another_node_are_a_last_resort_and_are_reported(caplog):
    assert planned(replace(HOST, cpus=Cpus((0, 1, 4))), gpus=(0, 2, 1)).cpu_sets == [
        (4,),
        (1,),
        (0,),
    ]
    assert "so GPU 2 (NVIDIA L4) gets others" in caplog.text


@pytest.mark.parametrize(
    ("wanted", "why"),
    [
        ({"gpus": (5,)}, "there is no GPU 5"),
        ({"gpus": (1, 1)}, "named twice"),
        ({"workers": 4}, "each of 3 GPU.*--cpu-workers"),
        ({"models": 4}, "each of 4 models needs a GPU"),
        ({"threads": 2, "cpu_workers": 3}, "need 9 CPUs"),
        ({"slots": 8, "max_streams": 25}, "more than the 24 slot"),
    ],
)
def test_a_shape_that_does_not_fit(wanted, why):
    with pytest.raises(ConfigError, match=why):
        planned(**wanted)


def test_gpu_flags_without_the_device_are_refused():
    with pytest.raises(ConfigError, match="are for --device cuda"):
        plan_for(None, ShapeRequest(gpus=(0,)), HOST)


def test_a_worker_sees_only_its_gpu_and_the_router_weighs_it_by_its_capacity():
    shape = planned(gpus=(2, 1), slots=64, cpu_workers=2, max_streams=68)
    models = [PreparedModel("fake", card(device=device), {}) for device in ("cuda", "cpu")]
    starts = [spec.start for spec in roles.workers(Endpoint("ipc://unused"), models, shape)]
    seen = [start.keywords["environment"].get("CUDA_VISIBLE_DEVICES") for start in starts]
    assert seen == ["GPU-2abc", "GPU-1abc", None, None]

    registry = WorkerRegistry()
    for number, settings in enumerate(start.args[2] for start in starts):
        assert settings.model.card.device == ("cuda" if number < 2 else "cpu")
        hello = Hello(settings.model.card, settings.slots, 0, "", settings.cpus, (), settings.share)
        registry.add(Worker(bytes([number]), hello, 0))
    placed = Counter()
    while worker := registry.least_loaded("fake/model", None, now=0):
        registry.place(str(placed.total()), worker)
        placed[worker.peer[0]] += 1
    assert placed == {0: 32, 1: 32, 2: 2, 3: 2}


def test_the_starting_profiles_are_unqualified_and_hold_their_host_to_a_gpu():
    l4, l40s = (files.read(files.find(f"{name}-pocket")) for name in ("l4", "l40s"))
    assert {(each.status, each.evidence) for each in (l4, l40s)} == {("unqualified", None)}
    assert checks.plan(l4, HOST).gpus == (GPUS[0],)
    with pytest.raises(ConfigError, match=r"gpu_memory_gib is 44, but GPU 0 .* has 23"):
        checks.plan(l40s, HOST)
    with pytest.raises(ConfigError, match="a GPU runs in f16"):
        checks.plan(structs.replace(l4, model=structs.replace(l4.model, precision="int8")), HOST)
