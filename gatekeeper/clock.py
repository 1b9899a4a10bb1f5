"""Time as an argument, so that a test can run the gate's loop on a clock of its own."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Clock:
    monotonic_s: Callable[[], float]
    """For timeouts and durations."""
    epoch_s: Callable[[], float]
    """For comparing with Kafka's timestamps."""
    sleep: Callable[[float], None]


SYSTEM_CLOCK = Clock(time.monotonic, time.time, time.sleep)
