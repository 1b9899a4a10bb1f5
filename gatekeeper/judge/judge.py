"""The heart of the product: one call from a contract, columns and a state to verdicts and the next state."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from gatekeeper.avro.columns import OFFSET, WRITER, Columns, Extent
from gatekeeper.contract.model import Contract
from gatekeeper.judge.drift.samples import BatchValues
from gatekeeper.judge.drift.watch import Drift, Memory, Watch, stored
from gatekeeper.judge.incidents import Incidents
from gatekeeper.judge.record_rules import RecordRules
from gatekeeper.judge.state import State
from gatekeeper.judge.uniqueness import Uniqueness, clock_ms
from gatekeeper.judge.verdicts import Halt, Verdicts, Violation, in_order
from gatekeeper.judge.window_rules import WindowRule, window_rules
from gatekeeper.judge.windows import DUPLICATE, Window, in_whole_windows, measure, spans
from gatekeeper.reasons import Action

_EARLIEST_MS = "earliest_ms"
_DRIFT, _EXCUSED = "drift", "excused"
"""The keys of a state's baselines."""


class Judge:
    """A contract's rules, prepared once. It holds no state of any stream."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.record_rules = RecordRules(contract)
        self.window_rules = list(window_rules(contract))
        self.drift = Drift(contract)
        self.measures = {(rule.reason, rule.field.name): rule.measures() for rule in self.window_rules}
        self.earliest_ms = clock_ms(contract).min()

    def first_state(self, partition: int = 0) -> State:
        """The state of a partition that has not been judged before. A file is partition 0."""
        return State(baselines={_DRIFT: stored(Memory(partition))} if self.drift.checks else {})

    def accept(self, state: State, incident_id: str) -> State:
        """Close an incident because its change is real. An id that is not open changes nothing.

        The field's drift checks take what it does next as normal, and a rule that the contract states rests until a
        window meets it again. Record rules still apply, so values out of range need a new contract.
        """
        incident = next((one for one in state.incidents if one.id == incident_id), None)
        if incident is None:
            return state
        baselines, cause = dict(state.baselines), incident.cause
        if any((rule.reason, rule.field.name) == (cause.reason, cause.field) for rule in self.window_rules):
            baselines[_EXCUSED] = {**baselines.get(_EXCUSED, {}), incident.id: incident.rule_digest}
        if cause.writer is None and cause.field in self.drift.checks:
            baselines[_DRIFT] = stored(self.drift.accepted(baselines.get(_DRIFT), cause.field))
        return replace(
            state, incidents=tuple(one for one in state.incidents if one is not incident), baselines=baselines
        )

    def whole_windows(self, state: State, available: int) -> int:
        """How many of `available` further records complete a window."""
        return in_whole_windows(state.seen, available, self.contract.window.size)

    def judge(self, columns: Columns, state: State, resumed_offset: int | None = None) -> tuple[Verdicts, State]:
        """Judge consecutive records of one partition. Any after the last full window get an early verdict.

        A halt at `resumed_offset` quarantines instead.
        """
        if not len(columns):
            return Verdicts(0, {}), state
        return _Batch(self, columns, state, resumed_offset).judge()

    def with_tail(self, state: State, columns: Columns, duplicate_offsets: Collection[int]) -> State:
        """Give a restored state the records that it last judged, read again from their source."""
        duplicate = pl.col(OFFSET).is_in(pl.Series(list(duplicate_offsets), dtype=pl.Int64).implode())
        return replace(state, tail=self.record_rules.examine(columns).frame.with_columns(duplicate.alias(DUPLICATE)))


class _Batch:
    """One call of the judge. Rows are numbered from the first new one; the tail lies before row 0."""

    def __init__(self, judge: Judge, columns: Columns, state: State, resumed_offset: int | None) -> None:
        contract = judge.contract
        self._judge = judge
        self._columns = columns
        self._state = state
        self._size = contract.window.size
        self._resumed_offset = resumed_offset
        self._floor_ms = state.clock_floor_ms
        self._offsets: list[int] = columns.frame[OFFSET].to_list()
        self._spans = spans(state.seen, len(columns), self._size)
        examined = judge.record_rules.examine(columns)
        judge.record_rules.check_rows(examined, self._spans)
        self._violations = examined.violations
        self._stopped = {row for row, found in self._violations.items() if any(v.action.stops for v in found)}
        self._uniqueness = Uniqueness(contract, examined.forwarded, state)
        # Duplicates are in no statistic, but whether a record is one depends on the verdicts of earlier windows.
        # So all windows are measured on a guess that none is held, and one where the guess fails is measured again.
        self._guess = set(self._duplicates(range(len(columns))))
        frame = examined.frame.with_columns(pl.int_range(pl.len()).is_in(list(self._guess)).alias(DUPLICATE))
        self._rows = frame if state.tail is None else pl.concat([state.tail, frame])
        self._first = self._rows.height - frame.height
        self._watch = Watch(judge.drift, state.baselines.get(_DRIFT)) if judge.drift.checks else None
        excused = state.baselines.get(_EXCUSED, {})
        pending = {incident.cause.field for incident in state.incidents}
        stated = [
            rule for rule in judge.window_rules if excused or rule.field.name in pending or not rule.is_idle(self._rows)
        ]
        self._measures = {
            name: expr for rule in stated for name, expr in judge.measures[rule.reason, rule.field.name].items()
        }
        self._measures[_EARLIEST_MS] = judge.earliest_ms
        rules: list[WindowRule] = [*stated, *(self._watch.rules() if self._watch else ())]
        self._incidents = Incidents(contract.name, rules, state.incidents, excused, self._offsets[0])
        self._values = BatchValues(self._rows, contract.event_time, self._size)
        self._readings = dict(zip(self._spans, self._measure(self._spans), strict=True))

    def judge(self) -> tuple[Verdicts, State]:
        count, halt = 0, None
        for span in self._spans:
            count, halt = self._judge_span(span)
            if halt:
                break
        violations = {row: in_order(self._violations[row]) for row in sorted(self._violations) if row < count}
        baselines = {_DRIFT: self._watch and self._watch.kept, _EXCUSED: self._incidents.excused}
        state = replace(
            self._state,
            seen=self._state.seen + count,
            incidents=self._incidents.open,
            claims=self._uniqueness.claims(self._stopped, self._floor_ms),
            clock_floor_ms=self._floor_ms,
            baselines={key: value for key, value in baselines.items() if value},
            tail=self._rows[: self._first + count].tail(self._size - 1).rechunk(),
        )
        return Verdicts(
            count, violations, self._incidents.changes, halt, self._watch.gauges() if self._watch else {}
        ), state

    def _judge_span(self, span: range) -> tuple[int, Halt | None]:
        """Settle the rows of one window that have no verdict yet. Returns where the verdicts now end."""
        duplicates = self._duplicates(span)
        self._correct_guess(span, duplicates.keys())
        halt = None
        for row in span:
            if row in self._stopped or row in duplicates:
                found = [
                    v for v in (*self._violations.get(row, ()), *duplicates.get(row, ())) if v.action is Action.HALT
                ]
                if found and self._offsets[row] != self._resumed_offset:
                    # What came before the halt gets an early verdict, whether or not later records are at hand.
                    halt, span = Halt(self._offsets[row], in_order(found)[0]), range(span.start, row)
                    break
        if not span:
            return span.start, halt
        window = self._window(span)
        if window and self._offsets[span.start] != self._resumed_offset and (cause := self._incidents.halting(window)):
            return span.start, Halt(self._offsets[span.start], cause)
        self._settle(span, window)
        return span.stop, halt

    def _settle(self, span: range, window: Window | None) -> None:
        end_position = self._state.seen + span.stop
        self._note_writers(span)
        if window:
            self._incidents.close_writers(end_position - self._size, self._offsets[span.stop - 1])
            self._add({span.start + row: found for row, found in self._incidents.assess(window, end_position).items()})
        # Asked again, because a held record claims no key.
        self._add(self._uniqueness.settle(span, self._floor_ms, self._stopped))
        if window and window.full:
            self._floor_ms = max(self._floor_ms, window.readings[_EARLIEST_MS])
            if self._watch:
                self._watch.move_on(window, self._incidents.failed_fields)

    def _add(self, violations: dict[int, list[Violation]]) -> None:
        for row, found in violations.items():
            self._violations[row] += found
            if any(violation.action.stops for violation in found):
                self._stopped.add(row)

    def _duplicates(self, span: range) -> dict[int, list[Violation]]:
        return self._uniqueness.duplicates(span, self._floor_ms, self._stopped)

    def _correct_guess(self, span: range, duplicates: Collection[int]) -> None:
        if self._guess.intersection(span) == set(duplicates):
            return
        marks = self._rows[DUPLICATE].scatter([self._first + row for row in span], [row in duplicates for row in span])
        self._rows = self._rows.with_columns(marks)
        # The last span may be an early one, whose window reaches back into this.
        self._readings.pop(span, None)
        self._readings.pop(self._spans[-1], None)

    def _note_writers(self, span: range) -> None:
        faults = self._columns.faults
        for row in span if faults else ():
            lasting = {(f.reason, f.field) for f in faults.get(row, ()) if f.extent is Extent.SCHEMA}
            found = in_order([v for v in self._violations[row] if (v.reason, v.field) in lasting]) if lasting else ()
            if found and found[0].action.stops:
                writer, position = self._columns.frame[WRITER][row], self._state.seen + row
                noted = self._incidents.note_writer(found[0], writer, self._offsets[row], position)
                self._violations[row][self._violations[row].index(found[0])] = noted

    def _window(self, span: range) -> Window | None:
        """None until the partition has had a window's worth of records."""
        end_position = self._state.seen + span.stop
        if end_position < self._size:
            return None
        readings = self._readings.get(span) or self._measure([span])[0]
        rows, end, full = self._window_rows(span), self._first + span.stop, end_position % self._size == 0
        duplicates = rows[DUPLICATE].arg_true().to_list() if self._watch and self._judge.contract.unique_rules else ()
        values = self._values.window(end - rows.height, end, full=full, skipped=duplicates)
        return Window(rows, len(span), full, readings, values)

    def _window_rows(self, span: range) -> pl.DataFrame:
        end = self._first + span.stop
        return self._rows[max(0, end - self._size) : end]

    def _measure(self, wanted: Sequence[range]) -> list[dict[str, Any]]:
        return measure([self._window_rows(span) for span in wanted], self._measures)
