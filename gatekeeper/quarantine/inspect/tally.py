"""Counting quarantined records by what stopped them, in memory that does not grow with their number."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeVar
from zlib import crc32

from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.framing import SCHEMA_ID_HEADER, SchemaId
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.quarantine.entries import Entry
from gatekeeper.quarantine.inspect.details import WINDOW_MARK, finding_and_cause, sentences
from gatekeeper.quarantine.inspect.timeline import Timeline
from gatekeeper.state.ledger import Ledger, Outcome

WINDOW_REASONS = frozenset({Reason.FAIL_SHARE, Reason.NULL_SHARE, Reason.STUCK, Reason.DRIFT})
EPISODE_GAP_MS = 2 * 86_400_000
"""An id comes back whenever its cause does. After this long without a record, that counts as a new episode."""
MAX_EPISODES = 10
MAX_KINDS = 500
"""Field names come from producers' schemas. Beyond this many kinds, records are counted by their reason alone."""
MAX_LISTED = 20
_STRETCHES, _STRETCH_RECORDS, _STRETCH_OFFSETS = 12, 250, 10_000
_MARK = WINDOW_MARK.encode()
_Key = TypeVar("_Key")


class BrokenRule(NamedTuple):
    """The first violation of a record."""

    reason: Reason
    field: str | None = None
    rule: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.reason, self.rule or self.field)))


class OffsetSpan(NamedTuple):
    """Offsets of the quarantine topic that hold some of a group's records."""

    partition: int
    start: int
    stop: int
    records: int


@dataclass(frozen=True)
class ProblemTally:
    """One episode of an incident, or the records that have one breach and no incident. Groups add up."""

    incident: str | None
    breaches: Counter[BrokenRule]
    outcomes: Counter[Outcome]
    first_ms: int
    last_ms: int
    offsets: Mapping[int, tuple[int, int]]
    """The first and last, by source partition."""
    schema_ids: Counter[SchemaId]
    """Up to MAX_LISTED of the commonest."""
    guesses: Counter[str]
    """Likely causes, each with about how many records give it."""
    example: str
    """The detail of its earliest record."""
    timeline: Timeline
    stretches: tuple[OffsetSpan, ...]
    """A sample of where its records are, from which pages read values without reading everything."""

    @property
    def records(self) -> int:
        return self.breaches.total()

    @property
    def waiting(self) -> int:
        return self.records - self.outcomes.total()

    def plus(self, other: "ProblemTally") -> "ProblemTally":
        offsets = dict(self.offsets)
        for partition, (first, last) in other.offsets.items():
            known = offsets.get(partition, (first, last))
            offsets[partition] = min(first, known[0]), max(last, known[1])
        return ProblemTally(
            self.incident,
            self.breaches + other.breaches,
            self.outcomes + other.outcomes,
            min(self.first_ms, other.first_ms),
            max(self.last_ms, other.last_ms),
            offsets,
            _commonest(self.schema_ids + other.schema_ids),
            _commonest(self.guesses + other.guesses),
            min(self, other, key=lambda group: (group.first_ms, min(group.offsets.items()))).example,
            self.timeline.plus(other.timeline),
            _sampled([*self.stretches, *other.stretches]),
        )


class QuarantineTally:
    def __init__(self, ledger: Ledger) -> None:
        self.foreign = 0
        self._ledger = ledger
        self._kinds: set[tuple[str | None, BrokenRule]] = set()
        self._groups: dict[str | BrokenRule, list[ProblemTally]] = {}

    @property
    def groups(self) -> list[ProblemTally]:
        return [group for episodes in self._groups.values() for group in episodes]

    def add_foreign(self, count: int) -> None:
        self.foreign += count

    def add(self, entries: Sequence[Entry]) -> None:
        alike: defaultdict[object, list[Entry]] = defaultdict(list)
        incident, field, rule = gate_headers.INCIDENT, gate_headers.FIELD, gate_headers.RULE
        for entry in entries:
            text = entry.texts.get
            alike[text(incident), entry.reason, text(field), text(rule), entry.source_partition].append(entry)
        for same in alike.values():
            incident_id, breach = self._kind_of(same[0])
            for run in _episodes(same) if incident_id else [same]:
                self._enter(incident_id or breach, _counted(run, incident_id, breach, self._ledger))

    def _kind_of(self, entry: Entry) -> tuple[str | None, BrokenRule]:
        kind = entry.incident, BrokenRule(entry.reason, entry.field, entry.rule)
        if len(self._kinds) < MAX_KINDS:
            self._kinds.add(kind)
        if kind in self._kinds:
            return kind
        return entry.incident if entry.incident in self._groups else None, BrokenRule(entry.reason)

    def _enter(self, key: str | BrokenRule, group: ProblemTally) -> None:
        known = self._groups.get(key, [])
        near = [other for other in known if not group.incident or _gap_ms(other, group) <= EPISODE_GAP_MS]
        if not near and len(known) >= MAX_EPISODES:
            near = [min(known, key=lambda other: _gap_ms(other, group))]
        apart = [other for other in known if not any(other is each for each in near)]
        self._groups[key] = [*apart, reduce(ProblemTally.plus, [*near, group])]


def _episodes(entries: list[Entry]) -> Iterator[list[Entry]]:
    times_ms = [entry.time_ms for entry in entries]
    if max(times_ms) - min(times_ms) <= EPISODE_GAP_MS:
        yield entries
        return
    order = sorted(range(len(entries)), key=times_ms.__getitem__)
    starts = [at for at in range(1, len(order)) if times_ms[order[at]] - times_ms[order[at - 1]] > EPISODE_GAP_MS]
    edges = [0, *starts[-MAX_EPISODES:], len(order)]
    for number in range(len(edges) - 1):
        yield [entries[index] for index in sorted(order[edges[number] : edges[number + 1]])]


def _counted(entries: list[Entry], incident: str | None, breach: BrokenRule, ledger: Ledger) -> ProblemTally:
    """The entries are alike, and of one source partition."""
    partition = entries[0].source_partition
    times_ms, offsets = [entry.time_ms for entry in entries], [entry.source_offset for entry in entries]
    decided = (ledger.entry(partition, offset) for offset in offsets) if ledger.entries else ()
    pieces = [entries[start : start + _STRETCH_RECORDS] for start in range(0, len(entries), _STRETCH_RECORDS)]
    stretches = [OffsetSpan(each[0].partition, each[0].offset, each[-1].offset + 1, len(each)) for each in pieces]
    return ProblemTally(
        incident,
        Counter({breach: len(entries)}),
        Counter([found.outcome for found in decided if found]),
        min(times_ms),
        max(times_ms),
        {partition: (min(offsets), max(offsets))},
        _commonest(_schema_ids(entries)),
        _guesses(entries),
        entries[times_ms.index(min(times_ms))].detail,
        Timeline.of(times_ms, breach.reason in WINDOW_REASONS),
        _sampled(stretches),
    )


def _schema_ids(entries: list[Entry]) -> Counter[SchemaId]:
    """Reading a frame is slow, so one record stands for all that start with the same id."""
    starts = [
        value[:5] if (value := entry.message.value()) and not value[0] and SCHEMA_ID_HEADER not in entry.texts else row
        for row, entry in enumerate(entries)
    ]
    examples = dict(zip(starts, entries, strict=True))
    found: Counter[SchemaId] = Counter()
    for start, count in Counter(starts).items():
        if (schema_id := examples[start].schema_id) is not None:
            found[schema_id] += count
    return found


def _guesses(entries: list[Entry]) -> Counter[str]:
    """Taking a detail apart is slow, so one stands for all that end alike."""
    details = [entry.texts.get(gate_headers.DETAIL) or b"" for entry in entries]
    if entries[0].incident and _MARK in details[0]:
        endings = [detail.partition(_MARK)[2] for detail in details]
    else:
        endings = [detail.partition(b"; it ")[2] for detail in details]
    examples = dict(zip(endings, entries, strict=True))
    found: Counter[str] = Counter()
    for ending, count in Counter(endings).most_common(MAX_LISTED):
        for sentence in sentences(examples[ending].detail) if ending else ():
            if guess := finding_and_cause(sentence)[1]:
                found[guess] += count
    return found


def _sampled(stretches: list[OffsetSpan]) -> tuple[OffsetSpan, ...]:
    """Neighbours are joined. Keeping those of the least hash gives an even sample in whatever order they came."""
    joined: list[OffsetSpan] = []
    for each in sorted(stretches):
        last = joined[-1] if joined else None
        if (
            last
            and last.partition == each.partition
            and (each.start < last.stop or last.records + each.records <= _STRETCH_RECORDS)
            and each.stop - last.start <= _STRETCH_OFFSETS
        ):
            joined[-1] = last._replace(stop=max(last.stop, each.stop), records=last.records + each.records)
        else:
            joined.append(each)
    return tuple(sorted(sorted(joined, key=lambda each: crc32(b"%d/%d" % each[:2]))[:_STRETCHES]))


def _commonest(counts: Counter[_Key]) -> Counter[_Key]:
    return counts if len(counts) <= MAX_LISTED else Counter(dict(counts.most_common(MAX_LISTED)))


def _gap_ms(one: ProblemTally, other: ProblemTally) -> int:
    return max(one.first_ms - other.last_ms, other.first_ms - one.last_ms)
