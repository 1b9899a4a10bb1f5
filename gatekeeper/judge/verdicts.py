"""What the judge says about records."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, StrEnum
from functools import cached_property
from itertools import groupby, repeat
from operator import itemgetter
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gatekeeper.findings.finding import Finding, FindingGroup, PlaceWord
from gatekeeper.findings.reasons import Action
from gatekeeper.judge.state import Incident

_Item = TypeVar("_Item")


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda found: found.rank)


def places_within(ascending: Sequence[int], span: range) -> slice:
    return slice(bisect_left(ascending, span.start), bisect_left(ascending, span.stop))


@dataclass
class RowFindings:
    """The findings of many records, kept by rule and not by record, so that a million alike cost little more than one.

    A record's findings are in the order of the groups that have its row.
    """

    groups: list[FindingGroup] = field(default_factory=list)

    def __iter__(self) -> Iterator[FindingGroup]:
        return iter(self.groups)

    def add(self, found: Finding, rows: Sequence[int]) -> None:
        if rows:
            self.groups.append(FindingGroup(found, rows))

    def add_each(self, findings: Iterable[tuple[int, Finding]]) -> None:
        """Findings of any kinds, each with its row."""
        alike: defaultdict[tuple[object, ...], list[tuple[int, Finding]]] = defaultdict(list)
        for _, of_row in groupby(sorted(findings, key=itemgetter(0)), itemgetter(0)):
            # Sorting by the turn that each had in its row keeps every row's own order.
            for turn, pair in enumerate(of_row):
                alike[turn, pair[1].outline].append(pair)
        self.groups += (FindingGroup.of(alike[key]) for key in sorted(alike, key=itemgetter(0)))

    def within(self, span: range) -> "RowFindings":
        """Those of some rows, numbered from the first of them."""
        kept, first = [], span.start
        for shared, rows, varying in self.groups:
            places = places_within(rows, span)
            if own := rows[places]:
                figures = {name: values[places] for name, values in varying.items()}
                kept.append(FindingGroup(shared, [row - first for row in own] if first else own, figures))
        return RowFindings(kept)

    def ranked(self) -> "RowFindings":
        return RowFindings(sorted(self.groups, key=lambda group: group.shared.rank))

    def rows(self, action: Action | None = None) -> list[int]:
        """Those that have any finding, or one with this action, ascending."""
        return sorted(set().union(*(group.rows for group in self.groups if action in (None, group.shared.action))))

    def stopped_rows(self) -> set[int]:
        return set().union(*(group.rows for group in self.groups if group.shared.action.stops))

    def of_row(self, row: int) -> list[Finding]:
        return self.within(range(row, row + 1)).by_row()[0]

    def by_row(self) -> defaultdict[int, list[Finding]]:
        return self.gathered(lambda group: map(group.finding, range(len(group.rows))))

    def sentences_by_row(self, place: PlaceWord) -> defaultdict[int, list[tuple[Finding, str]]]:
        """Each beside its group's shared finding. It is many times faster than wording what `by_row` gives."""
        return self.gathered(lambda group: zip(repeat(group.shared), group.sentences(place)))

    def gathered(self, items_of: Callable[[FindingGroup], Iterable[_Item]]) -> defaultdict[int, list[_Item]]:
        """By row, what each of its groups gives for it. `items_of` gives an item for every row of a group."""
        items = defaultdict(list)
        for group in self.groups:
            for row, item in zip(group.rows, items_of(group), strict=True):
                items[row].append(item)
        return items


@dataclass(frozen=True)
class Halt:
    offset: int
    violation: Finding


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
    MARKED = "marked"
    """The change goes on, but its records are now marked: the next episode does that."""
    RETRACED = "retraced"
    """More records showed the fault in another subset, which has the next episode."""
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


class Haste(Enum):
    """Which records get a verdict, of those after which too few others are at hand."""

    NONE = "none"
    """Only whole windows, and only with all the later records that they need as evidence."""
    UNLESS_IN_DOUBT = "unless in doubt"
    """All, up to a span whose newest records look faulty."""
    UNLESS_IN_GRAVE_DOUBT = "unless in grave doubt"
    """The same, but only for a look that clean history never had."""
    ALL = "all"


class Misgiving(IntEnum):
    """How likely later records are to change a span's verdicts."""

    NONE = 0
    HINT = 1
    """Worth a look at them, if they are there."""
    DOUBT = 2
    """Worth a wait for them. Clean records seldom give it."""
    GRAVE_DOUBT = 3
    """It came within a few records, and is beyond what any of history's gave."""


@dataclass(frozen=True)
class Wait:
    """Why some records got no verdict."""

    records: int
    """How many must be at hand, from the first of them, for the judge to get further without more haste."""
    in_doubt: bool = False


@dataclass(frozen=True)
class Verdicts:
    """The verdicts of the first `count` records given. Those after a halt or a wait have none yet."""

    count: int
    findings: RowFindings = field(default_factory=RowFindings)
    """Those that stop a record come first, in the order of the reasons."""
    changes: Sequence[IncidentChange] = ()
    """In the order in which they happened."""
    halt: Halt | None = None
    gauges: Callable[[], Mapping[tuple[str, str], float]] | None = field(default=None, compare=False, repr=False)
    """Gives the last window's `psi`, `median_shift`, `mean_ratio` and `null_share`, by measure and field."""
    applied: Sequence[IncidentRecords] = ()
    """One for each episode that applied to any of the records, whether it opened, went on or has closed since."""
    wait: Wait | None = field(default=None, compare=False)

    @cached_property
    def violations(self) -> Mapping[int, Sequence[Finding]]:
        """`findings` by row, ascending."""
        return dict(sorted(self.findings.by_row().items()))

    @cached_property
    def quarantined_mask(self) -> NDArray[np.bool_]:
        """For each of the `count` records, whether it is quarantined. It is shared, and so cannot be written to."""
        mask = np.zeros(self.count, np.bool_)
        for found, rows, _ in self.findings:
            if found.action.stops:
                mask[np.fromiter(rows, np.intp, len(rows))] = True
        mask.flags.writeable = False
        return mask

    @cached_property
    def quarantined_rows(self) -> set[int]:
        return self.findings.stopped_rows()

    def quarantined(self, row: int) -> bool:
        return row in self.quarantined_rows

    @cached_property
    def marks(self) -> Mapping[int, str]:
        """By row, the id of the first incident that marks a validated record."""
        ids: dict[int, str] = {}
        for found, rows, _ in reversed(self.findings.groups):
            if found.action is Action.MARK and found.incident:
                ids |= dict.fromkeys(set(rows) - self.quarantined_rows, found.incident)
        return ids

    @cached_property
    def defaults(self) -> Mapping[int, list[str]]:
        """By row, the fields that take their default if the record is validated."""
        fields: dict[int, dict[str, None]] = {}
        for found, rows, _ in self.findings:
            if found.action is Action.DEFAULT and found.field:
                for row in rows:
                    fields.setdefault(row, {})[found.field] = None
        return {row: list(names) for row, names in fields.items()}
