"""Takes one partition's new records through their windows, in order."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import itemgetter

import polars as pl

from gatekeeper.columns.columns import OFFSET, TIMESTAMP_MS
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.drift.partition import PartitionDrift
from gatekeeper.judge.incidents.rulebook import PartitionRules
from gatekeeper.judge.incidents.traced import TracedIncidents
from gatekeeper.judge.incidents.tracking import IncidentTracker
from gatekeeper.judge.layout import PartitionRows, batch_values, spans, window_ends
from gatekeeper.judge.prepared import PreparedRules
from gatekeeper.judge.records.uniqueness import CLOCK_MS, DUPLICATE, Uniqueness
from gatekeeper.judge.state import Baselines, State
from gatekeeper.judge.tails import Tail
from gatekeeper.judge.verdicts import Halt, Haste, Verdicts, Wait, in_order, places_within
from gatekeeper.judge.windows.measure import Array, WindowSample
from gatekeeper.limits import LOOK_BACK_RECORDS


class PartitionJudge:
    """It is used once.

    Rows are numbered from the first new record. A span is the new rows of one window.
    """

    def __init__(
        self, judge: PreparedRules, share: PartitionRows, state: State, resumed_offset: int | None, haste: Haste
    ) -> None:
        self._contract = contract = judge.contract
        self._share = share
        self._state = state
        self._size = contract.window.size
        self._resumed_offset, self._haste = resumed_offset, haste
        self._look_ahead = judge.look_ahead
        self._wait: Wait | None = None
        self._gauges: Callable[[], Mapping[tuple[str, str], float]] | None = None
        self._spans = spans(state.seen, len(share.rows), self._size)
        self._findings = share.examined.findings.within(share.rows)
        if contract.team_schema:
            forwarded = share.examined.forwarded.slice(share.rows.start, len(share.rows))
            judge.record_rules.check_team_schema(forwarded, self._spans, self._findings)
        self._stopped = self._findings.stopped_rows()
        self._halting = self._findings.rows(Action.HALT)
        unique, keys = judge.record_rules.unique_keys, share.keys.slice(share.rows.start, len(share.rows))
        self._uniqueness = Uniqueness(unique, keys, state.claims, state.seen, state.clock_floor_ms)
        self._tail_rows = state.tail.rows.height if state.tail else 0
        self._values, self._origin, self._leads = share.values, share.origin, share.leads
        self._frame = self._values.frame
        """With the duplicates that are known so far. The partition's tail begins at `_origin`."""
        self._offsets = self._frame.get_column(OFFSET).slice(self._origin + self._tail_rows, len(share.rows))
        # Duplicates are in no statistic, but whether a record is one depends on the verdicts of earlier windows.
        # So the columns are prepared once, as if no window were held, and for each window anew once one is.
        self._expected_duplicates = self._uniqueness.duplicates(range(len(share.rows)), self._stopped).rows()
        if self._expected_duplicates:
            self._mark_duplicates(self._expected_duplicates, set(self._expected_duplicates))
            self._values = batch_values(self._frame, contract)
            ends = window_ends(state.seen, len(share.rows), self._size, self._tail_rows, haste)
            windows = [(self._tail_rows + end, full) for end, full in ends]
            self._leads = cache(partial(judge.rule_book.survey, self._values, windows))
        self._as_expected = True
        self._drift = PartitionDrift(judge.drift, state.baselines.drift) if judge.drift.checks else None
        rules, offset = PartitionRules(judge.rule_book, self._drift), self._offsets[0]
        self._incidents = IncidentTracker(
            contract.name, rules, self._drift, state.incidents, state.baselines.excused, offset
        )
        self._has_max_hold = judge.rule_book.has_max_hold
        self._traced = None
        if judge.tracing.watches or any(incident.trace for incident in state.incidents):
            traces = judge.traces(share, state)
            self._traced = TracedIncidents(
                judge.tracing, traces, rules, self._incidents, self._drift, state.incidents, offset
            )
        self._tail_records = max(self._size - 1, LOOK_BACK_RECORDS if judge.tracing.watches else 0)

    def judge(self) -> tuple[Verdicts, State]:
        count, halt = 0, None
        for span in self._spans:
            count, halt = self._judge_span(span)
            if halt or self._wait:
                break
        findings = self._findings.within(range(count)) if halt or self._wait else self._findings
        log, traced = self._incidents.log, self._traced
        end = self._tail_rows + count
        start = self._looking_back(end - self._tail_records, end)
        borrowed_bytes = self._share.new_bytes + (self._state.tail.borrowed_bytes if self._state.tail else 0)
        state = replace(
            self._state,
            seen=self._state.seen + count,
            incidents=(*self._incidents.open, *(traced.open if traced else ())),
            claims=self._uniqueness.claims,
            clock_floor_ms=self._uniqueness.floor_ms,
            baselines=Baselines(self._drift.kept if self._drift else None, self._incidents.excused),
            tail=Tail(self._frame.slice(self._origin + start, end - start), borrowed_bytes),
            tracing=traced.traces.memory if traced else State().tracing,
        )
        return Verdicts(count, findings.ranked(), log.changes, halt, self._gauges, log.applied, self._wait), state

    def _judge_span(self, span: range) -> tuple[int, Halt | None]:
        """Settle the rows of one window that have no verdict yet. Returns where the verdicts now end."""
        if self._haste is Haste.NONE and (missing := -(self._state.seen + span.stop) % self._size):
            self._wait = Wait(len(span) + missing + self._look_ahead)
            return span.start, None
        duplicates = self._uniqueness.duplicates(span, self._stopped)
        if self._expected_duplicates[places_within(self._expected_duplicates, span)] != (repeats := duplicates.rows()):
            self._mark_duplicates(span, set(repeats))
            self._as_expected = False
        halt = None
        for row in sorted({*self._halting[places_within(self._halting, span)], *duplicates.rows(Action.HALT)}):
            broken = self._findings.of_row(row) if row in self._stopped and self._halting else ()
            found = [one for one in (*broken, *duplicates.of_row(row)) if one.action is Action.HALT]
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
        if window and self._traced and (wait := self._traced.look(*self._evidence_rows(span), window, self._haste)):
            self._wait = wait
            return span.start, None
        self._settle(span, window)
        return span.stop, halt

    def _evidence_rows(self, span: range) -> tuple[int, range]:
        """In the whole batch, the first row that is evidence for a span, and the span's own."""
        start, origin = self._tail_rows + span.start, self._share.origin
        first = self._looking_back(start - max(LOOK_BACK_RECORDS, self._size - len(span)), start)
        return origin + first, range(origin + start, origin + start + len(span))

    def _looking_back(self, wanted: int, end: int) -> int:
        """The first row of the tail and the records, from the wanted one on, that may count as coming before `end`."""
        origin = self._share.origin
        return self._share.lookback.start(origin + max(0, wanted), origin + end) - origin

    def _settle(self, span: range, window: WindowSample | None) -> None:
        """Give the rows their findings from incidents and duplicates, and move the state past them."""
        self._note_writers(span)
        for finding, places in self._held(span, window) if window else ():
            rows = (places + span.start).tolist()
            self._findings.add(finding, rows)
            self._stopped.update(rows if finding.action.stops else ())
        # Asked again, because a held record claims no key.
        duplicates = self._uniqueness.settle(span, self._stopped)
        self._findings.groups += duplicates
        self._stopped |= duplicates.stopped_rows()
        self._uniqueness.keep(span, self._stopped)
        if window and window.full:
            self._uniqueness.end_window(window.column(CLOCK_MS))

    def _held(self, span: range, window: WindowSample) -> Iterator[tuple[Finding, Array]]:
        """Each incident's finding with its places in the span: first of traces, then of the window's rules."""
        incidents, traced, drift = self._incidents, self._traced, self._drift
        position, end_position = self._state.seen + span.start, self._state.seen + span.stop
        offset, now_ms = self._offsets[span.start], self._time_ms(span) if self._has_max_hold else None
        if now_ms is not None:
            incidents.expire(offset, position, now_ms)
        if incidents.marks.open:
            incidents.marks.close_returned(window, offset, end_position)
        if traced:
            yield from traced.hold(window, position, now_ms)
        rests = traced.rests_of(window) if traced else {}
        incidents.close_writers(end_position - self._size, self._offsets[span.stop - 1])
        yield from incidents.hold(window, rests, end_position, now_ms)
        if drift:
            self._gauges = drift.gauges(window)
            if window.full:
                drift.move_on(window, rests.get(Reason.DRIFT, window), incidents.failed_fields)
        if traced:
            traced.move_on(window, self._offsets[span.stop - 1] + 1, end_position)

    def _time_ms(self, span: range) -> int | None:
        """When its first records were sent or, in a file, happened. A median, so that one wrong time cannot move it."""

        def known(name: str) -> list[int]:
            times = self._frame.get_column(name).slice(self._origin + self._tail_rows + span.start, min(len(span), 5))
            return sorted(time for time in times.cast(pl.Int64).to_list() if time is not None)

        times_ms, clock = known(TIMESTAMP_MS), self._contract.event_time
        if not times_ms and clock:
            times_ms = [time_us // 1000 for time_us in known(clock.name)]
        return times_ms[len(times_ms) // 2] if times_ms else None

    def _mark_duplicates(self, rows: Sequence[int], duplicates: Collection[int]) -> None:
        places, marks = [self._tail_rows + row for row in rows], [row in duplicates for row in rows]
        own = self._frame.slice(self._origin, self._tail_rows + len(self._share.rows))
        own.replace_column(own.get_column_index(DUPLICATE), own.get_column(DUPLICATE).scatter(places, marks))
        self._frame, self._origin = own, 0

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
        start = min(self._looking_back(end - self._size, end), end - len(span))
        before = end - len(span)
        known = min(start, self._looking_back(before - self._size + 1, before))
        values, origin = self._values, self._origin
        if not self._as_expected:
            values, origin = batch_values(self._frame.slice(known, end - known), self._contract), -known
        window = WindowSample(values, origin + start, origin + end, full=full, new=len(span), earlier=start - known)
        if self._as_expected and window.length == self._size:
            window.leads = self._leads().get(origin + end)
        return window
