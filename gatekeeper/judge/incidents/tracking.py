"""Hold: opening, continuing and closing the incidents of one partition while one batch is judged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gatekeeper.findings.finding import Finding
from gatekeeper.findings.guesses import Guess, Rescaled
from gatekeeper.findings.reasons import WINDOW_REASONS, Action, Reason
from gatekeeper.judge.drift.learned import MOST_LEFT_OUT
from gatekeeper.judge.drift.partition import PartitionDrift
from gatekeeper.judge.incidents.log import EpisodeLog
from gatekeeper.judge.incidents.marks import Marks
from gatekeeper.judge.incidents.rulebook import PartitionRules
from gatekeeper.judge.state import EVERYONE, Cause, Incident
from gatekeeper.judge.tracing.traces import GROSS_FACTOR
from gatekeeper.judge.verdicts import Ending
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
        rules: PartitionRules,
        drift: PartitionDrift | None,
        open_before: Sequence[Incident],
        excused: Mapping[str, str],
        offset: int,
    ) -> None:
        """`excused` is as in `Baselines`. Incidents whose rule has changed close at `offset`, the first new one."""
        self.log = EpisodeLog(open_before)
        self._contract_name, self._drift = contract_name, drift
        self._rules = rules
        self._excused = {
            cause: rule.rule_digest
            for cause, rule in (self._rules.items() if excused else ())
            if excused.get(cause.incident_id(contract_name)) == rule.rule_digest
        }
        self.marks = Marks(self._rules, drift, self.log, open_before, offset)
        self._open = {one.cause: one for one in open_before if not (one.trace or one.marking)}
        for cause, incident in list(self._open.items()):
            rule = self._rules.get(cause)
            if incident.rule_digest not in (_OF_WRITER, rule and rule.rule_digest):
                self._close(cause, offset, Ending.RULE_CHANGED)

    @property
    def open(self) -> tuple[Incident, ...]:
        return *self._open.values(), *self.marks.open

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
        for cause in self._rules.book.halting:
            if not self.failing(cause) and cause not in self._excused:
                assessment = self._rules[cause].assess(window, None)
                if assessment.level is Level.FAILED and assessment.finding:
                    return replace(assessment.finding, action=Action.HALT)
        return None

    def expire(self, offset: int, position: int, now_ms: int | None) -> None:
        """Before a span is judged: mark from here on what has been held for its `max_hold`."""
        for cause, incident in list(self._open.items()):
            if self.marks.is_overdue(incident, now_ms):
                self.marks.take_over(self._open.pop(cause), offset, position, is_overdue=True)
            elif incident.since_ms is None and now_ms is not None and self._has_max_hold(cause):
                self._open[cause] = replace(incident, since_ms=now_ms)

    def hold(
        self, window: WindowSample, rests: Mapping[Reason, WindowSample], end_position: int, now_ms: int | None
    ) -> Iterator[tuple[Finding, Array]]:
        """Ask the rules about the window. Gives each open incident's finding, and which new records get it.

        Rules of some reasons see only the `rests` of it that traces leave.
        """
        locators: dict[WindowSample, Locator] = {}
        rules, changed = self._rules, {name for rest in rests.values() for name in rest.left_out}
        asked = *rules.stated_to_ask(window, changed), *rules.drift_to_ask(rests.get(Reason.DRIFT, window))
        for cause in rules.in_order((*asked, *self._open, *self._excused)):
            rule, seen = rules[cause], rests.get(cause.reason, window)
            if incident := self._advance(cause, rule, seen, end_position):
                if incident.since_ms is None and self._has_max_hold(cause):
                    self._open[cause] = replace(incident, since_ms=now_ms)
                locator = locators[seen] = locators.get(seen) or Locator(seen)
                if len(places := locator.places(rule.field, incident.scope)):
                    first, last = seen.new_offsets[places.item(0)], seen.new_offsets[places.item(-1)]
                    self.log.count(incident, first, last, len(places))
                    yield incident.finding_for_records, places
        if self.marks.open:
            yield from self.marks.mark(window, end_position)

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
            incident = self.log.begin(incident)
        # Two kinds of record from one writer may lack the same field, and are noted in turn.
        self._open[cause] = replace(incident, last_position=max(last_position, incident.last_position))
        self.log.count(self._open[cause], *offsets, count)

    def close_writers(self, window_position: int, offset: int) -> None:
        """End the incidents of schemas that have no record in the window that starts at this position."""
        for cause, incident in list(self._open.items()):
            if incident.rule_digest == _OF_WRITER and incident.last_position < window_position:
                self._close(cause, offset, Ending.SCHEMA_GONE)

    def left_to_stated_rules(self, window: WindowSample) -> set[str]:
        """The fields of which a rule that the contract states holds every record, or was accepted."""
        names = set()
        for cause in {*self._rules.stated_to_ask(window), *self._open, *self._excused}:
            rule = self._rules.book.stated.get(cause)
            if not (rule and rule.action.stops):
                continue
            incident = self._open.get(cause)
            # A trace can narrow only the rule about broken values, so the others are asked first.
            fails = cause.reason is not Reason.FAIL_SHARE and rule.assess(window, None).level is Level.FAILED
            if fails or cause in self._excused or (incident and incident.scope == EVERYONE):
                names.add(rule.field.name)
        return names

    def end_warning(self, cause: Cause, offset: int) -> None:
        if cause in self._open and not self.failing(cause):
            self._close(cause, offset, Ending.ESCALATED)

    def _has_max_hold(self, cause: Cause) -> bool:
        return cause.reason is Reason.DRIFT and self._rules[cause].field.drift.max_hold is not None

    def failing(self, cause: Cause) -> Incident | None:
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
        incident = self.failing(cause)
        skipped = incident is None and self._open and cause not in self._excused and self._is_redundant(cause, rule)
        assessment = NOTHING_FOUND if skipped else rule.assess(window, incident.scope if incident else None)
        level, finding = assessment.level, assessment.finding
        if cause in self._excused:
            if window.full and level is Level.CLEAR:
                del self._excused[cause]
            return None
        if level is Level.CLEAR and not finding and cause not in self._open:
            return None
        offset = window.new_offsets[0]
        if level is Level.FAILED:
            incident = incident or self._begin(cause, rule, assessment, offset)
            finding = finding or incident.finding
            # A cause is often plain only where the fault begins, so a guess stays until there is another.
            is_late = offset - incident.since_offset >= window.length and _is_moderate_factor(finding.guess)
            finding = replace(
                finding, guess=incident.finding.guess if is_late else finding.guess or incident.finding.guess
            )
            incident = replace(incident, passes=0, scope=assessment.scope, finding=finding)
        elif incident and level is Level.BORDERLINE and incident.passes + window.full < PASSES_TO_CLOSE:
            incident = replace(incident, passes=incident.passes + window.full)
        else:
            # A warning ends only with a full window, so that early verdicts near its level do not make it flicker.
            if incident and self._outlasts_its_hold(incident, window, level):
                self.marks.take_over(self._open.pop(cause), offset, end_position - window.new, is_overdue=False)
            elif incident or (cause in self._open and window.full and not finding):
                self._close(cause, offset, Ending.RECOVERED)
            if not finding or (cause not in self._open and self._is_reported(cause, window)):
                return None
            incident = replace(self._open.get(cause) or self._begin(cause, rule, assessment, offset), finding=finding)
        self._open[cause] = replace(incident, last_position=end_position - 1)
        return self._open[cause]

    def _is_reported(self, cause: Cause, window: WindowSample) -> bool:
        """Whether marks or a trace already say more than a warning would."""
        is_traced = window.left_out.get(cause.field or "", 0) > MOST_LEFT_OUT
        return is_traced or any(one.cause == cause for one in self.marks.open)

    def _outlasts_its_hold(self, incident: Incident, window: WindowSample, level: Level) -> bool:
        """Whether windows pass only because their limits have caught up with the change."""
        if incident.cause.reason is not Reason.DRIFT or incident.action is Action.WARN or not self._drift:
            return False
        name = incident.cause.field or ""
        if name in window.left_out:
            return False
        return level is Level.BORDERLINE or self._drift.of(window).is_still_changed(name)

    def _begin(self, cause: Cause, rule: WindowRule, assessment: Assessment, offset: int) -> Incident:
        assert assessment.finding
        if cause in self._open:
            self._close(cause, offset, Ending.ESCALATED)
        advisory = assessment.level is not Level.FAILED
        incident = Incident(
            id=cause.incident_id(self._contract_name),
            cause=cause,
            action=Action.WARN if advisory else Action.QUARANTINE if rule.action.stops else rule.action,
            since_offset=offset,
            finding=assessment.finding,
            rule_digest=rule.rule_digest,
            last_position=0,
            scope=assessment.scope,
            advisory=advisory,
            checks=assessment.checks,
        )
        return self.log.begin(incident)

    def _close(self, cause: Cause, offset: int, ending: Ending) -> None:
        self.log.close(self._open.pop(cause), offset, ending)


def _is_moderate_factor(guess: Guess | None) -> bool:
    """Of the many windows of a lasting change, one or another fits such a factor by chance."""
    change = guess.conversion if guess else None
    return isinstance(change, Rescaled) and not change.offset and 1 / GROSS_FACTOR < change.factor < GROSS_FACTOR
