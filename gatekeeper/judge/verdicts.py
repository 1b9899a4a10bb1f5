"""What the judge says about records."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from gatekeeper.findings.reasons import Action
from gatekeeper.judge.breaches import Breaches, Violation
from gatekeeper.judge.state import Incident


@dataclass(frozen=True)
class Halt:
    offset: int
    violation: Violation


class Ending(StrEnum):
    """Why an episode of an incident closed. The values are stored."""

    RECOVERED = "recovered"
    """Its rule passes again."""
    ESCALATED = "escalated"
    """It only warned, and its rule has now failed: the next episode opens at the same offset."""
    RULE_CHANGED = "rule_changed"
    """The contract or its profile no longer has the rule that opened it."""
    ACCEPTED = "accepted"
    """An operator accepted the change."""
    SCHEMA_GONE = "schema_gone"
    """A whole window had no record of the schema that caused it."""
    OFFSETS_RESET = "offsets_reset"
    """The group was moved to other offsets, so the gate gave up the partition's state."""
    UNKNOWN = "unknown"
    """It closed under a release that stores no episodes."""


@dataclass(frozen=True)
class IncidentChange:
    """An episode of an incident opened at this offset, or closed there. Its `since_offset` tells which episode."""

    incident: Incident
    offset: int
    ending: Ending | None = None
    """None where it opened."""

    @property
    def opened(self) -> bool:
        return self.ending is None


@dataclass(frozen=True)
class IncidentRecords:
    """The records of one call that an episode held or warned of."""

    incident: Incident
    """As it stood at the last of them."""
    first_offset: int
    last_offset: int
    count: int


@dataclass(frozen=True)
class Verdicts:
    """The verdicts of the first `count` records given. Those after a halt have none yet."""

    count: int
    breaches: Breaches = field(default_factory=Breaches)
    """Ranked."""
    changes: Sequence[IncidentChange] = ()
    """In the order in which they happened."""
    halt: Halt | None = None
    gauges: Callable[[], Mapping[tuple[str, str], float]] | None = field(default=None, compare=False, repr=False)
    """Gives the last window's `psi`, `median_shift`, `mean_ratio` and `null_share`, by measure and field."""
    applied: Sequence[IncidentRecords] = ()
    """One for each episode that applied to any of the records, whether it opened, went on or has closed since."""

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
