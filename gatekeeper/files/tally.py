"""Verdicts added up: how many records met each fate, for which reasons, and under which incidents."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import repeat

from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import REASON_RANK, Action, Reason
from gatekeeper.judge.state import Incident
from gatekeeper.judge.verdicts import Halt, IncidentChange, Verdicts

MAX_FINDINGS = 10_000
"""Unknown fields take their names from the data, so beyond this they are counted together."""


@dataclass(frozen=True)
class RuleCount:
    """All the records that break one rule with one effect."""

    example: Finding
    row: int
    """The row of the example, which is the first of the records."""
    count: int


@dataclass(frozen=True)
class IncidentTally:
    """One incident, over all its episodes. Those of each subset are apart, and so are those that mark."""

    incident: Incident
    """As it first opened."""
    times: int = 1
    still_open: int = 0
    closed_at_row: int | None = None
    """None while it is open."""


class VerdictTally:
    """Takes the verdicts of consecutive records, counted from row 0."""

    def __init__(self) -> None:
        self.records = 0
        self.reasons: Counter[Reason] = Counter()
        """Each quarantined record once, under its first reason."""
        self.warned = 0
        self.marked = 0
        self.defaulted = 0
        self.halt: Halt | None = None
        self.incidents: dict[object, IncidentTally] = {}
        self._examples: dict[object, tuple[Finding, int]] = {}
        self._counts: Counter[object] = Counter()

    @property
    def quarantined(self) -> int:
        return self.reasons.total()

    @property
    def validated(self) -> int:
        return self.records - self.quarantined

    @property
    def findings(self) -> list[RuleCount]:
        """In the order of the reasons, and within one the most frequent first."""
        found = [RuleCount(example, row, self._counts[key]) for key, (example, row) in self._examples.items()]
        return sorted(found, key=lambda finding: (REASON_RANK[finding.example.reason], -finding.count, finding.row))

    def add(self, verdicts: Verdicts) -> None:
        # A finding is put together only if it is the first of its rule, and so becomes the example.
        by_row = verdicts.findings.gathered(lambda group: zip(repeat(group), range(len(group.rows))))
        for row, places in sorted(by_row.items()):
            if verdicts.quarantined(row):
                self.reasons[places[0][0].shared.reason] += 1
                # A record that is stopped anyway gets neither a default nor a mark.
                places = [place for place in places if place[0].shared.action not in (Action.DEFAULT, Action.MARK)]
            else:
                self.warned += any(group.shared.action is Action.WARN for group, _ in places)
                self.defaulted += row in verdicts.defaults
            for key, (group, index) in {self._key(place[0].shared): place for place in reversed(places)}.items():
                if key not in self._examples:
                    self._examples[key] = group.finding(index), self.records + row
                self._counts[key] += 1
        for change in verdicts.changes:
            self._follow(change)
        self.marked += len(verdicts.marks)
        self.records += verdicts.count
        self.halt = verdicts.halt

    def _key(self, found: Finding) -> object:
        key = (found.reason, found.action, found.field, found.rule, found.subset)
        return key if len(self._counts) < MAX_FINDINGS or key in self._counts else key[:2]

    def _follow(self, change: IncidentChange) -> None:
        incident = change.incident
        key = incident.id, incident.finding.subset, incident.action is Action.MARK
        known = self.incidents.get(key, IncidentTally(incident, 0))
        first, still_open = known.incident.finding, known.still_open + (1 if change.opened else -1)
        self.incidents[key] = replace(
            known,
            incident=replace(known.incident, finding=replace(first, guess=first.guess or incident.finding.guess)),
            times=known.times + change.opened,
            still_open=still_open,
            closed_at_row=None if still_open > 0 else change.offset,
        )
