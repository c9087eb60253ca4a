"""This process's heap."""

import ctypes


def release_freed_memory() -> None:
    """Give the system what has been freed, which glibc would keep."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
