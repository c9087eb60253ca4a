"""Tests of the GPU's code run on the CPU provider always, and on a GPU where there is one."""

import functools

import pytest

from mynah_cluster.errors import ConfigError
from mynah_cluster.host import gpus
from mynah_cluster.host.gpus import Gpu
from mynah_cluster.runtime.cuda import provider

BOTH = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@functools.cache
def why_no_gpu():
    try:
        gpus.own()
        provider.require_provider()
    except ConfigError as error:
        return f"needs a GPU: {str(error).partition(';')[0]}"
    return None


def gpu(index=0, numa_node=None, free_gib=22, **more):
    """Describe a made-up GPU, for tests of placement and memory planning."""
    facts = {"name": "NVIDIA L4", "capability": (8, 9), "driver": "580.65.06"} | more
    memory = {"total_bytes": 23 << 30, "free_bytes": int(free_gib * 2**30)}
    return Gpu(index=index, uuid=f"GPU-{index}abc", numa_node=numa_node, **memory, **facts)
