"""The thread behind the metric `waiting_records`. Neither a gate's loop nor a scrape waits for Kafka on its account."""

import math
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from gatekeeper.clock import SYSTEM_CLOCK, Clock
from gatekeeper.errors import GatekeeperError, Outage, backoff_s
from gatekeeper.kafka.connection import ClientError, Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import Settings, topics_of
from gatekeeper.kafka.threads import running_beside
from gatekeeper.monitoring.logs import Logger
from gatekeeper.monitoring.metrics import ContractMetrics, Metrics, Status
from gatekeeper.monitoring.trails import Trail
from gatekeeper.quarantine.backlog import Backlog
from gatekeeper.quarantine.entries import open_reader

COUNT_EVERY_S = 5.0
_LONGEST_RETRY_S = 30.0
_WAKE_EVERY_S = 0.5


@dataclass
class _ContractCount:
    backlog: Backlog
    steps: Iterator[None] | None = None
    """The rest of a count that is under way."""
    due_at: float = -math.inf
    failures: int = 0


class BacklogWatch:
    """All contracts share one reader, and take turns with it, so that a large quarantine holds up no other's count."""

    def __init__(
        self, metrics: Metrics, connection: Connection, settings: Settings, log: Logger, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self.stop = threading.Event()
        self._metrics = metrics
        self._connection = connection
        self._settings = settings
        self._log = log
        self._clock = clock
        self._reader: LogReader | None = None
        self._counts: dict[ContractMetrics, _ContractCount] = {}

    def run(self) -> None:
        try:
            while not self.stop.wait(0 if self.step() else _WAKE_EVERY_S):
                pass
        finally:
            self.close()

    def step(self) -> bool:
        """One step for each contract that is due. Returns whether any has more to do."""
        self._counts = {gate: self._counts.get(gate) or self._new_count(gate) for gate in self._metrics.contracts}
        for gate, count in self._counts.items():
            if count.steps is None and (trails := _countable(gate.status)):
                has_new = not count.failures and not all(map(count.backlog.knows, trails.values()))
                if has_new or self._clock.monotonic_s() >= count.due_at:
                    count.steps = self._count(gate.name, count, trails)
            if count.steps and not self.stop.is_set() and next(count.steps, True):
                count.steps = None
        return any(each.steps for each in self._counts.values())

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            reader.close()

    def _new_count(self, gate: ContractMetrics) -> _ContractCount:
        contract = gate.status.contract
        return _ContractCount(Backlog(topics_of(contract), partial(self._open, self._settings.group_of(contract))))

    def _open(self, group: str) -> LogReader:
        """It has clients of its own, so that an ACL denied here is never given as the cause of a gate's outage."""
        self._reader = self._reader or open_reader(self._connection, group)
        return self._reader

    def _count(self, name: str, count: _ContractCount, trails: Mapping[int, Trail]) -> Iterator[None]:
        try:
            found = yield from count.backlog.count(trails)
        except (GatekeeperError, ClientError) as error:
            for trail in trails.values():
                trail.report_unknown()
            if not count.failures:
                self._log.info("waiting_records_unknown", contract=name, error=str(error))
            count.failures += 1
            if isinstance(error, Outage | ClientError):
                self.close()
        else:
            for number, trail in trails.items():
                trail.report(found[number], self._clock.monotonic_s())
            count.failures = 0
        count.due_at = self._clock.monotonic_s() + backoff_s(max(1, count.failures), COUNT_EVERY_S, _LONGEST_RETRY_S)


def _countable(status: Status) -> Mapping[int, Trail]:
    """None while the gate is cut off, or is taking over more partitions: one reading should serve them all."""
    is_in_touch = not all(map(math.isnan, status.lag.values()))
    return (status.trails or {}) if is_in_touch and (status.ready or status.outage) else {}


@contextmanager
def watching_backlog(metrics: Metrics, connection: Connection, settings: Settings, log: Logger) -> Iterator[None]:
    """Keep the metric up to date for the length of the block."""
    if not settings.counts_waiting:
        yield
        return
    watch = BacklogWatch(metrics, connection, settings, log)
    with running_beside("backlog", watch.run, watch.stop):
        yield
