"""Opening, holding and closing the incidents of one partition while one batch is judged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from gatekeeper.columns.columns import OFFSET, SOUND
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.findings.record_kinds import text_only
from gatekeeper.judge.drift.field_values import Array
from gatekeeper.judge.records.rules import failed
from gatekeeper.judge.state import EVERYONE, Cause, Incident, Scope
from gatekeeper.judge.verdicts import Ending, IncidentChange, IncidentRecords
from gatekeeper.judge.windows.bounds import JudgedWindow, in_scope
from gatekeeper.judge.windows.rules import CLEAR, Assessment, Level, WindowRule
from gatekeeper.limits import MAX_WRITER_INCIDENTS

PASSES_TO_CLOSE = 3
_OF_WRITER = "writer"
"""The `rule_digest` of an incident whose cause is a writer's schema."""
_STATED = (Reason.FAIL_SHARE, Reason.NULL_SHARE, Reason.STUCK)


class Incidents:
    def __init__(
        self,
        contract_name: str,
        rules: Sequence[WindowRule],
        open_before: Sequence[Incident],
        excused: Mapping[str, str],
        offset: int,
    ) -> None:
        """`excused` has the rule's digest for each accepted incident, by id. The rule rests until a window is clear."""
        self.changes: list[IncidentChange] = []
        self._applied: dict[tuple[str, int], IncidentRecords] = {}
        self._contract_name = contract_name
        self._rules = {Cause(rule.reason, rule.field.name): rule for rule in rules}
        self._excused = {
            cause: rule.rule_digest
            for cause, rule in (self._rules.items() if excused else ())
            if excused.get(cause.incident_id(contract_name)) == rule.rule_digest
        }
        self._open = {incident.cause: incident for incident in open_before}
        for cause, incident in list(self._open.items()):
            rule = self._rules.get(cause)
            if incident.rule_digest not in (_OF_WRITER, rule and rule.rule_digest):
                self._close(cause, offset, Ending.RULE_CHANGED)
        self._of_writers = sum(incident.rule_digest == _OF_WRITER for incident in self._open.values())

    @property
    def open(self) -> tuple[Incident, ...]:
        return tuple(self._open.values())

    @property
    def applied(self) -> list[IncidentRecords]:
        return list(self._applied.values())

    @property
    def excused(self) -> dict[str, str]:
        return {cause.incident_id(self._contract_name): rule_digest for cause, rule_digest in self._excused.items()}

    @property
    def failed_fields(self) -> set[str | None]:
        """The fields whose baselines the window must not enter."""
        return {
            cause.field
            for cause, incident in self._open.items()
            if incident.rule_digest != _OF_WRITER
            and not incident.advisory
            and (incident.action.stops or cause.reason is Reason.DRIFT)
        }

    def halting(self, window: JudgedWindow) -> Finding | None:
        """What the window would open that halts. An incident that is already open was resumed, and only holds."""
        for cause, rule in self._rules.items():
            if rule.action is Action.HALT and not self._holding(cause) and cause not in self._excused:
                assessment = rule.assess(window, None)
                if assessment.level is Level.FAILED:
                    return text_only(
                        rule.reason,
                        assessment.detail,
                        cause.field,
                        likely_cause=assessment.likely_cause,
                        action=Action.HALT,
                    )
        return None

    def assess(self, window: JudgedWindow, end_position: int) -> Iterator[tuple[Finding, Array]]:
        """The violations that the window gives its new records, each with the places among them that get it."""
        fresh: pl.DataFrame | None = None
        scopes: dict[Scope, pl.Series] = {}
        for cause, rule in self._rules.items():
            incident = self._advance(cause, rule, window, end_position)
            if incident is None:
                continue
            fresh = window.rows[-window.new :] if fresh is None else fresh
            held = fresh[SOUND] & (fresh[rule.field.column.applies] | fresh[failed(rule.field)])
            if incident.scope != EVERYONE:
                if incident.scope not in scopes:
                    scopes[incident.scope] = fresh.select(in_scope(incident.scope, fresh)).to_series()
                held &= scopes[incident.scope]
            if len(places := held.to_numpy().nonzero()[0]):
                offsets = fresh.get_column(OFFSET)
                self._applied_to(incident, offsets[places.item(0)], offsets[places.item(-1)], len(places))
                found = text_only(cause.reason, incident.detail, cause.field, likely_cause=incident.likely_cause)
                since = incident.since_offset
                yield replace(found, action=incident.action, incident=incident.id, since_offset=since), places

    def note_writer(
        self, violation: Finding, writer: str | None, offsets: tuple[int, int], count: int, position: int
    ) -> None:
        """Count records against the schema that stopped them, given the first and last offset and the last position.

        Past the limit on such incidents they are stopped all the same, and open none.
        """
        cause, offset = Cause(violation.reason, violation.field, writer), offsets[0]
        incident = self._open.get(cause)
        if incident is None:
            if self._of_writers >= MAX_WRITER_INCIDENTS:
                return
            self._of_writers += 1
            incident_id = cause.incident_id(self._contract_name)
            incident = Incident(incident_id, cause, Action.QUARANTINE, offset, violation.detail, _OF_WRITER, position)
            self.changes.append(IncidentChange(incident, offset))
        # Two kinds of record from one writer may lack the same field, and are noted in turn.
        self._open[cause] = replace(incident, last_position=max(position, incident.last_position))
        self._applied_to(self._open[cause], *offsets, count)

    def close_writers(self, window_position: int, offset: int) -> None:
        """End the incidents of schemas that have no record in the window that starts at this position."""
        for cause, incident in list(self._open.items()):
            if incident.rule_digest == _OF_WRITER and incident.last_position < window_position:
                self._of_writers -= 1
                self._close(cause, offset, Ending.SCHEMA_GONE)

    def _holding(self, cause: Cause) -> Incident | None:
        incident = self._open.get(cause)
        return None if incident is None or incident.advisory else incident

    def _is_explained(self, cause: Cause, rule: WindowRule) -> bool:
        """Whether a rule that the contract states already holds all of this field. Drift would only repeat it."""
        if cause.reason is not Reason.DRIFT or rule.action is Action.HALT:
            return False
        stated = (self._open.get(Cause(reason, cause.field)) for reason in _STATED)
        return any(one and one.action.stops and one.scope == EVERYONE for one in stated)

    def _advance(self, cause: Cause, rule: WindowRule, window: JudgedWindow, end_position: int) -> Incident | None:
        incident = self._holding(cause) if self._open else None
        is_moot = incident is None and self._open and cause not in self._excused and self._is_explained(cause, rule)
        assessment = CLEAR if is_moot else rule.assess(window, incident.scope if incident else None)
        if assessment is CLEAR and not self._open and not self._excused:
            return None
        if cause in self._excused:
            if window.full and assessment.level is Level.CLEAR:
                del self._excused[cause]
            return None
        if incident is None and assessment.level is Level.CLEAR and not assessment.warning and cause not in self._open:
            return None
        offset = window.rows[OFFSET][-window.new]
        if assessment.level is Level.FAILED:
            incident = incident or self._begin(cause, rule, assessment, offset)
            incident = replace(
                incident,
                passes=0,
                scope=assessment.scope,
                detail=assessment.detail or incident.detail,
                likely_cause=assessment.likely_cause or incident.likely_cause,
            )
        elif incident and assessment.level is Level.PASSED and incident.passes + window.full < PASSES_TO_CLOSE:
            incident = replace(incident, passes=incident.passes + window.full)
        else:
            # A warning ends only with a full window, so that early verdicts near its level do not make it flicker.
            if incident or (cause in self._open and window.full and not assessment.warning):
                self._close(cause, offset, Ending.RECOVERED)
            if not assessment.warning:
                return None
            incident = replace(
                self._open.get(cause) or self._begin(cause, rule, assessment, offset), detail=assessment.warning
            )
        self._open[cause] = replace(incident, last_position=end_position - 1)
        return self._open[cause]

    def _begin(self, cause: Cause, rule: WindowRule, assessment: Assessment, offset: int) -> Incident:
        if cause in self._open:
            self._close(cause, offset, Ending.ESCALATED)
        advisory = assessment.level is not Level.FAILED
        incident = Incident(
            id=cause.incident_id(self._contract_name),
            cause=cause,
            action=Action.WARN if advisory or rule.action is Action.WARN else Action.QUARANTINE,
            since_offset=offset,
            detail=assessment.warning if advisory else assessment.detail,
            rule_digest=rule.rule_digest,
            last_position=0,
            scope=assessment.scope,
            likely_cause=assessment.likely_cause,
            advisory=advisory,
            checks=assessment.checks,
        )
        self.changes.append(IncidentChange(incident, offset))
        return incident

    def _close(self, cause: Cause, offset: int, ending: Ending) -> None:
        self.changes.append(IncidentChange(self._open.pop(cause), offset, ending))

    def _applied_to(self, incident: Incident, first_offset: int, last_offset: int, count: int) -> None:
        episode = incident.id, incident.since_offset
        if earlier := self._applied.get(episode):
            first_offset, last_offset = min(first_offset, earlier.first_offset), max(last_offset, earlier.last_offset)
            count += earlier.count
        self._applied[episode] = IncidentRecords(incident, first_offset, last_offset, count)
