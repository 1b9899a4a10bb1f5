"""A metric for when retention may delete the oldest quarantined record that is still waiting."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gatekeeper.contract.model import Topics
from gatekeeper.errors import GatekeeperError
from gatekeeper.kafka.connection import ClientError, Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import Settings, topics_of
from gatekeeper.kafka.threads import running_beside
from gatekeeper.kafka.topic_settings import settings_of
from gatekeeper.monitoring.logs import Logger
from gatekeeper.monitoring.metrics import Metrics
from gatekeeper.quarantine.entries import read_entries, stored_spans
from gatekeeper.state.ledger import Ledger, Place

LOOK_EVERY_S = 300.0
_WAKE_EVERY_S = 0.5


@dataclass(frozen=True)
class _WaitingRecord:
    offset: int
    source: Place
    quarantined_ms: int


class OldestWaiting:
    """Finds the oldest record of a quarantine topic that is neither released nor dismissed.

    A record that has stopped waiting never waits again, so each look reads on from where the last one stopped.
    """

    def __init__(self, topics: Topics, stop: threading.Event) -> None:
        self._topics = topics
        self._stop = stop
        self._handled_before: dict[int, int] = {}
        self._first: dict[int, _WaitingRecord | None] = {}

    def quarantined_ms(self, reader: LogReader) -> int | None:
        unchecked = {
            partition: rest
            for partition, span in stored_spans(reader, self._topics).items()
            if (rest := range(max(span.start, self._handled_before.get(partition, 0)), span.stop))
        }
        ledger = Ledger.load(reader, self._topics) if unchecked else Ledger()
        self._first = {each: self._first_waiting(reader, ledger, each, span) for each, span in unchecked.items()}
        return min((first.quarantined_ms for first in self._first.values() if first), default=None)

    def _first_waiting(self, reader: LogReader, ledger: Ledger, partition: int, span: range) -> _WaitingRecord | None:
        known = self._first.get(partition)
        if known and known.offset in span and not ledger.entry(*known.source):
            return known
        for entries in () if self._stop.is_set() else read_entries(reader, self._topics, spans={partition: span}):
            for entry in entries:
                if not ledger.entry(*(source := (entry.source_partition, entry.source_offset))):
                    self._handled_before[partition] = entry.offset
                    return _WaitingRecord(entry.offset, source, entry.quarantined_ms)
            if self._stop.is_set():
                break
        if not self._stop.is_set():
            self._handled_before[partition] = span.stop
        return None


class ExpiryWatch:
    """Looks on a thread of its own, so that neither a gate's loop nor a scrape waits for Kafka on its account."""

    def __init__(self, metrics: Metrics, connection: Connection, settings: Settings, log: Logger) -> None:
        self.stop = threading.Event()
        self._metrics = metrics
        # Its own clients, so that an ACL denied here is never given as the cause of a gate's outage.
        self._connection = Connection(connection.kafka, {})
        self._settings = settings
        self._log = log
        self._finders: dict[str, OldestWaiting] = {}
        self._look_at: dict[str, float] = {}
        self._logged_errors: dict[str, str] = {}

    def run(self) -> None:
        while not self.stop.wait(_WAKE_EVERY_S):
            self.look(time.monotonic())

    def look(self, now: float) -> None:
        for gate in self._metrics.contracts:
            status, name = gate.status, gate.name
            # One replica is enough, and the group has already chosen one: the owner of the first partition.
            if 0 not in status.lag:
                gate.quarantine_expiry_s = None
                self._look_at.pop(name, None)
            elif now >= self._look_at.get(name, -math.inf):
                self._look_at[name] = now + LOOK_EVERY_S
                topics, group = topics_of(status.contract), self._settings.group_of(status.contract)
                gate.quarantine_expiry_s = self._expiry_s(name, topics, group)

    def _expiry_s(self, name: str, topics: Topics, group: str) -> float | None:
        finder = self._finders.setdefault(name, OldestWaiting(topics, self.stop))
        try:
            kept_ms = settings_of(self._connection, topics.quarantine).retention.kept_ms
            if kept_ms is None:
                return None
            with LogReader(self._connection, group) as reader:
                oldest_ms = finder.quarantined_ms(reader)
        except (GatekeeperError, ClientError) as error:
            if self._logged_errors.get(name) != str(error):
                self._log.info("quarantine_expiry_unknown", contract=name, error=str(error))
            self._logged_errors[name] = str(error)
            return None
        self._logged_errors.pop(name, None)
        return None if oldest_ms is None else (oldest_ms + kept_ms) / 1000


@contextmanager
def watching_expiry(metrics: Metrics, connection: Connection, settings: Settings, log: Logger) -> Iterator[None]:
    """Export the metric for the length of the block. A shadow has no quarantine, and a single pass is not scraped."""
    if settings.shadow or settings.until_end:
        yield
        return
    watch = ExpiryWatch(metrics, connection, settings, log)
    with running_beside("expiry", watch.run, watch.stop):
        yield
