"""Setting Python's garbage collector for a command that streams records."""

import gc


def collect_rarely() -> None:
    """A chunk makes tens of thousands of tuples and no cycle, and scanning them would take a third of the time."""
    gc.set_threshold(250_000)
