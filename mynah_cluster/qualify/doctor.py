"""The advice of `mynah doctor`: what to fix on a host."""

from collections.abc import Iterator, Sequence

from mynah_cluster.host import gpu_runtime
from mynah_cluster.host.gpus import Gpu
from mynah_cluster.host.machine import Machine
from mynah_cluster.runtime.cuda import provider

_MIN_OPEN_FILES = 4096
_MIN_CACHE_GIB = 2
_MIN_MEMORY_GIB_PER_WORKER = 0.5


def advice(machine: Machine, cache_free_gib: float, load: float, governor: str) -> Iterator[str]:
    cpus = machine.cpus
    if machine.architecture == "x86_64" and not {"avx2", "fma"} <= machine.flags:
        yield "This CPU shows no AVX2. In a virtual machine, pass the host's CPU type through."
    if len(cpus.usable) < len(cpus.allowed):
        yield (
            f"A cgroup quota allows {len(cpus.usable)} of {len(cpus.allowed)} CPUs, so workers "
            "share the ones they pin with other tenants. Give the service a cpuset instead."
        )
    if machine.memory_gib < _MIN_MEMORY_GIB_PER_WORKER * len(cpus.usable):
        yield "There is under 0.5 GiB of memory for each CPU. Lower --workers or --slots."
    if machine.open_files < _MIN_OPEN_FILES:
        yield f"Only {machine.open_files} files may be open. Raise `ulimit -Hn` or LimitNOFILE."
    if cache_free_gib < _MIN_CACHE_GIB:
        yield "The cache has under 2 GiB free. Make room, or set MYNAH_CACHE."
    if load > len(cpus.allowed) / 2:
        yield f"The load average is {load:.1f}. Stop other work before you measure."
    if governor in ("powersave", "conservative"):
        yield f"The CPU governor is {governor}. The performance governor is steadier."


def gpu_advice(
    gpus: Sequence[Gpu], why_none: str, wheels: set[str], has_provider: bool
) -> Iterator[str]:
    """Yield what stops GPU workers, unless the host has neither a GPU nor the GPU wheel."""
    if gpus or "onnxruntime-gpu" in wheels or gpu_runtime.is_installed():
        problems = [
            provider.wheel_problem(wheels, has_provider),
            why_none,
            *(g.problem for g in gpus),
        ]
        yield from (f"For GPU workers: {each}" for each in dict.fromkeys(problems) if each)
