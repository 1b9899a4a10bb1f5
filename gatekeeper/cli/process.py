"""How a command sets up its own process: the garbage collector, and signals."""

import gc
import signal
import threading


def collect_rarely() -> None:
    """A chunk makes tens of thousands of tuples and no cycle, and scanning them would take a third of the time."""
    gc.set_threshold(250_000)


def stop_event() -> threading.Event:
    """Set by Ctrl-C or SIGTERM. An exception would do harm: Kafka's client turns one into a SystemError."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
