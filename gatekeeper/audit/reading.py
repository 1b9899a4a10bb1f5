"""Reading the source and both output topics into an audit's index, as they stood at one moment."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from gatekeeper.audit.fingerprints import (
    RELEASED,
    CopyFingerprint,
    CopyKind,
    FingerprintIndex,
    SourceFingerprint,
    fingerprints,
    header_fingerprints,
)
from gatekeeper.audit.report import Account, AuditReport, Fate
from gatekeeper.contract.model import Topics
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.log_reader import LogReader, topic_missing
from gatekeeper.kafka.records import LOG_APPEND_TIME, Message, headers_of, number
from gatekeeper.quarantine.entries import Selection, read_entries

NO_END = 2**63 - 1
_SOURCE = re.compile(rb"([^/]+)/(\d{1,9})/(\d{1,18})")
_CLOCK_SKEW_MS = 60_000
_LEAD_IN_OFFSETS = 200
"""Read before a range's first copy. An earlier copy shows that a missing one was neither skipped nor expired."""
_WITHOUT_SOURCE = Account(Fate.STRAY, f"it has no {gate_headers.SOURCE} header, so it did not come through a gate")


class AuditReader:
    """Make one after reading the gate's position and the ledger, so that it sees every copy that those imply."""

    def __init__(
        self, reader: LogReader, topics: Topics, wanted: Mapping[int, range], times: Selection, index: FingerprintIndex
    ) -> None:
        """`wanted` are offsets of the source, by partition. Of `times`, only `since_ms` and `until_ms` count."""
        self._reader = reader
        self._topics = topics
        self._wanted = wanted
        self._times = times
        self._index = index
        # The outputs go first, so that every copy that is read has its original before the source's end. Their ends
        # are high watermarks, since a transaction's markers reach its topics one by one.
        self.stored = {topic: reader.stored(topic, stable=False) for topic in (topics.validated, topics.quarantine)}
        self.stored[topics.source] = reader.stored(topics.source)
        for missing in (topic for topic, spans in self.stored.items() if not spans):
            raise topic_missing(missing)
        self.source_spans = self._source_spans()
        self.selected: dict[int, range] = {}
        """From the first source record that was selected to the last."""
        self.judged_read: Counter[int] = Counter()
        """How many records were read that lie before the gate's position."""
        self.first_copied: dict[tuple[str, int], int] = {}
        """By output topic and source partition, the lowest source offset among the copies that a verdict wrote."""
        self.restamped = False
        """The validated topic gives records timestamps of its own."""
        self._earliest_ms: dict[int, int] = {}
        self._previous_offsets: dict[tuple[str, int, int], int] = {}
        self._validated_spans: dict[int, range] = {}

    @property
    def by_time(self) -> bool:
        return self._times.since_ms is not None or self._times.until_ms is not None

    def in_time(self, timestamp_ms: int | None) -> bool:
        if timestamp_ms is None:
            return not self.by_time
        since_ms, until_ms = self._times.since_ms, self._times.until_ms
        return (since_ms is None or timestamp_ms >= since_ms) and (until_ms is None or timestamp_ms < until_ms)

    def read_source(self, positions: Mapping[int, int]) -> None:
        ranks: Counter[int] = Counter()
        for chunk in self._reader.read(self._topics.source, self.source_spans):
            by_partition: defaultdict[int, list[SourceFingerprint]] = defaultdict(list)
            for message in chunk:
                partition, offset = number(message.partition()), number(message.offset())
                stamp_ms, value = message.timestamp()[1], message.value()
                if self.in_time(stamp_ms):
                    prints = fingerprints(message.key(), value, headers_of(message))
                    original = SourceFingerprint(partition, offset, ranks[partition], *prints, stamp_ms, value is None)
                    by_partition[partition].append(original)
                ranks[partition] += 1
                self.judged_read[partition] += offset < positions.get(partition, 0)
            for partition, rows in by_partition.items():
                self._index.add_originals(rows)
                first = self.selected[partition].start if partition in self.selected else rows[0].offset
                self.selected[partition] = range(first, rows[-1].offset + 1)
                earliest_ms = min(row.timestamp_ms for row in rows)
                self._earliest_ms[partition] = min(earliest_ms, self._earliest_ms.get(partition, NO_END))

    def read_validated(self, report: AuditReport) -> None:
        """A record that names no source goes straight into the report."""
        topic = self._topics.validated
        self._validated_spans = self._spans_of_validated()
        every_offset = all(span == range(NO_END) for span in self._wanted.values())
        for chunk in self._reader.read(topic, self._validated_spans):
            copies = []
            for message in chunk:
                if copy := self._copy_in_validated(message):
                    copies.append(copy)
                elif every_offset and self.in_time(message.timestamp()[1]) and not _source_of(message):
                    report.add(topic, number(message.partition()), number(message.offset()), _WITHOUT_SOURCE)
                    continue
                report.end_discrepancy()
            self._index_copies(topic, copies)

    def read_quarantine(self) -> None:
        """It is read whole: its timestamps are those of the verdicts, so they cannot narrow it to a range."""
        topic = self._topics.quarantine
        for entries in read_entries(self._reader, self._topics, spans=self.stored[topic]):
            copies = [
                CopyFingerprint(
                    entry.source_partition,
                    entry.source_offset,
                    int(CopyKind.POINTER if entry.is_pointer else CopyKind.QUARANTINED),
                    entry.partition,
                    entry.offset,
                    *fingerprints(entry.key, entry.message.value(), headers),
                    entry.timestamp_ms,
                    header_fingerprints(headers),
                )
                for entry, headers in ((entry, entry.own_headers) for entry in entries)
            ]
            self._index_copies(topic, copies)

    def read_keys(self) -> None:
        """Note what could make compaction remove a copy: a later copy of its key, or a later tombstone."""
        for chunk in self._reader.read(self._topics.validated, self._validated_spans):
            copies = filter(None, map(self._copy_in_validated, chunk))
            self._index.note_keys((c.partition, c.key, NO_END if c.kind in RELEASED else c.offset) for c in copies)
        stored = self.stored[self._topics.source]
        to_the_end = {each: range(span.start, stored[each].stop) for each, span in self.source_spans.items()}
        for chunk in self._reader.read(self._topics.source, to_the_end):
            tombstones = (message for message in chunk if message.value() is None)
            self._index.note_keys((number(m.partition()), hash(m.key()), number(m.offset())) for m in tombstones)

    def _index_copies(self, topic: str, copies: list[CopyFingerprint]) -> None:
        self._index.add_copies([copy for copy in self._marking_disorder(topic, copies) if self._is_audited(copy)])

    def _marking_disorder(self, topic: str, copies: list[CopyFingerprint]) -> Iterator[CopyFingerprint]:
        """Each is compared with the one before it alone, so that one misplaced record is one discrepancy."""
        for copy in copies:
            if copy.kind in RELEASED:
                yield copy
                continue
            lane, home = (topic, copy.at_partition, copy.partition), (topic, copy.partition)
            previous, self._previous_offsets[lane] = self._previous_offsets.get(lane, -1), copy.offset
            if copy.offset < self.first_copied.get(home, NO_END):
                self.first_copied[home] = copy.offset
            yield copy._replace(out_of_order=True) if previous > copy.offset else copy

    def _is_audited(self, copy: CopyFingerprint) -> bool:
        return copy.offset in self._wanted.get(copy.partition, ()) and (
            copy.offset in self.selected.get(copy.partition, ()) or self.in_time(copy.timestamp_ms)
        )

    def _copy_in_validated(self, message: Message) -> CopyFingerprint | None:
        headers = headers_of(message) or []
        texts = dict(headers)
        source = _SOURCE.fullmatch(texts.get(gate_headers.SOURCE) or b"")
        if not source or source[1] != self._topics.source.encode():
            return None
        kind = CopyKind.DEFAULTED if gate_headers.DEFAULTED in texts else CopyKind.VALIDATED
        # Where the source is another gate's output, its marks come along. They name that gate's quarantine.
        if (texts.get(gate_headers.REDRIVEN) or b"").startswith(f"{self._topics.quarantine}/".encode()):
            unfixed = CopyKind.REDRIVEN_WITH_DEFAULTS if kind is CopyKind.DEFAULTED else CopyKind.REDRIVEN
            kind = CopyKind.FIXED if gate_headers.FIXED in texts else unfixed
        clock, stamp_ms = message.timestamp()
        self.restamped |= clock == LOG_APPEND_TIME
        return CopyFingerprint(
            int(source[2]),
            int(source[3]),
            int(kind),
            number(message.partition()),
            number(message.offset()),
            *fingerprints(message.key(), message.value(), headers),
            None if clock == LOG_APPEND_TIME else stamp_ms,
            header_fingerprints(headers) if kind in RELEASED else b"",
        )

    def _source_spans(self) -> dict[int, range]:
        """Timestamps need not be in order, so a range of time has a first offset but no last."""
        stored, spans = self.stored[self._topics.source], {}
        for partition, wanted in self._wanted.items():
            span = stored[partition]
            if self._times.since_ms is not None:
                span = range(self._first_at(self._topics.source, partition, self._times.since_ms), span.stop)
            spans[partition] = range(max(span.start, wanted.start), min(span.stop, wanted.stop))
        return spans

    def _spans_of_validated(self) -> dict[int, range]:
        """A copy keeps its timestamp, which says where to start. Each span runs to the end, where doubles may lie."""
        topic, source = self._topics.validated, self.stored[self._topics.source]
        spans = {each: span for each, span in self.stored[topic].items() if each in self._wanted or each not in source}
        for partition in spans.keys() & self._wanted.keys():
            stored, since_ms = spans[partition], self._times.since_ms
            # Copies whose originals are gone may have any timestamp.
            if since_ms is None and self._wanted[partition].start <= source[partition].start:
                continue
            earliest_ms = min(self._earliest_ms.get(partition, NO_END), NO_END if since_ms is None else since_ms)
            if earliest_ms == NO_END:
                spans[partition] = range(stored.stop, stored.stop)
            elif earliest_ms > _CLOCK_SKEW_MS:
                first = self._first_at(topic, partition, earliest_ms - _CLOCK_SKEW_MS)
                spans[partition] = range(max(stored.start, first - _LEAD_IN_OFFSETS), stored.stop)
        return spans

    def _first_at(self, topic: str, partition: int, timestamp_ms: int) -> int:
        stored = self.stored[topic][partition]
        found = self._reader.at_time(topic, [partition], timestamp_ms)[partition]
        # The demo's broker has no index of times, and says that even 1970 is still to come.
        if found >= stored.stop and self._reader.at_time(topic, [partition], 0)[partition] >= stored.stop:
            return stored.start
        return min(found, stored.stop)


def _source_of(message: Message) -> re.Match[bytes] | None:
    return _SOURCE.fullmatch(dict(headers_of(message) or ()).get(gate_headers.SOURCE) or b"")
