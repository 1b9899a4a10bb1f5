"""One contract's summary, kept fresh for a console by reading only what is new."""

import math
import threading
import time
from dataclasses import dataclass, replace

from cachetools import TTLCache

from gatekeeper.console.evidence.reading import Evidence, EvidenceReader
from gatekeeper.contract.model import Contract
from gatekeeper.errors import GatekeeperError
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.entries import open_reader, read_entries, stored_spans
from gatekeeper.quarantine.inspect.summary import Problem, Summary, summary_of
from gatekeeper.quarantine.inspect.tally import QuarantineTally
from gatekeeper.state.decisions import read_decisions
from gatekeeper.state.episodes import GroupState
from gatekeeper.state.ledger import Ledger

FRESH_S = 2.0
_EVIDENCE_TTL_S = 30


@dataclass(frozen=True)
class SummarySnapshot:
    summary: Summary | None = None
    as_of_ms: int = 0
    failure: str | None = None
    """Why the latest reading failed. The summary is then that of an earlier one."""


class SummaryWatch:
    """Kafka is read only when someone looks, and by one thread, however many look."""

    def __init__(self, connection: Connection, contract: Contract, group: str, fresh_s: float = FRESH_S) -> None:
        self.contract = contract
        self._fresh_s = fresh_s
        self._group = group
        self._topics = topics_of(contract)
        self._registry = Registry.of(contract, connection, group)
        self._reader = open_reader(connection, group)
        self._evidence_reader = open_reader(connection, group)
        self._snapshot = SummarySnapshot()
        self._tally: QuarantineTally | None = None
        self._counted: dict[int, range] = {}
        self._refreshed_at = -math.inf
        self._refresher: threading.Thread | None = None
        self._closing = False
        self._refresher_lock = threading.Lock()
        self._evidence_lock = threading.Lock()
        self._evidence: TTLCache[tuple[str, int, int], Evidence] = TTLCache(32, _EVIDENCE_TTL_S)

    def snapshot(self, timeout_s: float) -> tuple[SummarySnapshot, bool]:
        """Start a reading if the last is old, and wait for it. Also returns whether it is still going on."""
        with self._refresher_lock:
            idle = self._refresher is None or not self._refresher.is_alive()
            if idle and not self._closing and time.monotonic() - self._refreshed_at >= self._fresh_s:
                self._refresher = threading.Thread(target=self._refresh, name="refresh", daemon=True)
                self._refresher.start()
            refresher = self._refresher
        if refresher:
            refresher.join(timeout_s)
        busy = bool(refresher and refresher.is_alive())
        return self._snapshot, busy

    def evidence(self, summary: Summary, problem: Problem) -> Evidence:
        key = problem.slug, problem.records, problem.waiting
        with self._evidence_lock:
            if known := self._evidence.get(key):
                return known
            try:
                found = EvidenceReader(self._evidence_reader, self._registry, summary).evidence(problem)
            except GatekeeperError as error:
                return Evidence(notes=[f"Records cannot be shown: {error.message}."])
            if found.samples:
                self._evidence[key] = found
            return found

    def close(self) -> None:
        with self._refresher_lock:
            self._closing = True
        if self._refresher:
            self._refresher.join()
        self._reader.close()
        with self._evidence_lock:
            self._evidence_reader.close()

    def _refresh(self) -> None:
        as_of_ms = round(time.time() * 1000)
        try:
            self._snapshot = SummarySnapshot(self._read(), as_of_ms)
        except GatekeeperError as error:
            self._snapshot = replace(self._snapshot, failure=error.message)
        self._refreshed_at = time.monotonic()

    def _read(self) -> Summary:
        reader = self._reader
        ledger, spans = Ledger.load(reader, self._topics), stored_spans(reader, self._topics)
        tally, counted = self._tally, self._counted
        # Counts cannot be taken back, so a redrive or an expired segment means counting afresh.
        if not (tally and _outcomes(tally.ledger) == _outcomes(ledger) and _only_grew(counted, spans)):
            tally, counted = QuarantineTally(self.contract, ledger), {}
        unread = spans | {each: range(span.stop, spans[each].stop) for each, span in counted.items()}
        # A reading that fails halfway leaves a tally that matches no offsets.
        self._tally = None
        for entries in read_entries(
            reader, self._topics, framing=self.contract.framing, spans=unread, on_foreign=tally.add_foreign
        ):
            if self._closing:
                raise GatekeeperError("the console is stopping")
            tally.add(entries)
        self._tally, self._counted = tally, spans
        state = GroupState.load(reader, self._topics, self._group)
        return summary_of(tally, self._group, state, read_decisions(reader, self.contract, self._group))


def _outcomes(ledger: Ledger) -> list[tuple[object, int]]:
    return [(entry, entry.count) for entry in ledger.entries]


def _only_grew(old: dict[int, range], new: dict[int, range]) -> bool:
    return all(each in new and new[each].start == was.start and new[each].stop >= was.stop for each, was in old.items())
