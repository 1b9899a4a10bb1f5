"""The judge's entry point: from a contract, columns and each partition's state to verdicts and the next states.

A partition's new records are laid out behind its tail, the end of the batch before, so that every window is a slice.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
import polars as pl

from gatekeeper.columns.columns import OFFSET, SOUND, TIMESTAMP_MS, Columns
from gatekeeper.contract.model import Contract
from gatekeeper.findings.reasons import Action
from gatekeeper.judge.drift.rules import DriftChecks, PartitionDrift
from gatekeeper.judge.incidents.acceptance import AcceptCommand, Acceptor
from gatekeeper.judge.incidents.halts import breaker_halt, until_tripped
from gatekeeper.judge.incidents.tracking import IncidentTracker
from gatekeeper.judge.records.rules import Examined, RecordRules
from gatekeeper.judge.records.uniqueness import CLOCK_MS, DUPLICATE, Uniqueness, clock_ms
from gatekeeper.judge.state import Baselines, DriftMemory, State
from gatekeeper.judge.verdicts import Ending, Halt, IncidentChange, Verdicts, in_order, places_within
from gatekeeper.judge.windows.measure import BatchValues, WindowSample
from gatekeeper.judge.windows.rules import window_rules
from gatekeeper.limits import MAX_LOOKBACK_BYTES

_TEXT_COPIES = [
    copy
    for dtype, nothing in ((pl.String, pl.lit("")), (pl.Binary, pl.lit(b"")))
    for copy in (pl.col(dtype) + nothing, pl.col(pl.List(dtype)).list.eval(pl.element() + nothing))
]
_BYTES_PER_ELEMENT = 4
"""No more than polars counts, so that rows which it finds to be under the limit need no measuring."""


@dataclass(frozen=True)
class PartitionInput:
    """One partition's share of a batch."""

    count: int
    """How many of the batch's records are its own. They follow those of the partitions before it."""
    state: State
    next_offset: int = 0
    """The offset after the records that already have a verdict. Only acceptances need it."""
    resumed_offset: int | None = None
    """A halt at this offset quarantines instead."""
    accepts: Sequence[AcceptCommand] = ()
    """The operators' latest command for each field. One that the state already reflects changes nothing."""


@dataclass(frozen=True)
class _PartitionRows:
    """Where one partition's records lie in `examined`, `keys` and `values`, which are those of the whole batch."""

    rows: range
    """In `examined` and `keys`."""
    origin: int
    """Where its tail begins in `values`. Its records follow."""
    examined: Examined
    keys: pl.DataFrame
    values: BatchValues

    def first(self, count: int) -> "_PartitionRows":
        return replace(self, rows=self.rows[:count])


class Judge:
    """A contract's rules, prepared once. It holds no state of any stream."""

    def __init__(self, contract: Contract, *, records_only: bool = False) -> None:
        """`records_only` leaves out the rules that look beyond one record: windows, drift and uniqueness."""
        self.contract = replace(contract, unique_rules=()) if records_only else contract
        self.record_rules = RecordRules(self.contract)
        windowed = replace(contract, fields=()) if records_only else contract
        self.window_rules = list(window_rules(windowed))
        self.drift = DriftChecks(windowed)
        self._acceptor = Acceptor(self.window_rules, self.drift, contract.window.size)

    def first_state(self, partition: int = 0) -> State:
        """The state of a partition that has not been judged before. A file is partition 0."""
        return State(baselines=Baselines(DriftMemory(partition) if self.drift.checks else None))

    def accept(self, state: State, incident_id: str) -> State:
        """Close an incident because its change is real. An id that is not open changes nothing.

        The field's drift checks take what it does next as normal, and a rule that the contract states rests until a
        window meets it again. Record rules still apply, so values out of range need a new contract.
        """
        return self._acceptor.accept(state, next((one for one in state.incidents if one.id == incident_id), None))

    def judge_batch(
        self, columns: Columns | None, partitions: Sequence[PartitionInput], now_ms: int, breaker: int | None = None
    ) -> list[tuple[Verdicts, State]]:
        """Decide every verdict: give each partition's verdicts and its next state.

        Records after a partition's last full window get an early verdict. Some at its end may get none, after a halt
        or where a timed acceptance or the breaker cuts in, and have to be given again. `columns` is None where there
        are only commands to apply. A partition halts once `breaker` records in a row are quarantined.
        """
        shares = self._lay_out(columns, partitions) if columns else [None] * len(partitions)
        return [self._judge_partition(each, own, now_ms, breaker) for each, own in zip(partitions, shares, strict=True)]

    def judge(self, columns: Columns, state: State, resumed_offset: int | None = None) -> tuple[Verdicts, State]:
        """`judge_batch` for one partition with no timed acceptance, such as a file, where the time plays no part."""
        return self.judge_batch(columns, [PartitionInput(len(columns), state, 0, resumed_offset)], now_ms=0)[0]

    def with_tail(self, state: State, columns: Columns, duplicate_offsets: Collection[int]) -> State:
        """Give a restored state the records that it last judged, read again from their source."""
        duplicate = pl.col(OFFSET).is_in(pl.Series(list(duplicate_offsets), dtype=pl.Int64).implode())
        frame = self.record_rules.examine(columns).frame
        return replace(state, tail=frame.with_columns(clock_ms(self.contract), duplicate.alias(DUPLICATE)))

    def _lay_out(self, columns: Columns, partitions: Sequence[PartitionInput]) -> list[_PartitionRows]:
        """Apply the record rules, and put each partition's tail before its records."""
        # Record rules have a fixed cost for each call, which the partitions share.
        examined = self.record_rules.examine(columns)
        self.record_rules.check_own_rules(examined)
        keys = self.record_rules.unique_keys.columns(examined.forwarded)
        new = examined.frame.with_columns_seq(clock_ms(self.contract), pl.lit(False).alias(DUPLICATE))
        whole, places, first = new.clear(), [], 0
        for each in partitions:
            places.append((range(first, first + each.count), whole.height))
            if each.count and each.state.tail is not None:
                whole.vstack(each.state.tail, in_place=True)
            whole.vstack(new.slice(first, each.count), in_place=True)
            first += each.count
        values = _batch_values(whole.rechunk(), self.contract)
        return [_PartitionRows(rows, origin, examined, keys, values) for rows, origin in places]

    def _judge_partition(
        self, given: PartitionInput, share: _PartitionRows | None, now_ms: int, breaker: int | None
    ) -> tuple[Verdicts, State]:
        """Apply what operators have accepted, and then judge the records for which that holds."""
        state, count = given.state, given.count
        if given.accepts:
            state = self._acceptor.apply_commands(state, given.accepts, given.next_offset)
        if share and count and any(one.until_ms is not None and one.baseline for one in state.accepted.values()):
            timestamps_ms = share.examined.frame.get_column(TIMESTAMP_MS).slice(share.rows.start, count)
            state, count = self._acceptor.apply_time(state, timestamps_ms.fill_null(-1).to_list(), now_ms)
        left_open = {incident.id for incident in state.incidents}
        accepted = [
            IncidentChange(incident, given.next_offset, Ending.ACCEPTED)
            for incident in given.state.incidents
            if incident.id not in left_open
        ]
        verdicts = Verdicts(0)
        if share and count:
            verdicts, state = self._judge_rows(share.first(count), state, given.resumed_offset, breaker)
        return replace(verdicts, changes=[*accepted, *verdicts.changes]) if accepted else verdicts, state

    def _judge_rows(
        self, share: _PartitionRows, before: State, resumed_offset: int | None, breaker: int | None
    ) -> tuple[Verdicts, State]:
        """Judge the records, unless or until the breaker trips."""
        if not breaker:
            return PartitionJudge(self, share, before, resumed_offset).judge()
        streak = before.streak
        if streak and streak >= breaker:
            offset = share.examined.frame.get_column(OFFSET)[share.rows.start]
            if offset != resumed_offset:
                return Verdicts(0, halt=breaker_halt(offset, streak, breaker)), before
            streak = None
        verdicts, state = PartitionJudge(self, share, before, resumed_offset).judge()
        count, streak = until_tripped(verdicts, streak, breaker, before.seen, self.contract.window.size)
        if count < verdicts.count:
            verdicts, state = PartitionJudge(self, share.first(count), before, resumed_offset).judge()
        return verdicts, replace(state, streak=streak)


class PartitionJudge:
    """Takes one partition's new records through their windows, in order. It is used once.

    Rows are numbered from the first new record. A span is the new rows of one window.
    """

    def __init__(self, judge: Judge, share: _PartitionRows, state: State, resumed_offset: int | None) -> None:
        self._contract = contract = judge.contract
        self._share = share
        self._state = state
        self._size = contract.window.size
        self._resumed_offset = resumed_offset
        self._spans = spans(state.seen, len(share.rows), self._size)
        self._findings = share.examined.findings.within(share.rows)
        if contract.team_schema:
            forwarded = share.examined.forwarded.slice(share.rows.start, len(share.rows))
            judge.record_rules.check_team_schema(forwarded, self._spans, self._findings)
        self._stopped = self._findings.stopped_rows()
        self._halting = sorted({row for one in self._findings if one.shared.action is Action.HALT for row in one.rows})
        unique, keys = judge.record_rules.unique_keys, share.keys.slice(share.rows.start, len(share.rows))
        self._uniqueness = Uniqueness(unique, keys, state.claims, state.seen, state.clock_floor_ms)
        self._tail_rows = 0 if state.tail is None else state.tail.height
        self._values, self._origin = share.values, share.origin
        self._rows = self._values.frame.slice(self._origin, self._tail_rows + len(share.rows))
        self._lookback = Lookback(self._rows)
        self._offsets = self._rows.get_column(OFFSET).slice(self._tail_rows)
        # Duplicates are in no statistic, but whether a record is one depends on the verdicts of earlier windows.
        # So the columns are prepared once, as if no window were held, and for each window anew once one is.
        self._expected_duplicates = list(self._uniqueness.duplicates(range(len(share.rows)), self._stopped))
        if self._expected_duplicates:
            self._mark_duplicates(self._expected_duplicates, set(self._expected_duplicates))
            self._values, self._origin = _batch_values(self._rows, contract), 0
        self._as_expected = True
        self._drift = PartitionDrift(judge.drift, state.baselines.drift) if judge.drift.checks else None
        excused = state.baselines.excused
        with_incident = {incident.cause.field for incident in state.incidents}
        active = [
            rule
            for rule in judge.window_rules
            if excused or rule.field.name in with_incident or not rule.is_idle(self._rows)
        ]
        active += self._drift.rules() if self._drift else ()
        self._incidents = IncidentTracker(contract.name, active, state.incidents, excused, self._offsets[0])

    def judge(self) -> tuple[Verdicts, State]:
        count, halt = 0, None
        for span in self._spans:
            count, halt = self._judge_span(span)
            if halt:
                break
        findings = self._findings.within(range(count)) if halt else self._findings
        end = self._tail_rows + count
        state = replace(
            self._state,
            seen=self._state.seen + count,
            incidents=self._incidents.open,
            claims=self._uniqueness.claims,
            clock_floor_ms=self._uniqueness.floor_ms,
            baselines=Baselines(self._drift.kept if self._drift else None, self._incidents.excused),
            tail=copied(self._rows[self._lookback.start(max(0, end - self._size + 1), end) : end]),
        )
        # Left for the caller to work out, since the figures of most windows are never used.
        gauges = self._drift.last.gauges if self._drift and self._drift.last else None
        return Verdicts(count, findings.ranked(), self._incidents.changes, halt, gauges, self._incidents.applied), state

    def _judge_span(self, span: range) -> tuple[int, Halt | None]:
        """Settle the rows of one window that have no verdict yet. Returns where the verdicts now end."""
        duplicates = self._uniqueness.duplicates(span, self._stopped)
        if self._expected_duplicates[places_within(self._expected_duplicates, span)] != list(duplicates):
            self._mark_duplicates(span, duplicates)
            self._as_expected = False
        halt = None
        for row in sorted({*self._halting[places_within(self._halting, span)], *duplicates}):
            broken = self._findings.of_row(row) if row in self._stopped and self._halting else ()
            found = [one for one in (*broken, *duplicates.get(row, ())) if one.action is Action.HALT]
            if found and self._offsets[row] != self._resumed_offset:
                # What came before the halt gets an early verdict, whether or not later records are at hand.
                halt = Halt(self._offsets[row], replace(in_order(found)[0], incident=None))
                span = range(span.start, row)
                break
        if not span:
            return span.start, halt
        window, offset = self._window(span), self._offsets[span.start]
        if window and offset != self._resumed_offset and (finding := self._incidents.halting(window)):
            return span.start, Halt(offset, finding)
        self._settle(span, window)
        return span.stop, halt

    def _settle(self, span: range, window: WindowSample | None) -> None:
        """Give the rows their findings from incidents and duplicates, and move the state past them."""
        end_position = self._state.seen + span.stop
        self._note_writers(span)
        if window:
            if self._drift:
                # The gauges need every window measured, even one that no drift rule is asked about.
                self._drift.of(window)
            self._incidents.close_writers(end_position - self._size, self._offsets[span.stop - 1])
            for finding, places in self._incidents.hold(window, end_position):
                rows = (places + span.start).tolist()
                self._findings.add(finding, rows)
                self._stopped.update(rows if finding.action.stops else ())
        # Asked again, because a held record claims no key.
        if duplicates := self._uniqueness.settle(span, self._stopped):
            repeats = [(row, finding) for row, found in duplicates.items() for finding in found]
            self._findings.add_each(repeats)
            self._stopped.update(row for row, finding in repeats if finding.action.stops)
        self._uniqueness.keep(span, self._stopped)
        if window and window.full:
            self._uniqueness.end_window(window.rows.get_column(CLOCK_MS))
            if self._drift:
                self._drift.move_on(window, self._incidents.failed_fields)

    def _mark_duplicates(self, rows: Sequence[int], duplicates: Collection[int]) -> None:
        places, marks = [self._tail_rows + row for row in rows], [row in duplicates for row in rows]
        self._rows = self._rows.with_columns(self._rows[DUPLICATE].scatter(places, marks))

    def _note_writers(self, span: range) -> None:
        """Open or continue an incident for each writer's schema that stopped some of the rows."""
        first, rows_of_span = self._share.rows.start, self._share.rows[span.start : span.stop]
        noted = [
            (own[0] - first, own[-1] - first, len(own), finding, writer)
            for (finding, writer), rows in self._share.examined.of_schema.items()
            if (own := rows[places_within(rows, rows_of_span)])
        ]
        for earliest, latest, count, finding, writer in sorted(noted, key=itemgetter(0)):
            offsets = self._offsets[earliest], self._offsets[latest]
            self._incidents.note_writer(finding, writer, offsets, count, self._state.seen + latest)

    def _window(self, span: range) -> WindowSample | None:
        """None until the partition has had a window's worth of records."""
        end_position = self._state.seen + span.stop
        if end_position < self._size:
            return None
        end, full = self._tail_rows + span.stop, end_position % self._size == 0
        start = min(self._lookback.start(max(0, end - self._size), end), end - len(span))
        before = end - len(span)
        known = min(start, self._lookback.start(max(0, before - self._size + 1), before))
        values, origin = self._values, self._origin
        if not self._as_expected:
            values, origin = _batch_values(self._rows.slice(known, end - known), self._contract), -known
        return WindowSample(values, origin + start, origin + end, full=full, new=len(span), earlier=start - known)


def in_whole_windows(seen: int, available: int, size: int) -> int:
    """How many of `available` records, after `seen` others, lie in windows that they complete."""
    return max(0, available - (seen + available) % size)


def spans(seen: int, count: int, size: int) -> list[range]:
    """Cut `count` new rows where windows end. Only the last span can stop short of an end."""
    ends = [*range(size - seen % size, count, size), count] if count else []
    return [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]


def _batch_values(rows: pl.DataFrame, contract: Contract) -> BatchValues:
    """Ready to measure. Unreadable records and duplicates are in no statistic."""
    counted = rows.get_column(SOUND) & ~rows.get_column(DUPLICATE)
    return BatchValues(rows, contract.event_time, contract.window.size, counted)


def copied(rows: pl.DataFrame) -> pl.DataFrame:
    """A true copy. A slice would keep its whole batch in memory for as long as a quiet partition keeps its tail."""
    # Joining copies all but the text, which polars shares until something is added to it.
    return rows.vstack(rows.head(1)).rechunk().head(rows.height).with_columns_seq(_TEXT_COPIES)


class Lookback:
    """Shortens a window of very large values, so that a partition's tail stays bounded.

    The answer depends only on the records before a place, so it is the same however they were batched.
    """

    def __init__(self, rows: pl.DataFrame) -> None:
        self._bytes_before = None
        if rows.estimated_size() > MAX_LOOKBACK_BYTES:
            total = np.zeros(rows.height + 1, np.int64)
            for sizes in map(_sizes, rows.get_columns()):
                total[1:] += 0 if sizes is None else sizes.to_numpy()
            self._bytes_before = total.cumsum()

    def start(self, wanted: int, end: int) -> int:
        """The first row, from `wanted` on, after which the rows before `end` are within the limit."""
        if self._bytes_before is None:
            return wanted
        return max(wanted, int(self._bytes_before.searchsorted(self._bytes_before[end] - MAX_LOOKBACK_BYTES)))


def _sizes(column: pl.Series) -> pl.Series | None:
    """None for values of a fixed size, which the window's size bounds."""
    if column.dtype == pl.String:
        sizes = column.str.len_bytes()
    elif column.dtype == pl.Binary:
        sizes = column.bin.size()
    elif isinstance(column.dtype, pl.List) and column.dtype.inner != pl.Boolean:
        is_text = column.dtype.inner in (pl.String, pl.Binary)
        each = pl.element().cast(pl.Binary).bin.size().cast(pl.Int64)
        sizes = column.list.eval(each).list.sum() if is_text else column.list.len().cast(pl.Int64) * _BYTES_PER_ELEMENT
    else:
        return None
    return sizes.fill_null(0).cast(pl.Int64)
