"""What an audit finds: one account for each source record, and their sum."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

MAX_DISCREPANCIES = 1000
"""Of each kind. Records beyond these are still counted."""


class Fate(StrEnum):
    VALIDATED = "validated"  # It was forwarded as it was.
    DEFAULTED = "defaulted"  # It was forwarded with a default put in.
    REDRIVEN = "redriven"  # It was quarantined, and then released.
    FIXED = "fixed"  # It was quarantined, and then repaired and released.
    WAITING = "waiting"  # It is in quarantine.
    DISMISSED = "dismissed"  # Someone gave it up.
    SUPERSEDED = "superseded"  # A redrive passed it over, because its key has a later record.
    PENDING = "pending"  # It has no verdict yet.
    SKIPPED = "skipped"  # It is from before the group's first run, as with `--start latest`.
    UNVERIFIABLE = "unverifiable"  # Kafka no longer holds what would prove its fate.
    LOST = "lost"  # It should have a copy and has none, or the source deleted it before the gate came to it.
    DOUBLED = "doubled"  # It is twice in one output topic, or in both without a release.
    CHANGED = "changed"  # Its copy has another key, value, header, partition or timestamp.
    REORDERED = "reordered"  # Its copy comes after that of a later record, and was not released.
    STRAY = "stray"  # Not a source record: something in an output topic that is a copy of none.


DELIVERED = (Fate.VALIDATED, Fate.DEFAULTED, Fate.REDRIVEN, Fate.FIXED)
FAULTS = (Fate.LOST, Fate.DOUBLED, Fate.CHANGED, Fate.REORDERED, Fate.STRAY)


class Doubt(StrEnum):
    """Why a record is unverifiable."""

    SOURCE_GONE = "source_gone"  # It has a copy, but retention or compaction has removed the original.
    COPY_EXPIRED = "copy_expired"  # Its copy would lie in the part of an output topic that has been deleted.
    COPY_COMPACTED = "copy_compacted"  # The validated topic is compacted, and it is a tombstone or its key came again.


class Account(NamedTuple):
    fate: Fate
    detail: str = ""
    """A Doubt, or what is wrong. It names no offset, so that neighbours with one fault make one discrepancy."""
    copies: tuple[str, ...] = ()


@dataclass(frozen=True)
class Discrepancy:
    """Records in a row that have the same fault."""

    kind: Fate
    topic: str
    partition: int
    first_offset: int
    last_offset: int
    records: int
    detail: str
    copies: tuple[str, ...]
    """Where the copies of the first are, as `topic/partition/offset`."""


@dataclass(frozen=True)
class AuditedSpan:
    """The part of one source partition that was audited."""

    partition: int
    first_offset: int | None
    last_offset: int | None
    gate_offset: int | None
    """The first offset that has no verdict yet."""


@dataclass(frozen=True)
class AuditCoverage:
    expected: int
    delivered: int
    share: float
    min: float
    met: bool
    undecided: int
    """Records that are pending or unverifiable, and so may yet make up the difference."""


@dataclass
class AuditReport:
    counts: Counter[Fate] = field(default_factory=Counter)
    doubts: Counter[str] = field(default_factory=Counter)
    discrepancies: list[Discrepancy] = field(default_factory=list)
    spans: list[AuditedSpan] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    validated_from: dict[int, int] = field(default_factory=dict)
    """By partition, the offset of the validated topic that no copy of an audited record lies before."""
    _listed: Counter[Fate] = field(default_factory=Counter)
    _last_may_grow: bool = False
    """The record before belongs to the last discrepancy, so the next joins it if it has the same fault."""

    @property
    def records(self) -> int:
        return self.counts.total() - self.counts[Fate.STRAY]

    @property
    def faults(self) -> int:
        return sum(self.counts[fate] for fate in FAULTS)

    def add(self, topic: str, partition: int, offset: int, account: Account) -> None:
        fate, detail, copies = account
        self.counts[fate] += 1
        if fate is Fate.UNVERIFIABLE:
            self.doubts[detail] += 1
        last = self.discrepancies[-1] if self._last_may_grow else None
        if last and (last.kind, last.topic, last.partition, last.detail) == (fate, topic, partition, detail):
            self.discrepancies[-1] = replace(last, last_offset=offset, records=last.records + 1)
            return
        self._last_may_grow = fate in FAULTS and self._listed[fate] < MAX_DISCREPANCIES
        if self._last_may_grow:
            self._listed[fate] += 1
            self.discrepancies.append(Discrepancy(fate, topic, partition, offset, offset, 1, detail, copies))

    def add_deleted_unjudged(self, topic: str, partition: int, offsets: range) -> None:
        """Each offset counts as a lost record, though some may have been transaction markers."""
        count, detail = len(offsets), "deleted from the source before it was judged"
        self.counts[Fate.LOST] += count
        self.discrepancies.append(Discrepancy(Fate.LOST, topic, partition, offsets[0], offsets[-1], count, detail, ()))

    def end_discrepancy(self) -> None:
        self._last_may_grow = False

    def completeness(self, expected: int, least_share: float) -> AuditCoverage:
        delivered = sum(self.counts[fate] for fate in DELIVERED)
        share = delivered / expected if expected else 1.0
        undecided = self.counts[Fate.PENDING] + self.counts[Fate.UNVERIFIABLE]
        # 99.9% is a hair over 0.999 once it has been divided by 100.
        return AuditCoverage(expected, delivered, share, least_share, share >= least_share - 1e-12, undecided)
