"""What the judge says about records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gatekeeper.judge.state import Incident
from gatekeeper.reasons import REASON_RANK, Action, Reason


class Violation(NamedTuple):
    reason: Reason
    action: Action
    detail: str
    field: str | None = None
    rule: str | None = None
    incident: str | None = None


@dataclass(frozen=True)
class Halt:
    offset: int
    violation: Violation


@dataclass(frozen=True)
class IncidentChange:
    incident: Incident
    opened: bool
    offset: int


@dataclass(frozen=True)
class Verdicts:
    """The verdicts of the first `count` records given. Those after a halt have none yet."""

    count: int
    violations: Mapping[int, Sequence[Violation]]
    """By row. Those that stop a record come first, in the order of the reasons."""
    changes: Sequence[IncidentChange] = ()
    halt: Halt | None = None
    gauges: Mapping[tuple[str, str], float] = field(default_factory=dict)
    """By measure and field, of the last window: `psi`, `median_shift`, `mean_ratio` and `null_share`."""

    def quarantined(self, row: int) -> bool:
        return row in self.violations and self.violations[row][0].action.stops

    def defaulted(self, row: int) -> list[str]:
        """The fields of a validated record that take their default."""
        found = self.violations.get(row, ())
        return list(dict.fromkeys(v.field for v in found if v.action is Action.DEFAULT and v.field))


def in_order(violations: Sequence[Violation]) -> list[Violation]:
    return sorted(violations, key=lambda found: (not found.action.stops, REASON_RANK[found.reason]))
