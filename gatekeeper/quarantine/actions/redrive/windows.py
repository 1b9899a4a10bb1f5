"""The windows that an incident held, judged again as they now stand, so that a redrive cannot undo the gate.

A window is judged whole, with the records before it, however few of its records are selected: the Fahrenheit readings
that happen to be in range look fine by themselves.
"""

import heapq
from array import array
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import polars as pl

from gatekeeper.contract.model import Contract
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Action
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.judge.drift.checks.sequence import RECENT_WINDOWS
from gatekeeper.judge.judge import Judge
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.settings import topics_of
from gatekeeper.quarantine.actions.redrive.examining import Examiner, Standing
from gatekeeper.quarantine.actions.redrive.originals import from_message, load, stored_offsets
from gatekeeper.quarantine.actions.redrive.replay import Replay, ReplayedRow
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.redrive.survey import PartitionIndex
from gatekeeper.state.ledger import Ledger, Outcome

_LEFT_OUT = ReadingKind.MALFORMED_BODY.finding()
"""A record with a fault of bytes keeps its place in a window, and is in no statistic."""


class Holds:
    """The violations that windows still give to records of one partition, by source offset."""

    def __init__(self) -> None:
        self._offsets = array("q")
        self._violations: list[Finding] = []

    def add(self, offset: int, violation: Finding) -> None:
        """In ascending order."""
        self._offsets.append(offset)
        repeated = self._violations and self._violations[-1] == violation
        self._violations.append(self._violations[-1] if repeated else violation)

    def get(self, offset: int) -> Finding | None:
        at = bisect_left(self._offsets, offset)
        return self._violations[at] if at < len(self._offsets) and self._offsets[at] == offset else None


@dataclass(frozen=True)
class _Stretch:
    """Incidents that overlap, or follow so closely that one lies in the history of the next."""

    starts: list[int]
    stops: list[int]
    """For each incident, the offset after the last that it or an earlier one held."""


class WindowJudge:
    def __init__(
        self, readers: tuple[LogReader, LogReader], examiner: Examiner, ledger: Ledger, request: RedriveRequest
    ) -> None:
        """It reads the quarantine topic and the source side by side, one with each reader."""
        self._readers, self._examiner, self._ledger, self._request = readers, examiner, ledger, request
        self._contract = contract = examiner.rulebook.contract
        self._judge = Judge(_for_windows(examiner.rulebook.judge.contract))
        self._naming = [entry for entry in ledger.entries if entry.offsets and entry.outcome is not Outcome.REDRIVEN]
        self._size = size = contract.window.size
        self._history = 2 * RECENT_WINDOWS * size if self._judge.drift.checks else size - 1

    def holds(self, shelf: PartitionIndex) -> Holds:
        holds, wanted = Holds(), shelf.wanted
        if self._request.force or not (self._judge.window_rules or self._judge.drift.checks):
            return holds
        for stretch in _stretches(shelf.incidents, 2 * self._history):
            inside = wanted.filter(wanted.is_between(stretch.starts[0], stretch.stops[-1] - 1))
            if len(inside):
                # Transaction markers can take every other offset.
                self._replay(shelf, stretch, min(stretch.stops[-1], inside[-1] + 2 * self._size), holds)
        return holds

    def _replay(self, shelf: PartitionIndex, stretch: _Stretch, stop: int, holds: Holds) -> None:
        starts = stretch.starts
        source = stored_offsets(self._readers[1], topics_of(self._contract).source, shelf.partition)
        blind = not source or source.start > max(0, starts[0] - self._size)
        replay = Replay(self._judge, self._examiner.rulebook.decoder, self._request, shelf.partition, blind=blind)
        rows = self._rows(shelf, range(max(0, starts[0] - 2 * self._history), stop), source)
        for incident, own in groupby(rows, lambda row: bisect_right(starts, row.record.offset)):
            if not incident:
                replay.recall(list(deque(own, self._history)))
                continue
            for offset, violation in replay.incident(own, stretch.stops[incident - 1]):
                holds.add(offset, violation)

    def _rows(self, shelf: PartitionIndex, offsets: range, source: range) -> Iterator[ReplayedRow]:
        index = shelf.index.filter(pl.col("offset").is_between(offsets.start, offsets.stop - 1))
        span = range(max(offsets.start, source.start), min(offsets.stop, source.stop))
        chunks = self._readers[1].read(topics_of(self._contract).source, {shelf.partition: span})
        others = (ReplayedRow(from_message(message), False, False) for chunk in chunks for message in chunk)
        both = heapq.merge(self._quarantined(shelf, index), others, key=lambda row: row.record.offset)
        # Of two copies, merging puts the quarantined one first.
        return (next(copies) for _, copies in groupby(both, lambda row: row.record.offset))

    def _quarantined(self, shelf: PartitionIndex, index: pl.DataFrame) -> Iterator[ReplayedRow]:
        wanted = index.filter("wanted")["offset"]
        for records in load(self._readers[0], topics_of(self._contract), shelf, index):
            own = set(wanted.filter(wanted.is_between(records[0].offset, records[-1].offset)))
            chosen = [record for record in records if record.offset in own]
            candidates = {one.record.offset: one for one in (self._examiner.examine(chosen) if chosen else ())}
            for record in records:
                one = candidates.get(record.offset)
                if one and one.standing is Standing.JUDGED:
                    yield ReplayedRow(one.record, True, one.fixed)
                elif (one and one.standing is Standing.SPARED) or self._is_dealt_with(shelf.partition, record.offset):
                    yield ReplayedRow(record._replace(frame=_LEFT_OUT), False, True)
                else:
                    yield ReplayedRow(record, False, False)

    def _is_dealt_with(self, partition: int, offset: int) -> bool:
        """Whether a record that was fixed or dismissed no longer counts against the rest of its window.

        Somebody has to have said which records were bad. Fixing those that were out of range clears none of the others.
        """
        done, request = self._ledger.entry(partition, offset), self._request
        if done is None or done.outcome is Outcome.REDRIVEN or not (done.fixes or done.outcome is Outcome.DISMISSED):
            return False
        if done.exact or request.exact or request.fixes:
            return True
        return any(later.names(partition, offset) for later in self._naming)


def _stretches(incidents: Iterable[range], gap: int) -> list[_Stretch]:
    stretches: list[_Stretch] = []
    for held in incidents:
        if stretches and held.start <= stretches[-1].stops[-1] + gap:
            stretches[-1].starts.append(held.start)
            stretches[-1].stops.append(max(stretches[-1].stops[-1], held.stop))
        else:
            stretches.append(_Stretch([held.start], [held.stop]))
    return stretches


def _for_windows(contract: Contract) -> Contract:
    """Nothing halts, and rules that no window depends on are left out."""
    softened = {"on_fail": Action.QUARANTINE}
    fields = tuple(
        replace(field, drift=field.drift.model_copy(update=softened)) if field.drift.on_fail is Action.HALT else field
        for field in contract.fields
    )
    return replace(contract, fields=fields, sql_rules=(), team_schema=None)
