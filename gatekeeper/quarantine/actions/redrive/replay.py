"""One stretch of a partition put through the window rules again, cut into the windows that the gate had."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.formats.decoder import Decoder
from gatekeeper.judge.drift.checks.sequence import RECENT_WINDOWS
from gatekeeper.judge.judge import Judge
from gatekeeper.judge.state import State
from gatekeeper.quarantine.actions.redrive.originals import Original, columns_of
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.redrive.survey import CHUNK_BYTES, CHUNK_RECORDS
from gatekeeper.quarantine.entries import hide_sensitive

WINDOW_REASONS = (Reason.FAIL_SHARE, Reason.NULL_SHARE, Reason.STUCK, Reason.DRIFT)
_EARLY_VERDICTS = 8
"""On a slow stream the gate judged a window at many places. An incident's first is judged at this many."""


class ReplayedRow(NamedTuple):
    record: Original
    wanted: bool
    mended: bool
    """It is fixed or left out, so its window is not the one that the gate saw."""


class Replay:
    def __init__(self, judge: Judge, decoder: Decoder, request: RedriveRequest, partition: int, *, blind: bool) -> None:
        """`blind` says that the source no longer has the records before the stretch."""
        self._judge, self._decoder, self._request = judge, decoder, request
        self._partition, self._blind = partition, blind
        self._size = judge.contract.window.size
        self._state = replace(judge.first_state(partition), seen=self._size)

    def recall(self, history: list[ReplayedRow]) -> None:
        """Go through what the gate had seen before."""
        self._state = replace(self._state, seen=self._size + -len(history) % self._size)
        recent = max(0, len(history) - RECENT_WINDOWS * self._size)
        self._feed(history[:recent])
        for incident in self._state.incidents:
            # The gate let these through, so it had moved on from the profile, or been told to.
            if incident.cause.reason is Reason.DRIFT:
                self._state = self._judge.accept(self._state, incident.id)
        self._feed_conceding(history[recent:], 0)

    def incident(self, rows: Iterable[ReplayedRow], closed_at: int) -> Iterator[tuple[int, Finding]]:
        """The offsets that are still held, among rows that begin with an incident's first window.

        From the offset `closed_at` on, no incident of the gate's held any of them.
        """
        self._state = replace(self._state, seen=self._state.seen + -self._state.seen % self._size)
        for number, piece in enumerate(_pieces(rows, self._size)):
            found = self._feed_conceding(piece, closed_at) if number else self._feed_in_parts(piece)
            mended = {at // self._size for at, row in enumerate(piece) if row.mended}
            for at, row in enumerate(piece):
                if row.wanted:
                    violation = self._holding(row.record.offset, found.get(at, ()))
                    if violation is None and at // self._size not in mended:
                        violation = self._standing_verdict(row.record)
                    if violation:
                        yield row.record.offset, violation

    def _holding(self, offset: int, violations: Sequence[Finding]) -> Finding | None:
        holding = (one for one in violations if one.action.stops and one.reason in WINDOW_REASONS)
        return next((one for one in holding if not self._request.waives(one.incident, self._partition, offset)), None)

    def _standing_verdict(self, record: Original) -> Finding | None:
        """The gate's own, where nothing has changed and it knew more of the stream's past than can be read again."""
        entry = record.entry
        if entry is None or entry.reason not in WINDOW_REASONS or entry.contract != self._judge.contract.label:
            return None
        checks = self._judge.drift.checks.get(entry.field or "")
        stands = bool(checks and checks.field.drift.on_fail.stops) if entry.reason is Reason.DRIFT else self._blind
        if not stands or self._request.waives(entry.incident, self._partition, record.offset):
            return None
        contract = self._judge.contract
        detail = "; ".join(hide_sensitive(each, contract).detail for each in entry.findings(contract).findings)
        detail += "; neither the window nor the contract's version has changed since"
        return text_only(entry.reason, detail, entry.field, incident=entry.incident)

    def _feed_in_parts(self, window: list[ReplayedRow]) -> Mapping[int, Sequence[Finding]]:
        """A record is held if its early verdict holds it, or the whole window's does."""
        before, part = self._state, -(-self._size // _EARLY_VERDICTS)
        early: dict[int, Sequence[Finding]] = {}
        whole = self._feed(window)
        after, self._state = self._state, before
        for start in range(0, len(window), part):
            early |= {start + at: found for at, found in self._feed(window[start : start + part]).items()}
        # Where only an early verdict failed, its incident may outlast the window.
        self._state = self._state if len(self._state.incidents) > len(after.incidents) else after
        return {at: [*whole.get(at, ()), *early.get(at, ())] for at in {*whole, *early}}

    def _feed_conceding(self, rows: list[ReplayedRow], closed_at: int) -> Mapping[int, Sequence[Finding]]:
        """Whole windows from `closed_at` on go one at a time, since each may end a drift."""
        first = bisect_left(rows, closed_at, key=lambda row: row.record.offset)
        first += -(self._state.seen + first) % self._size
        found = dict(self._feed(rows[:first]))
        for start in range(first, len(rows), self._size):
            found |= {start + at: own for at, own in self._feed_passed(rows[start : start + self._size]).items()}
        return found

    def _feed_passed(self, window: list[ReplayedRow]) -> Mapping[int, Sequence[Finding]]:
        """A drift that outlasts a window which the gate let through is accepted, as the gate had moved on.

        One that opens in the window is not, because that may be the start of the fault that the gate held next.
        """
        before = self._state
        found = self._feed(window)
        lasting = _drifts(before) & _drifts(self._state)
        if not lasting or len(window) < self._size or any(row.wanted and row.mended for row in window):
            return found
        for incident_id in sorted(lasting):
            before = self._judge.accept(before, incident_id)
        self._state = before
        self._feed(window)
        # Accepting takes up to two windows as normal. This one stands for both, as the next may be a faulty one.
        self._state = replace(before, baselines=self._state.baselines)
        return self._feed(window)

    def _feed(self, rows: list[ReplayedRow]) -> Mapping[int, Sequence[Finding]]:
        if not rows:
            return {}
        columns = columns_of([row.record for row in rows], self._decoder)
        verdicts, self._state = self._judge.judge(columns, self._state)
        return verdicts.violations


def _drifts(state: State) -> set[str]:
    """The ids of the drift incidents that hold records."""
    return {one.id for one in state.incidents if one.cause.reason is Reason.DRIFT and one.action.stops}


def _pieces(rows: Iterable[ReplayedRow], size: int) -> Iterator[list[ReplayedRow]]:
    """The first window, and then many at a time."""
    piece: list[ReplayedRow] = []
    held_bytes = 0
    for count, row in enumerate(rows, start=1):
        piece.append(row)
        held_bytes += len(row.record.value or b"")
        window_ends = count % size == 0 and (count == size or len(piece) >= CHUNK_RECORDS or held_bytes > CHUNK_BYTES)
        if window_ends or held_bytes > 3 * CHUNK_BYTES:
            yield piece
            piece, held_bytes = [], 0
    if piece:
        yield piece
