"""What a gate has quarantined of one partition, handed to the thread that counts the records which still wait.

The gate knows those source offsets as it commits, so they need not be read back from the topic.
"""

import threading
from array import array
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gatekeeper.judge.verdicts import Verdicts

HeldRanges: TypeAlias = NDArray[np.int64]
"""A row for each run of source offsets: its start, its stop, and 1 if an incident holds its records."""
TRUSTED_FOR_S = 60.0
"""A count that has not been checked against Kafka for this long is no longer known."""


class WaitingCounts(NamedTuple):
    records: int = 0
    held: int = 0
    """Those of them that an incident holds."""

    def plus(self, other: "WaitingCounts") -> "WaitingCounts":
        return WaitingCounts(self.records + other.records, self.held + other.held)

    @classmethod
    def of(cls, ranges: HeldRanges, settled: NDArray[np.int64] | int = 0) -> "WaitingCounts":
        """`settled` is how many of each range no longer wait."""
        sizes = ranges[:, 1] - ranges[:, 0] - settled
        return cls(int(sizes.sum()), int(sizes @ ranges[:, 2]))


def held_ranges(offsets: NDArray[np.int64], held: NDArray[np.bool_]) -> HeldRanges:
    """Of at least one record, in the order given. An offset that comes twice is in two ranges."""
    firsts = np.flatnonzero(np.append(True, (np.diff(offsets) != 1) | (held[1:] != held[:-1])))
    lasts = np.append(firsts[1:], len(offsets)) - 1
    return np.column_stack((offsets[firsts], offsets[lasts] + 1, held[firsts]))


class Trail:
    """It lasts while this gate makes every commit of the partition. The lock is never held across a call to Kafka."""

    def __init__(self, quarantine_partition: int, next_offset: int, since_ms: int) -> None:
        self.quarantine_partition = quarantine_partition
        self.next_offset = next_offset
        self.since_ms = since_ms
        self._lock = threading.Lock()
        self._untaken: array[int] | None = None
        """The rows of `HeldRanges`, end to end. None while nobody follows, so that they cannot pile up."""
        self._added = self._taken = self._counted = WaitingCounts()
        """Since the last `take`, from then back to the last `report`, and in that report."""
        self._reported_at: float | None = None

    def committed(self, offsets: Sequence[int], verdicts: Verdicts, next_offset: int) -> None:
        with self._lock:
            self.next_offset = next_offset
            if self._untaken is not None and verdicts.quarantined_mask.any():
                ranges = _quarantined(offsets, verdicts)
                self._untaken.frombytes(ranges.tobytes())
                self._added = self._added.plus(WaitingCounts.of(ranges))

    def follow(self) -> int:
        """Returns the source offset from which `take` will give every quarantined record."""
        with self._lock:
            self._untaken, self._added, self._taken = array("q"), WaitingCounts(), WaitingCounts()
            self._reported_at = None
            return self.next_offset

    def unfollow(self) -> None:
        with self._lock:
            self._untaken = self._reported_at = None

    def take(self) -> HeldRanges:
        """What has been quarantined since the last call."""
        with self._lock:
            assert self._untaken is not None
            taken, self._untaken = self._untaken, array("q")
            self._taken, self._added = self._taken.plus(self._added), WaitingCounts()
        return np.array(taken, np.int64).reshape(-1, 3)

    def report(self, counts: WaitingCounts, now: float) -> None:
        """How many wait, of all the records up to the last `take`."""
        with self._lock:
            self._counted, self._taken, self._reported_at = counts, WaitingCounts(), now

    def report_unknown(self) -> None:
        with self._lock:
            self._reported_at = None

    def waiting(self, now: float) -> WaitingCounts | None:
        """It rises with the commit itself, so that records wait from the moment at which their incident opens."""
        with self._lock:
            if self._reported_at is None or now - self._reported_at > TRUSTED_FOR_S:
                return None
            return self._counted.plus(self._taken).plus(self._added)


def _quarantined(offsets: Sequence[int], verdicts: Verdicts) -> HeldRanges:
    stopped, held = np.zeros((2, verdicts.count), np.bool_)
    for found, rows, _ in verdicts.findings:
        if found.action.stops:
            (held if found.incident else stopped)[np.array(rows, np.intp)] = True
    stopped |= held
    return held_ranges(np.array(offsets[: verdicts.count], np.int64)[stopped], held[stopped])
