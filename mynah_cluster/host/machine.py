"""Describe this host's hardware and limits, for checking a profile against them."""

import platform
import resource
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mynah_cluster.host import cpus, memory
from mynah_cluster.host.cpus import Cpus
from mynah_cluster.host.gpus import Gpu
from mynah_cluster.host.gpus import detect as detect_gpus

# Of a CPU's many flags, those that decide which kernels run.
_KERNEL_FLAGS = (
    *("avx2", "fma", "avx512f", "avx512_vnni", "avx_vnni", "amx_int8"),
    *("asimd", "asimddp", "i8mm", "sve"),
)


@dataclass(frozen=True)
class Machine:
    """The host's hardware, within this process's affinity mask and cgroup limits."""

    cpu_name: str
    architecture: str
    flags: frozenset[str]
    cpus: Cpus
    physical_cores: int  # among the usable CPUs
    numa_nodes: dict[int, frozenset[int]]
    memory_gib: float
    open_files: int  # the hard limit, to which the server raises the soft one
    gpus: Callable[[], Sequence[Gpu]] = detect_gpus  # called only if GPUs are needed

    @property
    def instruction_sets(self) -> tuple[str, ...]:
        return tuple(flag for flag in _KERNEL_FLAGS if flag in self.flags)

    def __str__(self) -> str:
        return f"{self.cpu_name} ({' '.join(self.instruction_sets)}), {self.cpus}"


def detect() -> Machine:
    fields = (line.partition(":") for line in cpus.cpuinfo())
    info = {key.strip(): value.strip() for key, _, value in fields}
    own = cpus.detect()
    nodes = Path("/sys/devices/system/node").glob("node[0-9]*")
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return Machine(
        cpu_name=info.get("model name") or platform.processor() or platform.machine(),
        architecture=platform.machine(),
        flags=frozenset((info.get("flags") or info.get("Features", "")).split()),
        cpus=own,
        physical_cores=len({cpus.core_of(cpu) for cpu in own.usable}),
        numa_nodes={
            int(node.name[4:]): frozenset(int(cpu.name[3:]) for cpu in node.glob("cpu[0-9]*"))
            for node in nodes
        },
        memory_gib=memory.total_bytes() / 2**30,
        open_files=2**31 if files == resource.RLIM_INFINITY else files,
    )
