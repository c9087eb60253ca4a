"""Find how much memory this process may use, and return what it frees to the operating system."""

import ctypes
from contextlib import suppress

import psutil

from mynah_cluster.host.cpus import cgroup_folders, read

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8  # from glibc's malloc.h


def total_bytes() -> int:
    """Return the host's RAM, or this process's cgroup limit if that is lower."""
    limits = [psutil.virtual_memory().total]
    for folder in cgroup_folders("memory"):
        with suppress(ValueError):  # no such files, or "max"
            limits.append(
                int(read(folder / "memory.max") or read(folder / "memory.limit_in_bytes"))
            )
    return min(limits)


def release_freed_memory() -> None:
    """Call malloc_trim where there is one, since glibc otherwise keeps freed memory."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def limit_heap_growth() -> None:
    """Keep glibc from holding a heap for each thread, each as large as it has ever been."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 512 << 10)  # left alone, it rises with each large block freed
