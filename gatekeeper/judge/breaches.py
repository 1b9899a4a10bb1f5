"""The violations of many records, kept by rule and not by record, so that a million alike cost little more than one."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from gatekeeper.findings.reasons import REASON_RANK, Action, Reason


class Violation(NamedTuple):
    reason: Reason
    action: Action
    detail: str
    field: str | None = None
    rule: str | None = None
    incident: str | None = None


def rank(violation: Violation) -> tuple[bool, int]:
    """Those that stop a record come first, in the order of the reasons."""
    return not violation.action.stops, REASON_RANK[violation.reason]


def in_order(violations: Iterable[Violation]) -> list[Violation]:
    return sorted(violations, key=rank)


class Breach(NamedTuple):
    """Violations that differ at most in their detail."""

    kind: Violation
    rows: Sequence[int]
    """Ascending, and each only once."""
    details: Sequence[str]

    def violation(self, place: int) -> Violation:
        reason, action, _, name, rule, incident = self.kind
        return Violation(reason, action, self.details[place], name, rule, incident)


def places_within(ascending: Sequence[int], span: range) -> slice:
    return slice(bisect_left(ascending, span.start), bisect_left(ascending, span.stop))


@dataclass
class Breaches:
    """A record's violations are in the order of the breaches that have its row."""

    _found: list[Breach] = field(default_factory=list)

    def __iter__(self) -> Iterator[Breach]:
        return iter(self._found)

    def add(self, violation: Violation, rows: Sequence[int], details: Sequence[str] | None = None) -> None:
        """Without `details`, all the rows have that of the violation."""
        if rows:
            self._found.append(Breach(violation._replace(detail=""), rows, details or [violation.detail] * len(rows)))

    def add_each(self, violations: Iterable[tuple[int, Violation]]) -> None:
        """Violations of any kinds, each with its row."""
        alike: defaultdict[tuple[object, ...], list[tuple[int, Violation]]] = defaultdict(list)
        for _, of_row in groupby(sorted(violations, key=itemgetter(0)), itemgetter(0)):
            # Sorting by the turn that each had in its row keeps every row's own order.
            for turn, pair in enumerate(of_row):
                alike[turn, pair[1][:2], pair[1][3:]].append(pair)
        for key in sorted(alike, key=itemgetter(0)):
            pairs = alike[key]
            self.add(pairs[0][1], [row for row, _ in pairs], [violation.detail for _, violation in pairs])

    def within(self, span: range) -> "Breaches":
        """Those of some rows, numbered from the first of them."""
        kept, first = [], span.start
        for kind, rows, details in self._found:
            places = places_within(rows, span)
            if own := rows[places]:
                kept.append(Breach(kind, [row - first for row in own] if first else own, details[places]))
        return Breaches(kept)

    def ranked(self) -> "Breaches":
        return Breaches(sorted(self._found, key=lambda breach: rank(breach.kind)))

    def stopped_rows(self) -> set[int]:
        return set().union(*(breach.rows for breach in self._found if breach.kind.action.stops))

    def of_row(self, row: int) -> list[Violation]:
        return self.within(range(row, row + 1)).by_row()[0]

    def by_row(self) -> defaultdict[int, list[Violation]]:
        violations = defaultdict(list)
        for breach in self._found:
            for place, row in enumerate(breach.rows):
                violations[row].append(breach.violation(place))
        return violations
