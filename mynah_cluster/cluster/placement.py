"""Choose the GPUs that get a worker, and the CPUs that each of those workers is pinned to."""

import logging
from collections.abc import Mapping, Sequence

from mynah_cluster.errors import ConfigError
from mynah_cluster.host.gpus import Gpu

log = logging.getLogger(__name__)


def chosen(present: Sequence[Gpu], indices: Sequence[int] | None, workers: int | None) -> list[Gpu]:
    """Return the GPUs with these indices, or else the first `workers` that are present."""
    by_index = {gpu.index: gpu for gpu in present}
    wanted = list(by_index)[:workers] if indices is None else indices
    problems = []
    if absent := [index for index in wanted if index not in by_index]:
        problems.append(f"there is no GPU {absent[0]} here, only {', '.join(map(str, present))}")
    if len(set(wanted)) < len(wanted):
        problems.append("a GPU is named twice, and each takes one worker")
    if workers not in (None, len(wanted)):
        problems.append(
            f"--workers is {workers}, but each of {len(wanted)} GPU(s) takes one worker; "
            "--cpu-workers adds others"
        )
    found = [by_index[index] for index in wanted if index in by_index]
    if problems := [*problems, *dict.fromkeys(gpu.problem for gpu in found if gpu.problem)]:
        raise ConfigError(*problems)
    return found


def near(
    gpus: Sequence[Gpu], threads: int, cpus: Sequence[int], nodes: Mapping[int, frozenset[int]]
) -> list[tuple[int, ...]]:
    """Choose CPUs for each GPU. All get those of their own NUMA node before any takes others."""
    free, sets = list(cpus), list[list[int]]()
    for gpu in gpus:
        local = nodes.get(gpu.numa_node, ()) if gpu.numa_node is not None else ()
        sets.append([cpu for cpu in free if cpu in local][:threads])
        free = [cpu for cpu in free if cpu not in sets[-1]]
    for gpu, own in zip(gpus, sets, strict=True):
        lacking = threads - len(own)
        own += free[:lacking]
        del free[:lacking]
        if lacking and gpu.numa_node in nodes:
            log.warning(
                "too few CPUs of NUMA node %d are ours, so %s gets others", gpu.numa_node, gpu
            )
    return list(map(tuple, sets))
