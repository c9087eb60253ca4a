"""Return this process's freed heap memory to the operating system."""

import ctypes

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8  # from glibc's malloc.h


def release_freed_memory() -> None:
    """Call malloc_trim where there is one, since glibc otherwise keeps freed memory."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def limit_heap_growth() -> None:
    """Keep glibc from holding a heap for each thread, each as large as it has ever been."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 512 << 10)  # left alone, it rises with each large block freed
