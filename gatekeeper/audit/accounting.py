"""Finding the fate of each source record, from its copies, the ledger and what retention may have removed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gatekeeper.audit.fingerprints import (
    QUARANTINED,
    RELEASED,
    CopyFingerprint,
    CopyKind,
    FingerprintIndex,
    SourceFingerprint,
    only_drops_headers,
    temporary_index,
)
from gatekeeper.audit.reading import NO_END, AuditReader
from gatekeeper.audit.report import Account, AuditedSpan, AuditReport, Doubt, Fate
from gatekeeper.contract.model import Topics
from gatekeeper.errors import Outage, UnusableInput
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.topic_settings import Retention, settings_of
from gatekeeper.quarantine.entries import EVERYTHING, Selection
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.ledger import Ledger, Outcome
from gatekeeper.state.topic import StateTopic

_MAY_ALTER_VALUE = frozenset({CopyKind.DEFAULTED, CopyKind.REDRIVEN_WITH_DEFAULTS, CopyKind.FIXED})
_MOST_COPIES_NAMED = 10
_ACCOUNTS = {fate: Account(fate) for fate in Fate}


def gate_progress(reader: LogReader, topics: Topics, group: str) -> dict[int, Checkpoint]:
    """Where the group's gates have got to. It is committed with their records, so it never runs ahead of them."""
    state_topic = StateTopic(reader, topics.state, group)
    stored = state_topic.read(reader.partitions(topics.source), settled=False)
    found = {each: progress for each, own in stored.items() if (progress := state_topic.progress(each, own))}
    if not found:
        hint = "give the --group that `gatekeeper run` was given; a shadow leaves nothing to go by"
        raise UnusableInput(f"no gate of the group {group} has worked on {topics.source}", hint)
    return found


def audit(connection: Connection, topics: Topics, group: str, selection: Selection, now_ms: int) -> AuditReport:
    """Only the selection's times, partitions and offsets are used."""
    with LogReader(connection, group) as reader:
        partitions = reader.partitions(topics.source)
        if unknown := sorted(selection.partitions.difference(partitions)):
            raise UnusableInput(f"{topics.source} has no partition {unknown[0]}", f"it has 0 to {partitions[-1]}")
        stop = NO_END if selection.last_offset is None else min(NO_END, selection.last_offset + 1)
        wanted = dict.fromkeys(sorted(selection.partitions or partitions), range(selection.first_offset or 0, stop))
        progress = gate_progress(reader, topics, group)
        return audit_offsets(connection, reader, topics, progress, wanted, now_ms, selection)


def audit_offsets(
    connection: Connection,
    reader: LogReader,
    topics: Topics,
    progress: Mapping[int, Checkpoint],
    wanted: Mapping[int, range],
    now_ms: int,
    times: Selection = EVERYTHING,
) -> AuditReport:
    """Audit the `wanted` offsets of each source partition. Read `progress` first, so that its copies are all seen."""
    report = AuditReport()
    ledger = Ledger.load(reader, topics)
    with temporary_index() as index:
        reading = AuditReader(reader, topics, wanted, times, index)
        reading.read_source({each: checkpoint.next_offset for each, checkpoint in progress.items()})
        reading.read_validated(report)
        reading.read_quarantine()
        _Accountant(connection, topics, progress, ledger, reading, index, report, now_ms).account_for_all()
    source = reading.stored[topics.source]
    for partition, span in wanted.items():
        selected, start = reading.selected.get(partition), source[partition].start
        gate_offset = progress[partition].next_offset if partition in progress else None
        first, last = (selected[0], selected[-1]) if selected else (None, None)
        report.spans.append(AuditedSpan(partition, first, last, gate_offset))
        if gate_offset is not None and (gone := range(max(gate_offset, span.start), min(start, span.stop))):
            report.add_deleted_unjudged(topics.source, partition, gone)
    if any(wanted[each].start < read.start == source[each].start for each, read in reading.source_spans.items()):
        report.notes.append(f"{topics.source} has deleted its oldest records. Those that left no copy are not counted.")
    if reading.restamped:
        report.notes.append(f"{topics.validated} uses LogAppendTime, so timestamps were not compared.")
    return report


@dataclass
class _Accountant:
    connection: Connection
    topics: Topics
    progress: Mapping[int, Checkpoint]
    ledger: Ledger
    reading: AuditReader
    index: FingerprintIndex
    report: AuditReport
    now_ms: int
    _retentions: dict[str, Retention | None] = field(default_factory=dict)
    _keys_read: bool = False
    _copies_outrun_source: bool = False

    def account_for_all(self) -> None:
        report, reading = self.report, self.reading
        report.validated_from = {each: span.stop for each, span in reading.stored[self.topics.validated].items()}
        for original, copies in self.index.paired():
            for copy in copies:
                if copy.kind not in QUARANTINED and copy.at_offset < report.validated_from[copy.at_partition]:
                    report.validated_from[copy.at_partition] = copy.at_offset
            if account := self._of_record(original, copies) if original else self._of_copies_alone(copies):
                place = original or copies[0]
                report.add(self.topics.source, place.partition, place.offset, account)
        if self._copies_outrun_source:
            report.notes.append(
                f"Some copies name offsets past the end of {self.topics.source}. If it was deleted and made anew,"
                " the old topic's copies are among these findings, since its offsets have been used again."
            )

    def _of_record(self, original: SourceFingerprint, copies: Sequence[CopyFingerprint]) -> Account:
        if fault := self._doubled(copies) or self._changed(original, copies) or self._reordered(copies):
            return fault
        for copy in copies:
            if copy.kind in RELEASED:
                return _ACCOUNTS[Fate.FIXED if copy.kind == CopyKind.FIXED else Fate.REDRIVEN]
            if copy.kind not in QUARANTINED:
                return _ACCOUNTS[Fate.VALIDATED if copy.value == original.value else Fate.DEFAULTED]
        entry = self.ledger.entry(original.partition, original.offset)
        if entry and entry.outcome in (Outcome.REDRIVEN, Outcome.FIXED):
            lost = self._fault(Fate.LOST, "it was released, but is not in the validated topic", copies)
            return self._gone_from_validated(original) or lost
        if entry or copies:
            return _ACCOUNTS[Fate(entry.outcome) if entry else Fate.WAITING]
        checkpoint = self.progress.get(original.partition)
        if checkpoint is None or original.offset >= checkpoint.next_offset:
            return _ACCOUNTS[Fate.PENDING]
        if self._before_first_run(original, checkpoint):
            return _ACCOUNTS[Fate.SKIPPED]
        lost = Account(Fate.LOST, "the gate has passed it, but it is in neither output topic")
        return self._gone_from_validated(original) or self._gone_from_quarantine(original) or lost

    def _of_copies_alone(self, copies: Sequence[CopyFingerprint]) -> Account | None:
        """Copies that have no selected original. None where that is only because it lies outside the range of time."""
        reading, (partition, offset, *_) = self.reading, copies[0]
        if not any(reading.in_time(copy.timestamp_ms) for copy in copies):
            return None
        stored = reading.stored[self.topics.source][partition]
        self._copies_outrun_source |= offset >= stored.stop and not reading.by_time
        if offset >= stored.start:
            retention = self._retention(self.topics.source) if offset < stored.stop else None
            if offset >= stored.stop or (retention and not retention.compacted):
                detail = "it has a copy, but the source has no committed record there"
                return None if reading.by_time else self._fault(Fate.STRAY, detail, copies)
        return self._doubled(copies) or self._reordered(copies) or Account(Fate.UNVERIFIABLE, Doubt.SOURCE_GONE)

    def _doubled(self, copies: Sequence[CopyFingerprint]) -> Account | None:
        if len(copies) < 2:
            return None
        quarantined = sum(copy.kind in QUARANTINED for copy in copies)
        if len(copies) - quarantined > 1:
            return self._fault(Fate.DOUBLED, "it is in the validated topic more than once", copies)
        if quarantined > 1:
            return self._fault(Fate.DOUBLED, "it is in the quarantine topic more than once", copies)
        if not any(copy.kind in RELEASED for copy in copies):
            return self._fault(Fate.DOUBLED, "it is in both output topics, and was not released", copies)
        return None

    def _changed(self, original: SourceFingerprint, copies: Sequence[CopyFingerprint]) -> Account | None:
        for copy in copies:
            if parts := _differences(original, copy, copies):
                where = "quarantined" if copy.kind in QUARANTINED else "validated"
                return self._fault(Fate.CHANGED, f"its {where} copy differs in: {', '.join(parts)}", copies)
        return None

    def _reordered(self, copies: Sequence[CopyFingerprint]) -> Account | None:
        for copy in copies:
            if copy.out_of_order:
                return self._fault(Fate.REORDERED, "its copy comes after that of a later record", copies)
        return None

    def _before_first_run(self, original: SourceFingerprint, checkpoint: Checkpoint) -> bool:
        """Whether more records lie between this one and the gate's offset than the gate has ever judged."""
        reading, partition = self.reading, original.partition
        unread_at_most = max(0, checkpoint.next_offset - reading.source_spans[partition].stop)
        from_here_on = reading.judged_read[partition] - original.rank + unread_at_most
        outputs = (self.topics.validated, self.topics.quarantine)
        return from_here_on > checkpoint.state.seen and all(self._precedes_copies(original, each) for each in outputs)

    def _gone_from_validated(self, original: SourceFingerprint) -> Account | None:
        """The account of a record whose missing copy retention or compaction may have removed."""
        topic = self.topics.validated
        if self._may_have_expired(original, topic):
            return Account(Fate.UNVERIFIABLE, Doubt.COPY_EXPIRED)
        retention = self._retention(topic)
        if not retention or not retention.compacted:
            return None
        if not self._keys_read:
            self.reading.read_keys()
            self._keys_read = True
        replaced = original.tombstone or self.index.has_later_record_of_key(original)
        return Account(Fate.UNVERIFIABLE, Doubt.COPY_COMPACTED) if replaced else None

    def _gone_from_quarantine(self, original: SourceFingerprint) -> Account | None:
        """A quarantine is often empty, so coming before its first copy proves little. The record must be old too."""
        if not self._may_have_expired(original, self.topics.quarantine):
            return None
        retention = self._retention(self.topics.quarantine)
        if retention and not retention.limited_in_size:
            age_ms = self.now_ms - original.timestamp_ms
            if retention.kept_ms is None or age_ms < retention.kept_ms:
                return None
        return Account(Fate.UNVERIFIABLE, Doubt.COPY_EXPIRED)

    def _may_have_expired(self, original: SourceFingerprint, topic: str) -> bool:
        stored = self.reading.stored[topic]
        return stored[original.partition % len(stored)].start > 0 and self._precedes_copies(original, topic)

    def _precedes_copies(self, original: SourceFingerprint, topic: str) -> bool:
        return original.offset < self.reading.first_copied.get((topic, original.partition), NO_END)

    def _retention(self, topic: str) -> Retention | None:
        """Asked only once something is missing, so a clean audit needs neither the ACL nor a broker that answers."""
        if topic not in self._retentions:
            try:
                self._retentions[topic] = settings_of(self.connection, topic).retention
            except Outage as outage:
                self._retentions[topic] = None
                self.report.notes.append(f"Whether {topic} is compacted or expires is unknown. {outage.message}")
        return self._retentions[topic]

    def _fault(self, fate: Fate, detail: str, copies: Sequence[CopyFingerprint]) -> Account:
        homes = (self.topics.validated, self.topics.quarantine)
        places = tuple(
            f"{homes[copy.kind in QUARANTINED]}/{copy.at_partition}/{copy.at_offset}"
            for copy in copies[:_MOST_COPIES_NAMED]
        )
        return Account(fate, detail, places)


def _differences(original: SourceFingerprint, copy: CopyFingerprint, copies: Sequence[CopyFingerprint]) -> list[str]:
    parts = []
    if copy.kind != CopyKind.POINTER:
        if copy.key != original.key:
            parts.append("key")
        if copy.value != original.value and copy.kind not in _MAY_ALTER_VALUE:
            parts.append("value")
        if copy.headers != original.headers and original.headers is not None:
            held = (each for each in copies if each.kind == CopyKind.QUARANTINED)
            if copy.kind not in RELEASED or not all(only_drops_headers(copy, each) for each in held):
                parts.append("headers")
    if copy.at_partition != original.partition and copy.kind not in QUARANTINED:
        parts.append("partition")
    # Kafka's client cannot write a timestamp of 0, and puts the present time in its place.
    if copy.timestamp_ms not in (original.timestamp_ms, None) and original.timestamp_ms > 0:
        parts.append("timestamp")
    return parts
