"""Opening, holding and closing the incidents of one partition while one batch is judged."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from gatekeeper.avro.columns import OFFSET
from gatekeeper.judge.record_rules import SOUND, failed
from gatekeeper.judge.state import Cause, Incident
from gatekeeper.judge.verdicts import IncidentChange, Violation
from gatekeeper.judge.window_rules import Level, WindowRule
from gatekeeper.judge.windows import Window, in_scope
from gatekeeper.reasons import Action

PASSES_TO_CLOSE = 3
_OF_WRITER = "writer"
"""The `rule_digest` of an incident whose cause is a writer's schema."""


class Incidents:
    def __init__(
        self, contract_name: str, rules: Sequence[WindowRule], open_before: Sequence[Incident], offset: int
    ) -> None:
        self.changes: list[IncidentChange] = []
        self._contract_name = contract_name
        self._rules = {Cause(rule.reason, rule.field.name): rule for rule in rules}
        self._open = {incident.cause: incident for incident in open_before}
        for cause, incident in list(self._open.items()):
            rule = self._rules.get(cause)
            if incident.rule_digest not in (_OF_WRITER, rule and rule.rule_digest):
                self._close(cause, offset)

    @property
    def open(self) -> tuple[Incident, ...]:
        return tuple(self._open.values())

    def halting(self, window: Window) -> Violation | None:
        """What the window would open that halts. An incident that is already open was resumed, and only holds."""
        for cause, rule in self._rules.items():
            if rule.action is Action.HALT and cause not in self._open:
                assessment = rule.assess(window, None)
                if assessment.level is Level.FAILED:
                    return Violation(rule.reason, Action.HALT, assessment.detail, cause.field)
        return None

    def assess(self, window: Window, end_position: int) -> dict[int, list[Violation]]:
        """The violations that the window gives its new records, by their number among those."""
        fresh = window.rows[-window.new :]
        held: dict[int, list[Violation]] = {}
        for cause, rule in self._rules.items():
            incident = self._advance(cause, rule, window, end_position)
            if incident is None:
                continue
            detail = f"{incident.detail} (since offset {incident.since_offset})"
            violation = Violation(cause.reason, incident.action, detail, cause.field, None, incident.id)
            has_field = pl.col(SOUND) & (pl.col(rule.field.column.applies) | pl.col(failed(rule.field)))
            for row in fresh.select(has_field & in_scope(incident.scope, fresh)).to_series().arg_true():
                held.setdefault(row, []).append(violation)
        return held

    def note_writer(self, violation: Violation, writer: str | None, offset: int, position: int) -> Violation:
        """Count a record against the schema that stopped it. Returns its violation with the incident's id."""
        cause = Cause(violation.reason, violation.field, writer)
        incident = self._open.get(cause)
        if incident is None:
            incident_id = cause.incident_id(self._contract_name)
            incident = Incident(incident_id, cause, Action.QUARANTINE, offset, violation.detail, _OF_WRITER, position)
            self.changes.append(IncidentChange(incident, True, offset))
        self._open[cause] = replace(incident, last_position=position)
        return violation._replace(incident=incident.id)

    def close_writers(self, window_position: int, offset: int) -> None:
        """End the incidents of schemas that have no record in the window that starts at this position."""
        for cause, incident in list(self._open.items()):
            if incident.rule_digest == _OF_WRITER and incident.last_position < window_position:
                self._close(cause, offset)

    def _advance(self, cause: Cause, rule: WindowRule, window: Window, end_position: int) -> Incident | None:
        incident = self._open.get(cause)
        assessment = rule.assess(window, incident.scope if incident else None)
        if incident is None and assessment.level is not Level.FAILED:
            return None
        offset = window.rows[OFFSET][-window.new]
        if incident is None:
            action = Action.WARN if rule.action is Action.WARN else Action.QUARANTINE
            incident_id = cause.incident_id(self._contract_name)
            incident = Incident(
                incident_id, cause, action, offset, assessment.detail, rule.rule_digest, 0, assessment.scope
            )
            self.changes.append(IncidentChange(incident, True, offset))
        if assessment.level is Level.FAILED:
            incident = replace(incident, passes=0, scope=assessment.scope, detail=assessment.detail or incident.detail)
        else:
            incident = replace(incident, passes=incident.passes + window.full)
        if assessment.level is Level.CLEAR or incident.passes >= PASSES_TO_CLOSE:
            self._close(cause, offset)
            return None
        self._open[cause] = replace(incident, last_position=end_position - 1)
        return self._open[cause]

    def _close(self, cause: Cause, offset: int) -> None:
        self.changes.append(IncidentChange(self._open.pop(cause), False, offset))
