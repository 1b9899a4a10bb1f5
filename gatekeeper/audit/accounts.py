"""The fate of each source record, from its copies, the ledger and what retention may have removed."""

from collections.abc import Mapping, Sequence

from gatekeeper.audit.index import QUARANTINED, RELEASED, Copy, CopyKind, Index, SourceFingerprint, only_drops_headers
from gatekeeper.audit.reading import NO_END, AuditReading
from gatekeeper.audit.report import Account, AuditReport, Doubt, Fate
from gatekeeper.contract.model import Topics
from gatekeeper.errors import Outage
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.topic_settings import Retention, settings_of
from gatekeeper.state.checkpoint import Checkpoint
from gatekeeper.state.ledger import Ledger

_MAY_ALTER_VALUE = frozenset({CopyKind.DEFAULTED, CopyKind.REDRIVEN_WITH_DEFAULTS, CopyKind.FIXED})
_MOST_COPIES_NAMED = 10
_ACCOUNTS = {fate: Account(fate) for fate in Fate}


class Accountant:
    def __init__(
        self,
        connection: Connection,
        topics: Topics,
        progress: Mapping[int, Checkpoint],
        ledger: Ledger,
        reading: AuditReading,
        index: Index,
        report: AuditReport,
        now_ms: int,
    ) -> None:
        self._connection = connection
        self._topics = topics
        self._progress = progress
        self._ledger = ledger
        self._reading = reading
        self._index = index
        self._report = report
        self._now_ms = now_ms
        self._retentions: dict[str, Retention | None] = {}
        self._keys_read = self._copies_outrun_source = False

    def settle(self) -> None:
        report, reading = self._report, self._reading
        report.validated_from = {each: span.stop for each, span in reading.stored[self._topics.validated].items()}
        for original, copies in self._index.paired():
            for copy in copies:
                if copy.kind not in QUARANTINED and copy.at_offset < report.validated_from[copy.at_partition]:
                    report.validated_from[copy.at_partition] = copy.at_offset
            if account := self._of_record(original, copies) if original else self._of_orphans(copies):
                place = original or copies[0]
                report.add(self._topics.source, place.partition, place.offset, account)
        if self._copies_outrun_source:
            report.notes.append(
                f"Some copies name offsets past the end of {self._topics.source}. If it was deleted and made anew,"
                " the old topic's copies are among these findings, since its offsets have been used again."
            )

    def _of_record(self, original: SourceFingerprint, copies: Sequence[Copy]) -> Account:
        if fault := self._doubled(copies) or self._changed(original, copies) or self._reordered(copies):
            return fault
        for copy in copies:
            if copy.kind in RELEASED:
                return _ACCOUNTS[Fate.FIXED if copy.kind == CopyKind.FIXED else Fate.REDRIVEN]
            if copy.kind not in QUARANTINED:
                return _ACCOUNTS[Fate.VALIDATED if copy.value == original.value else Fate.DEFAULTED]
        entry = self._ledger.entry(original.partition, original.offset)
        if entry and entry.outcome.released:
            lost = self._fault(Fate.LOST, "it was released, but is not in the validated topic", copies)
            return self._gone_from_validated(original) or lost
        if entry or copies:
            return _ACCOUNTS[Fate(entry.outcome) if entry else Fate.WAITING]
        checkpoint = self._progress.get(original.partition)
        if checkpoint is None or original.offset >= checkpoint.next_offset:
            return _ACCOUNTS[Fate.PENDING]
        if self._before_first_run(original, checkpoint):
            return _ACCOUNTS[Fate.SKIPPED]
        lost = Account(Fate.LOST, "the gate has passed it, but it is in neither output topic")
        return self._gone_from_validated(original) or self._gone_from_quarantine(original) or lost

    def _of_orphans(self, copies: Sequence[Copy]) -> Account | None:
        """Copies that have no selected original. None where that is only because it lies outside the range of time."""
        reading, (partition, offset, *_) = self._reading, copies[0]
        if not any(reading.in_time(copy.timestamp_ms) for copy in copies):
            return None
        stored = reading.stored[self._topics.source][partition]
        self._copies_outrun_source |= offset >= stored.stop and not reading.by_time
        if offset >= stored.start:
            retention = self._retention(self._topics.source) if offset < stored.stop else None
            if offset >= stored.stop or (retention and not retention.compacted):
                detail = "it has a copy, but the source has no committed record there"
                return None if reading.by_time else self._fault(Fate.STRAY, detail, copies)
        return self._doubled(copies) or self._reordered(copies) or Account(Fate.UNVERIFIABLE, Doubt.SOURCE_GONE)

    def _doubled(self, copies: Sequence[Copy]) -> Account | None:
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

    def _changed(self, original: SourceFingerprint, copies: Sequence[Copy]) -> Account | None:
        for copy in copies:
            if parts := _differences(original, copy, copies):
                where = "quarantined" if copy.kind in QUARANTINED else "validated"
                return self._fault(Fate.CHANGED, f"its {where} copy differs in: {', '.join(parts)}", copies)
        return None

    def _reordered(self, copies: Sequence[Copy]) -> Account | None:
        for copy in copies:
            if copy.out_of_order:
                return self._fault(Fate.REORDERED, "its copy comes after that of a later record", copies)
        return None

    def _before_first_run(self, original: SourceFingerprint, checkpoint: Checkpoint) -> bool:
        """A checkpoint counts the records that it has judged, and those are the last ones before its offset."""
        reading, partition = self._reading, original.partition
        unread_at_most = max(0, checkpoint.next_offset - reading.source_spans[partition].stop)
        from_here_on = reading.judged_read[partition] - original.rank + unread_at_most
        outputs = (self._topics.validated, self._topics.quarantine)
        return from_here_on > checkpoint.state.seen and all(self._precedes_copies(original, each) for each in outputs)

    def _gone_from_validated(self, original: SourceFingerprint) -> Account | None:
        topic = self._topics.validated
        if self._may_have_expired(original, topic):
            return Account(Fate.UNVERIFIABLE, Doubt.COPY_EXPIRED)
        retention = self._retention(topic)
        if not retention or not retention.compacted:
            return None
        if not self._keys_read:
            self._reading.read_keys()
            self._keys_read = True
        replaced = original.tombstone or self._index.key_recurs(original)
        return Account(Fate.UNVERIFIABLE, Doubt.COPY_COMPACTED) if replaced else None

    def _gone_from_quarantine(self, original: SourceFingerprint) -> Account | None:
        """A quarantine is often empty, so its place there proves little. The record must be old enough too."""
        if not self._may_have_expired(original, self._topics.quarantine):
            return None
        retention = self._retention(self._topics.quarantine)
        if retention and not retention.limited_in_size:
            age_ms = self._now_ms - original.timestamp_ms
            if retention.kept_ms is None or age_ms < retention.kept_ms:
                return None
        return Account(Fate.UNVERIFIABLE, Doubt.COPY_EXPIRED)

    def _may_have_expired(self, original: SourceFingerprint, topic: str) -> bool:
        stored = self._reading.stored[topic]
        return stored[original.partition % len(stored)].start > 0 and self._precedes_copies(original, topic)

    def _precedes_copies(self, original: SourceFingerprint, topic: str) -> bool:
        return original.offset < self._reading.first_copied.get((topic, original.partition), NO_END)

    def _retention(self, topic: str) -> Retention | None:
        """Asked only once something is missing, so a clean audit needs neither the ACL nor a broker that answers."""
        if topic not in self._retentions:
            try:
                self._retentions[topic] = settings_of(self._connection, topic).retention
            except Outage as outage:
                self._retentions[topic] = None
                self._report.notes.append(f"Whether {topic} is compacted or expires is unknown. {outage.message}")
        return self._retentions[topic]

    def _fault(self, fate: Fate, detail: str, copies: Sequence[Copy]) -> Account:
        homes = (self._topics.validated, self._topics.quarantine)
        places = tuple(
            f"{homes[copy.kind in QUARANTINED]}/{copy.at_partition}/{copy.at_offset}"
            for copy in copies[:_MOST_COPIES_NAMED]
        )
        return Account(fate, detail, places)


def _differences(original: SourceFingerprint, copy: Copy, copies: Sequence[Copy]) -> list[str]:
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
