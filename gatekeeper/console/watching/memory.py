"""Handing freed memory back to the system, where the allocator is glibc's."""

import ctypes
import sys

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def return_memory() -> None:
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)
