"""Counting quarantined records by what stopped them and when, in memory that does not grow with their number."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from heapq import nlargest
from typing import NamedTuple, Self, TypeVar
from zlib import crc32

from gatekeeper.contract.model import Contract
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.guesses import Guess
from gatekeeper.findings.reasons import WINDOW_REASONS
from gatekeeper.formats.framing import ID_HEADERS, SchemaId
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.quarantine.entries import BrokenRule, QuarantineEntry, by_guesses, hide_sensitive
from gatekeeper.state.ledger import Ledger, Outcome

RECURRENCE_GAP_MS = 2 * 86_400_000
"""An id comes back whenever its cause does. Its records are counted apart where this long lies between them."""
MAX_RECURRENCES = 10
MAX_KINDS = 500
"""Field names come from producers' schemas. Beyond this many kinds, records are counted by their reason alone."""
MAX_LISTED = 20
MAX_BUCKETS = 60
_BUCKET_WIDTHS_S = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, *(86_400 * 2**n for n in range(40)))
"""Each divides the next, so that buckets merge exactly."""
SPAN_RECORDS, SPAN_OFFSETS = 250, 10_000
"""The most that one of a problem's sample spans has."""
_SAMPLE_SPANS = 12
_Key = TypeVar("_Key")
_GUID_FRAME = 1
"""The first byte of the one frame whose id is longer than its framing's usual prefix."""


class LikelyCause(NamedTuple):
    """A finding's guess, and the field that it is about."""

    field: str | None
    guess: Guess
    sentence: str

    @classmethod
    def in_findings(cls, findings: Iterable[Finding]) -> list[Self]:
        return [cls(each.field, each.guess, str(each.likely_cause)) for each in findings if each.guess]


class OffsetSpan(NamedTuple):
    """Offsets of the quarantine topic that hold some of a problem's records."""

    partition: int
    start: int
    stop: int
    records: int


@dataclass(frozen=True)
class Timeline:
    """Counts over time, in buckets that widen so that there are never many."""

    width_ms: int
    counts: Mapping[tuple[int, bool], int]
    """By the bucket's number, and by whether the records broke no rule of their own and were only held."""

    @classmethod
    def of(cls, times_ms: Sequence[int], held: bool) -> "Timeline":
        width_ms = bucket_width_ms(min(times_ms), max(times_ms), 0)
        counts = Counter([time_ms // width_ms for time_ms in times_ms])
        return cls(width_ms, {(bucket, held): count for bucket, count in counts.items()})

    def plus(self, other: "Timeline") -> "Timeline":
        starts_ms = [edge[0] * each.width_ms for each in (self, other) for edge in (min(each.counts), max(each.counts))]
        width_ms = bucket_width_ms(min(starts_ms), max(starts_ms), max(self.width_ms, other.width_ms))
        counts: Counter[tuple[int, bool]] = Counter()
        for each in (self, other):
            for (bucket, held), count in each.counts.items():
                counts[bucket * each.width_ms // width_ms, held] += count
        return Timeline(width_ms, counts)


@dataclass(frozen=True)
class ProblemTally:
    """The counts of an incident's records in one stretch of time, or of those that broke one rule in no incident."""

    incident: str | None
    rules: Counter[BrokenRule]
    outcomes: Counter[Outcome]
    first_ms: int
    last_ms: int
    offsets: Mapping[int, tuple[int, int]]
    """The first and last, by source partition."""
    schema_ids: Counter[SchemaId]
    """Up to MAX_LISTED of the commonest."""
    causes: Counter[LikelyCause]
    """The same, each with about how many records give it."""
    holding_incidents: Counter[str]
    """The same for every incident that holds its records, though their header names only the first."""
    example: Sequence[Finding]
    """Of the earliest record that waits, or else the earliest. Sensitive values are hidden, here and in the causes."""
    example_at: tuple[int, int, int]
    """That record's time, and its partition and offset in the source."""
    timeline: Timeline
    sample_spans: tuple[OffsetSpan, ...]
    """Where some of its records are, so that a page can show values without reading everything."""

    @property
    def records(self) -> int:
        return self.rules.total()

    @property
    def waiting(self) -> int:
        return self.records - self.outcomes.total()

    def plus(self, other: "ProblemTally") -> "ProblemTally":
        offsets = dict(self.offsets)
        for partition, (first, last) in other.offsets.items():
            known = offsets.get(partition, (first, last))
            offsets[partition] = min(first, known[0]), max(last, known[1])
        earliest = min(self, other, key=lambda tally: (not tally.waiting, tally.example_at))
        return ProblemTally(
            self.incident,
            self.rules + other.rules,
            self.outcomes + other.outcomes,
            min(self.first_ms, other.first_ms),
            max(self.last_ms, other.last_ms),
            offsets,
            commonest(self.schema_ids + other.schema_ids),
            commonest(self.causes + other.causes),
            commonest(self.holding_incidents + other.holding_incidents),
            earliest.example,
            earliest.example_at,
            self.timeline.plus(other.timeline),
            sampled_spans([*self.sample_spans, *other.sample_spans]),
        )


class QuarantineTally:
    """Takes a quarantine's records a chunk at a time, in any order, and keeps a `ProblemTally` for each problem."""

    def __init__(self, contract: Contract, ledger: Ledger) -> None:
        self.contract = contract
        self.ledger = ledger
        self.foreign = 0
        """How many records no gate of the contract's source wrote."""
        self._kinds: set[tuple[str | None, BrokenRule]] = set()
        self._incidents: set[str | None] = set()
        self._tallies: dict[str | BrokenRule, list[ProblemTally]] = {}

    @property
    def tallies(self) -> list[ProblemTally]:
        return [tally for recurrences in self._tallies.values() for tally in recurrences]

    def add_foreign(self, count: int) -> None:
        self.foreign += count

    def add(self, entries: Sequence[QuarantineEntry]) -> None:
        alike: defaultdict[object, list[QuarantineEntry]] = defaultdict(list)
        incident, field, rule = gate_headers.INCIDENT, gate_headers.FIELD, gate_headers.RULE
        for entry in entries:
            header = entry.headers.get
            partition = entry.source_partition
            waits = not (self.ledger.entries and self.ledger.entry(partition, entry.source_offset))
            alike[header(incident), entry.reason, header(field), header(rule), partition, waits].append(entry)
        for same in alike.values():
            incident_id, broken = self.kind_of(same[0].incident, same[0].broken)
            for run in _split_at_gaps(same) if incident_id else [same]:
                self.add_counted(self._count(run, incident_id, broken))

    def kind_of(self, incident: str | None, broken: BrokenRule) -> tuple[str | None, BrokenRule]:
        """Under which such records are counted: their own, unless there are too many kinds already."""
        if len(self._kinds) < MAX_KINDS:
            self._kinds.add((incident, broken))
            self._incidents.add(incident)
        if (incident, broken) in self._kinds:
            return incident, broken
        return incident if incident in self._incidents else None, BrokenRule(broken.reason)

    def add_counted(self, tally: ProblemTally) -> None:
        """Of records of one kind, with no gap between them that would part an incident's."""
        key = tally.incident or next(iter(tally.rules))
        known = self._tallies.get(key, [])
        near = [other for other in known if not tally.incident or _gap_ms(other, tally) <= RECURRENCE_GAP_MS]
        if not near and len(known) >= MAX_RECURRENCES:
            near = [min(known, key=lambda other: _gap_ms(other, tally))]
        apart = [other for other in known if not any(other is each for each in near)]
        self._tallies[key] = [*apart, reduce(ProblemTally.plus, [*near, tally])]

    def _count(self, entries: list[QuarantineEntry], incident: str | None, broken: BrokenRule) -> ProblemTally:
        """The entries have the same first violation and incident, are of one source partition, and all wait or none."""
        partition = entries[0].source_partition
        times_ms, offsets = [entry.time_ms for entry in entries], [entry.source_offset for entry in entries]
        decided = (self.ledger.entry(partition, offset) for offset in offsets) if self.ledger.entries else ()
        pieces = [entries[start : start + SPAN_RECORDS] for start in range(0, len(entries), SPAN_RECORDS)]
        spans = [OffsetSpan(each[0].partition, each[0].offset, each[-1].offset + 1, len(each)) for each in pieces]
        causes: Counter[LikelyCause] = Counter()
        holding: Counter[str] = Counter()
        for alike in nlargest(MAX_LISTED, by_guesses(entries), key=len):
            findings, count = shown_findings(entries[alike[-1]], self.contract), len(alike)
            causes.update(dict.fromkeys(LikelyCause.in_findings(findings), count))
            holding.update({each.incident: count for each in findings if each.incident})
        earliest = entries[times_ms.index(min(times_ms))]
        return ProblemTally(
            incident,
            Counter({broken: len(entries)}),
            Counter([found.outcome for found in decided if found]),
            min(times_ms),
            max(times_ms),
            {partition: (min(offsets), max(offsets))},
            commonest(Counter([each for each in schema_ids_of(entries) if each is not None])),
            commonest(causes),
            commonest(holding),
            shown_findings(earliest, self.contract),
            (earliest.time_ms, partition, earliest.source_offset),
            Timeline.of(times_ms, broken.reason in WINDOW_REASONS),
            sampled_spans(spans),
        )


def shown_findings(entry: QuarantineEntry, contract: Contract) -> list[Finding]:
    return [hide_sensitive(each, contract) for each in entry.findings(contract).findings]


def _split_at_gaps(entries: list[QuarantineEntry]) -> Iterator[list[QuarantineEntry]]:
    times_ms = [entry.time_ms for entry in entries]
    if max(times_ms) - min(times_ms) <= RECURRENCE_GAP_MS:
        yield entries
        return
    order = sorted(range(len(entries)), key=times_ms.__getitem__)
    starts = [at for at in range(1, len(order)) if times_ms[order[at]] - times_ms[order[at - 1]] > RECURRENCE_GAP_MS]
    edges = [0, *starts[-MAX_RECURRENCES:], len(order)]
    for number in range(len(edges) - 1):
        yield [entries[index] for index in sorted(order[edges[number] : edges[number + 1]])]


def schema_ids_of(entries: Sequence[QuarantineEntry]) -> list[SchemaId | None]:
    """Reading a frame is slow, so one record stands for all that start with the same id."""
    starts = [
        value[: entry.framing.prefix_bytes]
        if (value := entry.message.value()) and value[0] != _GUID_FRAME and ID_HEADERS.isdisjoint(entry.headers)
        else row
        for row, entry in enumerate(entries)
    ]
    found = {start: entry.schema_id for start, entry in dict(zip(starts, entries, strict=True)).items()}
    return [found[start] for start in starts]


def sampled_spans(spans: list[OffsetSpan]) -> tuple[OffsetSpan, ...]:
    """Neighbours are joined. Keeping those of the least hash gives an even sample in whatever order they came."""
    joined: list[OffsetSpan] = []
    for each in sorted(spans):
        last = joined[-1] if joined else None
        if (
            last
            and last.partition == each.partition
            and (each.start < last.stop or last.records + each.records <= SPAN_RECORDS)
            and each.stop - last.start <= SPAN_OFFSETS
        ):
            joined[-1] = last._replace(stop=max(last.stop, each.stop), records=last.records + each.records)
        else:
            joined.append(each)
    return tuple(sorted(sorted(joined, key=lambda each: crc32(b"%d/%d" % each[:2]))[:_SAMPLE_SPANS]))


def commonest(counts: Counter[_Key]) -> Counter[_Key]:
    return counts if len(counts) <= MAX_LISTED else Counter(dict(counts.most_common(MAX_LISTED)))


def _gap_ms(one: ProblemTally, other: ProblemTally) -> int:
    return max(one.first_ms - other.last_ms, other.first_ms - one.last_ms)


def bucket_width_ms(first_ms: int, last_ms: int, least_ms: int) -> int:
    widths_ms = (seconds * 1000 for seconds in _BUCKET_WIDTHS_S)
    return next(ms for ms in widths_ms if ms >= least_ms and last_ms // ms - first_ms // ms < MAX_BUCKETS)
