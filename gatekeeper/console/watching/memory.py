"""Handing freed memory back to the system, where the allocator is glibc's.

It gives each of a console's many threads a heap, and keeps in each whatever one fetch or one search once took.
"""

import ctypes
import sys

_MMAP_THRESHOLD, _ARENA_MAX = -3, -8
"""The numbers of `mallopt`'s settings."""
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def keep_heaps_small() -> None:
    """For the whole process, and best before it has threads. Large arrays are then returned as they are freed."""
    if mallopt := getattr(_LIBC, "mallopt", None):
        mallopt(_MMAP_THRESHOLD, 128 * 1024)
        mallopt(_ARENA_MAX, 2)


def return_memory() -> None:
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)
