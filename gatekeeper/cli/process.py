"""How a command sets up its own process: the garbage collector, the allocators, and signals."""

import gc
import os
import signal
import sys
import threading

_MALLOC_OPTIONS = {"MALLOC_TRIM_THRESHOLD_": -1, "MALLOC_MMAP_THRESHOLD_": -3, "MALLOC_ARENA_MAX": -8}
"""glibc's variables, with the numbers that `mallopt` has for them."""
_FOR_GATES = {
    # A gate's queries are too small to share out, and handing them to other threads costs more than it saves.
    "POLARS_MAX_THREADS": "1",
    # polars' allocator, too, would keep a batch's worth of freed memory for each thread.
    "_RJEM_MALLOC_CONF": "narenas:1",
    # Huge pages would round a heap up to 2 MB around every large array.
    "NUMPY_MADVISE_HUGEPAGE": "0",
}


def collect_rarely() -> None:
    """A chunk makes tens of thousands of tuples and no cycle, and scanning them would take a third of the time."""
    gc.set_threshold(250_000)


def set_up_for_gates() -> None:
    """Before polars and numpy are imported, and before there are threads. Workers inherit it."""
    for name, value in _FOR_GATES.items():
        os.environ.setdefault(name, value)
    # Records pass through several threads. In one heap, what one of them frees serves the next, and a batch's arrays
    # are used again by the batch after it, where asking the system for each would cost more than filling it.
    _set_malloc(MALLOC_ARENA_MAX=1, MALLOC_MMAP_THRESHOLD_=4 * 2**20, MALLOC_TRIM_THRESHOLD_=16 * 2**20)


def keep_heaps_small() -> None:
    """For a console, each of whose many threads would keep what one search once took. Best before there are threads."""
    _set_malloc(MALLOC_ARENA_MAX=2, MALLOC_MMAP_THRESHOLD_=128 * 2**10)


def _set_malloc(**variables: int) -> None:
    """For this process and its children, where the allocator is glibc's and the user has not chosen otherwise."""
    import ctypes

    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if mallopt and "glibc.malloc." not in os.environ.get("GLIBC_TUNABLES", ""):
        for name in variables.keys() - os.environ.keys():
            os.environ[name] = str(variables[name])
            mallopt(_MALLOC_OPTIONS[name], variables[name])


def stop_event() -> threading.Event:
    """Set by Ctrl-C or SIGTERM. An exception would do harm: Kafka's client turns one into a SystemError."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
