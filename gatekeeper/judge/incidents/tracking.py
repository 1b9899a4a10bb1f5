"""Hold: opening, continuing and closing the incidents of one partition while one batch is judged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gatekeeper.columns.columns import OFFSET
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import WINDOW_REASONS, Action, Reason
from gatekeeper.judge.state import EVERYONE, Cause, Incident
from gatekeeper.judge.verdicts import Ending, IncidentChange, IncidentRecords
from gatekeeper.judge.windows.locate import Locator
from gatekeeper.judge.windows.measure import Array, WindowSample
from gatekeeper.judge.windows.rules import NOTHING_FOUND, Assessment, Level, WindowRule
from gatekeeper.limits import MAX_WRITER_INCIDENTS

PASSES_TO_CLOSE = 3
"""How many full windows in a row end an incident by passing narrowly. One clear window ends it at once."""
_OF_WRITER = "writer"
"""The `rule_digest` of an incident whose cause is a writer's schema."""


class IncidentTracker:
    def __init__(
        self,
        contract_name: str,
        rules: Sequence[WindowRule],
        open_before: Sequence[Incident],
        excused: Mapping[str, str],
        offset: int,
    ) -> None:
        """`excused` is as in `Baselines`. Incidents whose rule has changed close at `offset`, the first new one."""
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

    def halting(self, window: WindowSample) -> Finding | None:
        """The finding with which the window halts its partition. An open incident was resumed, and only holds."""
        for cause, rule in self._rules.items():
            if rule.action is Action.HALT and not self._failing(cause) and cause not in self._excused:
                assessment = rule.assess(window, None)
                if assessment.level is Level.FAILED and assessment.finding:
                    return replace(assessment.finding, action=Action.HALT)
        return None

    def hold(self, window: WindowSample, end_position: int) -> Iterator[tuple[Finding, Array]]:
        """Ask every rule about the window. Gives each open incident's finding, and which new records get it."""
        locator = None
        for cause, rule in self._rules.items():
            if incident := self._advance(cause, rule, window, end_position):
                locator = locator or Locator(window)
                if len(places := locator.places(rule.field, incident.scope)):
                    first, last = locator.offsets[places.item(0)], locator.offsets[places.item(-1)]
                    self._count(incident, first, last, len(places))
                    yield incident.finding_for_records, places

    def note_writer(
        self, finding: Finding, writer: str | None, offsets: tuple[int, int], count: int, last_position: int
    ) -> None:
        """Count records, from the first of `offsets` to the last, against the schema that stopped them.

        Past the limit on such incidents they are stopped all the same, and open none.
        """
        cause, offset = Cause(finding.reason, finding.field, writer), offsets[0]
        incident = self._open.get(cause)
        if incident is None:
            if sum(one.rule_digest == _OF_WRITER for one in self._open.values()) >= MAX_WRITER_INCIDENTS:
                return
            incident_id = cause.incident_id(self._contract_name)
            incident = Incident(incident_id, cause, Action.QUARANTINE, offset, finding, _OF_WRITER, last_position)
            self.changes.append(IncidentChange(incident, offset))
        # Two kinds of record from one writer may lack the same field, and are noted in turn.
        self._open[cause] = replace(incident, last_position=max(last_position, incident.last_position))
        self._count(self._open[cause], *offsets, count)

    def close_writers(self, window_position: int, offset: int) -> None:
        """End the incidents of schemas that have no record in the window that starts at this position."""
        for cause, incident in list(self._open.items()):
            if incident.rule_digest == _OF_WRITER and incident.last_position < window_position:
                self._close(cause, offset, Ending.SCHEMA_GONE)

    def _failing(self, cause: Cause) -> Incident | None:
        """The open incident of a rule that has failed, and not only warned."""
        incident = self._open.get(cause)
        return None if incident is None or incident.advisory else incident

    def _is_redundant(self, cause: Cause, rule: WindowRule) -> bool:
        """Whether it is drift on a field of which a rule that the contract states already holds every record."""
        if cause.reason is not Reason.DRIFT or rule.action is Action.HALT:
            return False
        stated = (self._open.get(Cause(reason, cause.field)) for reason in WINDOW_REASONS if reason is not Reason.DRIFT)
        return any(one and one.action.stops and one.scope == EVERYONE for one in stated)

    def _advance(self, cause: Cause, rule: WindowRule, window: WindowSample, end_position: int) -> Incident | None:
        """Assess the window by one rule, and give the incident that is open afterwards."""
        incident = self._failing(cause) if self._open else None
        skipped = incident is None and self._open and cause not in self._excused and self._is_redundant(cause, rule)
        assessment = NOTHING_FOUND if skipped else rule.assess(window, incident.scope if incident else None)
        # Nearly every window ends here, before anything is looked up by its cause.
        if assessment is NOTHING_FOUND and not self._open and not self._excused:
            return None
        level, finding = assessment.level, assessment.finding
        if cause in self._excused:
            if window.full and level is Level.CLEAR:
                del self._excused[cause]
            return None
        if level is Level.CLEAR and not finding and cause not in self._open:
            return None
        offset = window.rows[OFFSET][-window.new]
        if level is Level.FAILED:
            incident = incident or self._begin(cause, rule, assessment, offset)
            finding = finding or incident.finding
            # A cause is often plain only where the fault begins, so a guess stays until there is another.
            finding = replace(finding, guess=finding.guess or incident.finding.guess)
            incident = replace(incident, passes=0, scope=assessment.scope, finding=finding)
        elif incident and level is Level.BORDERLINE and incident.passes + window.full < PASSES_TO_CLOSE:
            incident = replace(incident, passes=incident.passes + window.full)
        else:
            # A warning ends only with a full window, so that early verdicts near its level do not make it flicker.
            if incident or (cause in self._open and window.full and not finding):
                self._close(cause, offset, Ending.RECOVERED)
            if not finding:
                return None
            incident = replace(self._open.get(cause) or self._begin(cause, rule, assessment, offset), finding=finding)
        self._open[cause] = replace(incident, last_position=end_position - 1)
        return self._open[cause]

    def _begin(self, cause: Cause, rule: WindowRule, assessment: Assessment, offset: int) -> Incident:
        assert assessment.finding
        if cause in self._open:
            self._close(cause, offset, Ending.ESCALATED)
        advisory = assessment.level is not Level.FAILED
        incident = Incident(
            id=cause.incident_id(self._contract_name),
            cause=cause,
            action=Action.WARN if advisory or rule.action is Action.WARN else Action.QUARANTINE,
            since_offset=offset,
            finding=assessment.finding,
            rule_digest=rule.rule_digest,
            last_position=0,
            scope=assessment.scope,
            advisory=advisory,
            checks=assessment.checks,
        )
        self.changes.append(IncidentChange(incident, offset))
        return incident

    def _close(self, cause: Cause, offset: int, ending: Ending) -> None:
        self.changes.append(IncidentChange(self._open.pop(cause), offset, ending))

    def _count(self, incident: Incident, first_offset: int, last_offset: int, count: int) -> None:
        episode = incident.id, incident.since_offset
        if earlier := self._applied.get(episode):
            first_offset, last_offset = min(first_offset, earlier.first_offset), max(last_offset, earlier.last_offset)
            count += earlier.count
        self._applied[episode] = IncidentRecords(incident, first_offset, last_offset, count)
