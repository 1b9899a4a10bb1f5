"""The incidents of traced faults, which hold only the faulty records, and what the window's rules see of the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.judge.drift.partition import PartitionDrift
from gatekeeper.judge.incidents.tracking import PASSES_TO_CLOSE, IncidentTracker
from gatekeeper.judge.state import Cause, Incident
from gatekeeper.judge.tracing.describing import finding_of
from gatekeeper.judge.tracing.following import Followed, has_gone, with_members
from gatekeeper.judge.tracing.memory import PartitionTraces
from gatekeeper.judge.tracing.outlook import Tracing
from gatekeeper.judge.tracing.rests import SKEWING_SHARE, rest_of
from gatekeeper.judge.tracing.tracer import FieldTracer
from gatekeeper.judge.tracing.traces import Damage, Trace
from gatekeeper.judge.verdicts import Ending, Haste, Wait
from gatekeeper.judge.windows.measure import Array, WindowSample
from gatekeeper.judge.windows.rules import Assessment, Level, WindowRule


class TracedIncidents:
    """Those of one partition, while one batch is judged."""

    def __init__(
        self,
        tracing: Tracing,
        traces: PartitionTraces,
        rules: Mapping[Cause, WindowRule],
        tracker: IncidentTracker,
        drift: PartitionDrift | None,
        open_before: Sequence[Incident],
        offset: int,
    ) -> None:
        """Incidents whose rule or model has changed close at `offset`, the first new one."""
        self.traces = traces
        self._tracing, self._tracker, self._drift = tracing, tracker, drift
        self._rules = rules
        self._ended: list[Trace] = []
        self._stated: set[str] = set()
        self._after_segments: list[str] = []
        """The fields whose recent windows lacked a large segment that now flows again."""
        self.open: list[Incident] = []
        for incident in open_before:
            if incident.trace and incident.rule_digest == self._digest(incident.cause):
                self.open.append(incident)
            elif incident.trace:
                tracker.log.close(incident, offset, Ending.RULE_CHANGED)

    def look(self, first_row: int, span: range, window: WindowSample, haste: Haste) -> Wait | None:
        still_open: dict[str, list[Trace]] = {}
        for incident in self.open:
            assert incident.trace
            still_open.setdefault(incident.trace.field, []).append(incident.trace)
        self._stated = self._tracker.left_to_stated_rules(window)
        if not self._drift:
            return self.traces.look(first_row, span, haste, still_open, self._stated, ())
        resting = self._stated.union(self._drift.resting)
        return self.traces.look(first_row, span, haste, still_open, resting, self._drift.of(window).warming)

    def _narrow(self, window: WindowSample) -> None:
        """Trace each field on which the window fails. A trace stands only if the window passes without its records."""
        if not self._drift:
            return
        for name, checks in self._drift.of(rest_of(window, self.traces.tracers.values())).failing().items():
            tracer = None if name in self._stated else self.traces.tracer(name)
            whole = self._tracker.failing(Cause(Reason.DRIFT, name))
            # An old hold has no onset left to see.
            if not (tracer and tracer.watch.learned) or (whole and whole.since_offset <= tracer.outlook.offsets[0]):
                continue
            followed, tracers = tracer.narrowed(window.length), self.traces.tracers.values()
            if followed and self._drift.of(rest_of(window, tracers, followed)).clears(name, checks):
                tracer.take(followed)

    def rests_of(self, window: WindowSample) -> dict[Reason, WindowSample]:
        """The window as rules of some reasons see it: without the values that traces account for."""
        traced = [tracer for tracer in self.traces.tracers.values() if tracer.skipped is not None]
        # A rule that the contract states must still see the records of a trace that lets them through.
        holding = [one for one in traced if not one.watch.learned or one.watch.field.drift.on_fail.stops]
        return {Reason.DRIFT: rest_of(window, traced), Reason.FAIL_SHARE: rest_of(window, holding)} if traced else {}

    def hold(self, window: WindowSample, position: int, now_ms: int | None) -> Iterator[tuple[Finding, Array]]:
        """Each incident's finding, and which of the span's records get it. The span starts at `position`."""
        self._narrow(window)
        before, self.open = self.open, []
        for name, tracer in self.traces.tracers.items():
            if not (tracer.open or tracer.new):
                continue
            own = [incident for incident in before if incident.cause.field == name]
            for number, (incident, followed) in enumerate(zip(own, tracer.open, strict=True)):
                offset = tracer.outlook.offsets.item(tracer.outlook.own.start)
                if followed and self._tracker.marks.is_overdue(incident, now_ms):
                    self._mark(incident, offset, position, is_overdue=True)
                    # The window takes a change in all its records as normal, and so has to see them.
                    tracer.open[number] = followed if followed.trace.is_of_a_part else None
                elif followed:
                    yield from self._go_on(
                        self._revised(incident, tracer, followed, window), tracer, followed, window, position
                    )
                else:
                    self._tracker.log.close(incident, offset, Ending.RETRACED)
            for followed in tracer.new:
                if followed.faulty[tracer.outlook.own].any():
                    yield from self._go_on(
                        self._begin(tracer, followed, window, now_ms), tracer, followed, window, position
                    )
                elif followed.trace.end_offset is not None:
                    self._ended.append(followed.trace)

    def move_on(self, window: WindowSample, next_offset: int, position: int) -> None:
        """After the span, which ends at `position`, has its verdicts."""
        for trace in self.traces.undone:
            if trace.is_of_a_part:
                self._tracker.marks.close_undone(trace.field, trace.subset, next_offset)
        self.traces.move_on(self._ended, window.length if window.full else 0, self._tracker.failed_fields)
        for name in self._after_segments:
            assert self._drift
            self._drift.warm_up(name)
        self._ended, self._after_segments = [], []
        for incident in [one for one in self.open if one.passes >= PASSES_TO_CLOSE]:
            self.open.remove(incident)
            self._mark(incident, next_offset, position, is_overdue=False)

    def _digest(self, cause: Cause) -> str | None:
        watch, rule = self._tracing.watches.get(cause.field or ""), self._rules.get(cause)
        return f"{rule.rule_digest}.{watch.model_digest}" if watch and rule else None

    def _begin(self, tracer: FieldTracer, followed: Followed, window: WindowSample, now_ms: int | None) -> Incident:
        outlook, watch = tracer.outlook, tracer.watch
        cause, broken = Cause(Reason.FAIL_SHARE, watch.name), outlook.batch.of(watch).broken
        share = 0 if broken is None else broken[outlook.rows.start : outlook.rows.stop][followed.faulty].mean()
        is_stated = watch.fail_share is not None and share > watch.fail_share and self._rules[cause].action.stops
        if watch.learned and not is_stated and followed.trace.effect.damage is not Damage.BROKEN_RULES:
            cause = Cause(Reason.DRIFT, watch.name)
        offset = outlook.offsets[outlook.own][followed.faulty[outlook.own]].item(0)
        action, whole = self._rules[cause].action, self._rules[cause].assess(window, None)
        if followed.trace.subset is None:
            self._tracker.end_warning(Cause(Reason.DRIFT, watch.name), offset)
        incident = Incident(
            id=cause.incident_id(self._tracing.contract.name),
            cause=cause,
            action=Action.MARK if followed.trace.only_marks and action.stops else action,
            since_offset=offset,
            finding=self._finding(cause, offset, tracer, followed, whole),
            rule_digest=self._digest(cause) or "",
            last_position=0,
            checks=whole.checks,
            since_ms=now_ms,
            trace=followed.trace,
        )
        return self._tracker.log.begin(incident)

    def _revised(self, incident: Incident, tracer: FieldTracer, followed: Followed, window: WindowSample) -> Incident:
        """A trace that was fitted again, or now fills a window, shows more. A guess stays until there is another."""
        assert incident.trace
        is_young = incident.trace.members < 2 * window.length and window.full and not incident.finding.guess
        if not (is_young or followed.trace.fitted_to != incident.trace.fitted_to) or not followed.faulty.any():
            return incident
        whole = self._rules[incident.cause].assess(window, None)
        found = self._finding(incident.cause, incident.since_offset, tracer, followed, whole)
        return replace(incident, finding=replace(found, guess=found.guess or incident.finding.guess))

    def _finding(
        self, cause: Cause, since_offset: int, tracer: FieldTracer, followed: Followed, whole: Assessment
    ) -> Finding:
        onset, of_window = followed.trace.onset_offset, whole.finding if whole.level is Level.FAILED else None
        found = finding_of(self._tracing.contract, tracer, followed, of_window)
        return replace(found, reason=cause.reason, onset_offset=onset if onset < since_offset else None)

    def _go_on(
        self, incident: Incident, tracer: FieldTracer, followed: Followed, window: WindowSample, position: int
    ) -> Iterator[tuple[Finding, Array]]:
        own, log = tracer.outlook.own, self._tracker.log
        offsets, places = tracer.outlook.offsets[own], np.flatnonzero(followed.faulty[own])
        trace = with_members(followed.trace, position + np.flatnonzero(followed.members[own]))
        incident = replace(incident, trace=trace)
        if len(places):
            incident = replace(incident, last_position=position + places.item(-1))
            log.count(incident, offsets.item(places[0]), offsets.item(places[-1]), len(places))
            yield incident.finding_for_records, places
        if trace.end_offset is None and has_gone(trace, position + len(offsets), self._tracing.contract.window.size):
            trace = replace(trace, end_offset=offsets.item(-1) + 1)
        if trace.end_offset is not None:
            last = offsets.item(places[-1]) + 1 if len(places) else offsets.item(0)
            log.close(incident, last, Ending.RECOVERED)
            self._ended.append(trace)
            first, latest = trace.positions
            if (
                self._drift
                and tracer.watch.is_segment(trace.subset)
                and trace.members > SKEWING_SHARE * (latest - first)
            ):
                self._after_segments.append(trace.field)
            return
        if trace.needs_window and window.full and self._drift:
            is_backed = trace.field in self._drift.of(window).failing()
            incident = replace(incident, passes=0 if is_backed else incident.passes + 1)
        self.open.append(incident)

    def _mark(self, incident: Incident, offset: int, position: int, *, is_overdue: bool) -> None:
        assert incident.trace
        self.traces.accept(incident.trace)
        if incident.action is Action.WARN:
            self._tracker.log.close(incident, offset, Ending.RECOVERED)
        else:
            self._tracker.marks.take_over(incident, offset, position, is_overdue=is_overdue)
