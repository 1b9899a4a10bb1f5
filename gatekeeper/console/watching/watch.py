"""One contract as the console's pages see it: its gate's status, its counts, and its records by any filter."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import numpy as np

from gatekeeper.console.watching.holdings import EpisodeHoldings
from gatekeeper.console.watching.index import RecordIndex, Rows, rows_where
from gatekeeper.console.watching.readers import ReaderPool
from gatekeeper.console.watching.snapshot import QuarantineSnapshot, offsets_by_partition
from gatekeeper.console.watching.status import GateSigns, GateStatus, status_of
from gatekeeper.contract.model import Contract
from gatekeeper.errors import Outage
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.registry.shared import SharedRegistry
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.entries import QuarantineEntry, Selection, read_entries_at

FRESH_S = 2.0
_ENTRY_BYTES = 3000
"""About what a record takes in memory besides its value."""
_EXPORT_BYTES = 16 * 2**20
"""An export has a reader for no more than this at a time, so that a slow browser keeps none from the pages."""


@dataclass(frozen=True)
class RecordPage:
    entries: Sequence[QuarantineEntry]
    """The newest first. One that has expired since it was counted is left out."""
    total: int


class ContractWatch:
    """Any thread may call it. A `Lookout` makes it, sets `signs` and `ask`, and calls `publish`."""

    def __init__(self, contract: Contract, group: str, connection: Connection, readers: ReaderPool) -> None:
        self.contract, self.group, self.connection = contract, group, connection
        self.signs: Callable[[], GateSigns] = lambda: GateSigns(round(time.time() * 1000))
        self.ask: Callable[[], bool] = lambda: False
        """Has the quarantine read as soon as may be. False where Kafka is known to be away."""
        self.looked_at = -math.inf
        """When a page last asked, on the monotonic clock."""
        self.has_unusable_edit = False
        """Its file has been changed to something that does not load."""
        self._readers = readers
        self._published = threading.Condition()
        self._snapshot = QuarantineSnapshot(counting=True)
        self._read_at = self._changed_at = -math.inf
        self._searching = threading.Lock()
        """Searches side by side would be no quicker, and each would take its own memory."""
        self._registry: Registry | None = None
        self._registry_lock = threading.Lock()

    @property
    def registry(self) -> Registry:
        with self._registry_lock:
            self._registry = self._registry or SharedRegistry.of(self.contract, self.connection, self.group)
            return self._registry

    def status(self) -> GateStatus:
        """It never blocks."""
        self.looked_at = time.monotonic()
        return status_of(self.contract, self.group, self.signs(), round(time.time() * 1000))

    def snapshot(self, timeout_s: float = 0.0) -> QuarantineSnapshot:
        """With a timeout, one that is older than FRESH_S, or than a `refresh`, is made anew and waited for."""
        self.looked_at = time.monotonic()
        wanted_at = max(self.looked_at - FRESH_S, self._changed_at)
        if timeout_s > 0 and self._read_at <= wanted_at and self.ask():
            with self._published:
                self._published.wait_for(lambda: self._read_at > wanted_at, timeout_s)
        return self._snapshot

    def refresh(self) -> None:
        """Something has changed, as after an action."""
        self._changed_at = time.monotonic()
        self.ask()

    def reader(self) -> AbstractContextManager[LogReader]:
        return self._readers.borrow(self.group)

    def search(self, selection: Selection, *, waiting: bool, start: int, limit: int) -> RecordPage:
        """As of the last snapshot. A record that was quarantined twice comes twice, as `quarantine list` has it."""
        holdings = self._holdings()
        with self._searching:
            matches = holdings.matching(selection, waiting=waiting)
            rows, total = holdings.census.index.newest(matches, start, limit), int(np.count_nonzero(matches))
        found = self._fetch(holdings.census.index, rows, selection)
        return RecordPage(sorted(found, key=lambda one: (one.time_ms, one.partition, one.offset))[::-1], total)

    def record(self, source_partition: int, source_offset: int) -> QuarantineEntry | None:
        """Of two copies the first, which stands for both in an action."""
        only = Selection(
            partitions=frozenset({source_partition}), first_offset=source_offset, last_offset=source_offset
        )
        holdings = self._holdings()
        return next(
            iter(self._fetch(holdings.census.index, rows_where(holdings.matching(only, waiting=False)), only)), None
        )

    def entries(self, selection: Selection, *, waiting: bool) -> Iterator[list[QuarantineEntry]]:
        """In the order of `quarantine export`. No reader is held between chunks."""
        holdings = self._holdings()
        index, rows = holdings.census.index, rows_where(holdings.matching(selection, waiting=waiting))
        partitions = index.take("partition", rows)
        for own in np.split(rows, np.flatnonzero(np.diff(partitions)) + 1) if len(rows) else ():
            yield from self._partition_entries(index, own, selection)

    def publish(self, read_at: float | None = None, **changes: object) -> None:
        """`read_at` is when the reading that is over began, on the monotonic clock."""
        with self._published:
            self._snapshot = replace(self._snapshot, **changes)  # type: ignore[arg-type]
            self._read_at = max(self._read_at, -math.inf if read_at is None else read_at)
            self._published.notify_all()

    def close(self) -> None:
        if self._registry:
            self._registry.close()

    def _holdings(self) -> EpisodeHoldings:
        snapshot = self._snapshot
        if snapshot.figures is None:
            raise Outage("kafka", snapshot.failure or "the quarantine's records are still being counted")
        return snapshot.figures.holdings

    def _fetch(self, index: RecordIndex, rows: Rows, selection: Selection) -> list[QuarantineEntry]:
        """The selection is asked again, since the topic may have been made anew."""
        if not len(rows):
            return []
        with self.reader() as reader:
            offsets = offsets_by_partition(index.places(rows))
            chunks = read_entries_at(reader, topics_of(self.contract), self.contract.framing, offsets)
            return [entry for chunk in chunks for entry in chunk if selection.matches(entry)]

    def _partition_entries(
        self, index: RecordIndex, rows: Rows, selection: Selection
    ) -> Iterator[list[QuarantineEntry]]:
        count = 16
        while len(rows):
            found, rows = self._fetch(index, rows[:count], selection), rows[count:]
            size_bytes = sum(len(entry.message) + _ENTRY_BYTES for entry in found)
            count = max(1, min(4 * count, _EXPORT_BYTES * len(found) // size_bytes)) if found else count
            if found:
                yield found
