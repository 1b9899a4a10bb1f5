"""Changes that are no longer held: their records are marked, and the incident stays open until someone accepts it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta

from gatekeeper.findings.finding import Finding
from gatekeeper.findings.guesses import GuessKind
from gatekeeper.findings.reasons import Action, Reason
from gatekeeper.findings.subset import Subset
from gatekeeper.judge.drift.partition import PartitionDrift
from gatekeeper.judge.incidents.log import EpisodeLog
from gatekeeper.judge.state import Cause, Incident, Marking
from gatekeeper.judge.verdicts import Ending
from gatekeeper.judge.windows.locate import Locator
from gatekeeper.judge.windows.measure import Array, WindowSample
from gatekeeper.judge.windows.rules import WindowRule

_GROSS_CHECKS = frozenset(("nulls", "null run", "null_ratio", "zeros", "negative", "positive", "lean", "domain"))
_UNEXPLAINED = None, GuessKind.CODE_GAINED
_YOUNG_WINDOWS = 2


class Marks:
    """Those of one partition, while one batch is judged."""

    def __init__(
        self,
        rules: Mapping[Cause, WindowRule],
        drift: PartitionDrift | None,
        log: EpisodeLog,
        open_before: Sequence[Incident],
        offset: int,
    ) -> None:
        """Incidents whose rule has changed close at `offset`, the first new one."""
        self._rules, self._drift, self._log = rules, drift, log
        self.open: list[Incident] = []
        for incident in open_before:
            rule = rules.get(incident.cause)
            if incident.marking and rule and rule.rule_digest == incident.rule_digest:
                self.open.append(incident)
            elif incident.marking:
                log.close(incident, offset, Ending.RULE_CHANGED)

    def is_overdue(self, incident: Incident, now_ms: int | None) -> bool:
        """Whether it has held records for its `max_hold`, and is neither gross nor explained."""
        rule = self._rules.get(incident.cause) if incident.cause.reason is Reason.DRIFT else None
        limit = rule.field.drift.max_hold if rule and incident.action.stops else None
        if limit is None or now_ms is None or incident.since_ms is None or not self._drift:
            return False
        if timedelta(milliseconds=min(now_ms - incident.since_ms, 2**48)) < limit:
            return False
        if (incident.finding.guess and incident.finding.guess.kind) not in _UNEXPLAINED:
            return False
        if incident.trace:
            return not incident.trace.effect.is_gross
        return _GROSS_CHECKS.isdisjoint(incident.checks) and not self._drift.is_gross(incident.cause.field or "")

    def take_over(self, held: Incident, offset: int, position: int, *, is_overdue: bool) -> None:
        """Close an incident, and mark from `offset` on. An overdue one's windows still fail, so they become normal."""
        assert self._drift
        name = held.cause.field or ""
        self._log.close(held, offset, Ending.MARKED)
        marking = Marking(*self._drift.levels_around(name), position)
        if is_overdue and not (held.trace and held.trace.is_of_a_part):
            self._drift.settle(name)
        if all(
            (one.cause, one.scope, one.finding.subset) != (held.cause, held.scope, held.finding.subset)
            for one in self.open
        ):
            found, rule_digest = replace(held.finding, onset_offset=None), self._rules[held.cause].rule_digest
            marked = Incident(
                held.id, held.cause, Action.MARK, offset, found, rule_digest, held.last_position, held.scope
            )
            self.open.append(self._log.begin(replace(marked, marking=marking)))

    def close_returned(self, window: WindowSample, offset: int, end_position: int) -> None:
        """A change that is undone is over, and the step back is no fault."""
        for incident in list(self.open):
            assert incident.marking
            assert self._drift
            name, (before, after, position) = incident.cause.field or "", incident.marking
            is_young = end_position - position <= _YOUNG_WINDOWS * window.batch.window_size
            if (
                before
                and after
                and not incident.finding.subset
                and self._drift.of(window).has_returned(name, before, after, gradually=is_young)
            ):
                self.open.remove(incident)
                self._log.close(incident, offset, Ending.RECOVERED)
                if name in self._drift.of(window).failing():
                    self._drift.settle(name)

    def close_undone(self, field: str, subset: Subset | None, offset: int) -> None:
        """The same where a trace has seen its change end."""
        for incident in [one for one in self.open if (one.cause.field, one.finding.subset) == (field, subset)]:
            self.open.remove(incident)
            self._log.close(incident, offset, Ending.RECOVERED)

    def mark(self, window: WindowSample, end_position: int) -> Iterator[tuple[Finding, Array]]:
        """Each incident's finding, and which new records get it."""
        locator = Locator(window)
        for number, incident in enumerate(self.open):
            places = locator.places(self._rules[incident.cause].field, incident.scope, incident.finding.subset)
            if len(places):
                self.open[number] = incident = replace(
                    incident, last_position=end_position - window.new + places.item(-1)
                )
                self._log.count(
                    incident, window.new_offsets[places.item(0)], window.new_offsets[places.item(-1)], len(places)
                )
                yield incident.finding_for_records, places
