"""Find the CPUs that this process may use, given its affinity mask and cgroup quota."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cpus:
    """The CPUs in this process's affinity mask, and its cgroup quota."""

    allowed: tuple[int, ...]  # one thread of every physical core, then the cores' other threads
    quota: float | None = None  # the cgroup's limit, in CPUs

    @property
    def usable(self) -> tuple[int, ...]:
        """As many CPUs as can be kept busy without being throttled."""
        return self.allowed if self.quota is None else self.allowed[: max(1, int(self.quota))]

    def __str__(self) -> str:
        count = len(self.usable)
        limited = f" (a cgroup quota of {self.quota:g})" if count < len(self.allowed) else ""
        return f"{count} CPU{'s' * (count != 1)}{limited}"


def detect() -> Cpus:
    if hasattr(os, "sched_getaffinity"):
        allowed = sorted(os.sched_getaffinity(0))
    else:
        allowed = list(range(os.cpu_count() or 1))
    return Cpus(cores_first(allowed), cgroup_quota())


def lone_threads() -> int:
    """Return the thread count for a host's only model. One stream gains nothing beyond four."""
    return min(4, len(detect().usable))


def pin(pid: int, cpus: Sequence[int]) -> None:
    """Pin a process's first thread, and so those that it starts. macOS has no affinity."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(pid, cpus)


def cpuinfo() -> list[str]:
    """Return the first processor's lines of /proc/cpuinfo."""
    return read(Path("/proc/cpuinfo")).partition("\n\n")[0].splitlines()


def instruction_set() -> str:
    """Return the CPU's vendor and features, which decide how ONNX Runtime packs and rounds."""
    keys = ("vendor_id", "flags", "Features", "CPU part")
    return " ".join([platform.machine(), *(line for line in cpuinfo() if line.startswith(keys))])


def core_of(cpu: int, root: Path = Path("/")) -> str:
    """Return a key that the hardware threads of one physical core share."""
    return read(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or str(cpu)


def cores_first(cpus: Sequence[int], root: Path = Path("/")) -> tuple[int, ...]:
    """Sort CPUs so that every physical core comes once before any comes twice."""
    threads_seen: dict[str, int] = {}
    rank = {}
    for cpu in cpus:
        core = core_of(cpu, root)
        rank[cpu] = threads_seen[core] = threads_seen.get(core, 0) + 1
    return tuple(sorted(cpus, key=rank.__getitem__))


def cgroup_quota(root: Path = Path("/")) -> float | None:
    """Return the tightest CPU limit on this process's cgroup (v1 or v2) or its ancestors."""
    quotas = []
    for folder in cgroup_folders("cpu", root):
        version_1 = [read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        with suppress(ValueError):  # no such files, or "max"
            quota, period = map(int, read(folder / "cpu.max").split() or version_1)
            if quota > 0:
                quotas.append(quota / period)
    return min(quotas, default=None)


def cgroup_folders(controller: str, root: Path = Path("/")) -> Iterator[Path]:
    """Yield the folder of this process's cgroup, then those of the ancestors that it can see."""
    for line in read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mounts = list(_cgroup_mounts(controller if controllers else None, root))
        for top, mount_point in mounts or [("/", f"/sys/fs/cgroup/{controllers}")]:
            # A container's mount starts at its own group, though `path` may start at the host's.
            if Path(path).is_relative_to(top) and ".." not in Path(path).parts:
                group = Path(path).relative_to(top)
                yield from (root / mount_point[1:] / each for each in (group, *group.parents))


def _cgroup_mounts(controller: str | None, root: Path) -> Iterator[tuple[str, str]]:
    """Yield the top group and the mount point of a v1 controller's mounts, or with None of v2's."""
    for line in read(root / "proc/self/mountinfo").splitlines():
        mount, _, file_system = (part.split(" ") for part in line.partition(" - "))
        kind, options = file_system[0], file_system[-1].split(",")
        if (kind == "cgroup" and controller in options) if controller else kind == "cgroup2":
            yield _unescaped(mount[3]), _unescaped(mount[4])


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)


def read(path: Path) -> str:
    """Return a file's text, or "" if it cannot be read."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
