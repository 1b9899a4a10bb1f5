"""What the judge says about records."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from gatekeeper.judge.breaches import Breaches, Violation
from gatekeeper.judge.state import Incident
from gatekeeper.reasons import Action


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
    breaches: Breaches = field(default_factory=Breaches)
    """Ranked."""
    changes: Sequence[IncidentChange] = ()
    halt: Halt | None = None
    gauges: Callable[[], Mapping[tuple[str, str], float]] | None = field(default=None, compare=False, repr=False)
    """Gives the last window's `psi`, `median_shift`, `mean_ratio` and `null_share`, by measure and field."""

    @cached_property
    def violations(self) -> Mapping[int, Sequence[Violation]]:
        """By row, ascending. Those that stop a record come first, in the order of the reasons."""
        return dict(sorted(self.breaches.by_row().items()))

    @cached_property
    def quarantined_rows(self) -> set[int]:
        return self.breaches.stopped_rows()

    def quarantined(self, row: int) -> bool:
        return row in self.quarantined_rows

    @cached_property
    def defaults(self) -> Mapping[int, list[str]]:
        """By row, the fields that take their default if the record is validated."""
        fields: dict[int, dict[str, None]] = {}
        for kind, rows, _ in self.breaches:
            if kind.action is Action.DEFAULT and kind.field:
                for row in rows:
                    fields.setdefault(row, {})[kind.field] = None
        return {row: list(names) for row, names in fields.items()}

    def defaulted(self, row: int) -> list[str]:
        return self.defaults.get(row, [])
