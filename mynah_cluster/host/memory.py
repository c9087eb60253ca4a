"""Return this process's freed heap memory to the operating system."""

import ctypes


def release_freed_memory() -> None:
    """Call malloc_trim where there is one, since glibc otherwise keeps freed memory."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
