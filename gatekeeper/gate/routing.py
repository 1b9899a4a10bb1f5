"""Records and their verdicts to what is written, with the headers that say why."""

from collections.abc import Collection, Iterator
from functools import cache, partial
from itertools import compress

from gatekeeper.contract.model import Contract, Topics
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.decoder import Decoder
from gatekeeper.formats.framing import Framed
from gatekeeper.judge.verdicts import Verdicts
from gatekeeper.kafka.headers import (
    CONTRACT,
    DEFAULTED,
    DETAIL,
    FIELD,
    INCIDENT,
    MAX_DETAIL_BYTES,
    MAX_HEADER_BYTES,
    REASON,
    RULE,
    SOURCE,
    TIMESTAMP,
    VERDICT_HEADERS,
    another_trip,
    bounded,
    merged,
)
from gatekeeper.kafka.records import Copies, Copy, Headers, Records

_Cause = tuple[Reason, str | None, str | None]
"""A violation's reason, field and rule."""


class Router:
    def __init__(self, contract: Contract, topics: Topics, decoder: Decoder, quarantine_partitions: int) -> None:
        self._label = contract.label
        self._topics = topics
        self._decoder = decoder
        self._quarantine_partitions = quarantine_partitions

    def route(self, partition: int, records: Records, verdicts: Verdicts, oversized: Collection[int]) -> list[Copies]:
        """A copy of each record that has a verdict, in their order within each topic."""
        place = f"{self._topics.source}/{partition}/".encode() + b"%d"
        validated = partial(_validated, place, self._amended(records, verdicts), verdicts)
        quarantined = partial(self._quarantined, place, records, verdicts, oversized)
        return [
            Copies(self._topics.validated, partition, partition, validated),
            Copies(self._topics.quarantine, partition % self._quarantine_partitions, partition, quarantined),
        ]

    def _amended(self, records: Records, verdicts: Verdicts) -> Records:
        """With defaults put in and marked, and without the headers of an earlier verdict."""
        defaulted = {row: fields for row, fields in verdicts.defaults.items() if not verdicts.quarantined(row)}
        if not defaulted and not records.marked:
            return records
        amended = records[:]
        if records.marked:
            amended.headers[:] = [found and merged(found, [], VERDICT_HEADERS) for found in records.headers]
        for row, fields in defaulted.items():
            frame = records.frame(row)
            assert isinstance(frame, Framed)
            amended.values[row] = self._decoder.with_defaults(frame, fields)
            mark = DEFAULTED, bounded(",".join(fields), MAX_DETAIL_BYTES)
            amended.headers[row] = merged(amended.headers[row] or [], [mark], {DEFAULTED})
        return amended

    def _quarantined(
        self, place: bytes, records: Records, verdicts: Verdicts, oversized: Collection[int]
    ) -> Iterator[Copy]:
        firsts, incidents, details = _explained(verdicts)
        shared = cache(self._headers_of)
        parts = records.values, records.keys, records.timestamps_ms, records.headers, records.offsets
        rows = sorted(verdicts.quarantined_rows)
        explained = zip(*(map(part.__getitem__, rows) for part in (*parts, firsts, incidents, details)), strict=True)
        for value, key, stamp_ms, incoming, offset, first, incident, detail in explained:
            again: Headers = []
            if incoming and records.marked:
                again, incoming = another_trip(dict(incoming)), merged(incoming, [], VERDICT_HEADERS)
            if offset in oversized:
                size, source = len(value or b""), (place % offset).decode()
                detail = (
                    f"the record, of {size:,} bytes, is too large for this topic and stays only at {source}; {detail}"
                )
                first = Reason.TOO_LARGE, None, None
                value, key, incoming = b"", key if len(key or b"") <= MAX_HEADER_BYTES else None, None
            source_header, time_header = (SOURCE, place % offset), (TIMESTAMP, b"%d" % stamp_ms)
            added = [source_header, *shared(first, incident), time_header, (DETAIL, bounded(detail, MAX_DETAIL_BYTES))]
            added += again
            yield value, key, 0, incoming + added if incoming else added, offset

    def _headers_of(self, first: _Cause, incident: str | None) -> Headers:
        reason, field, rule = first
        texts = {REASON: reason, FIELD: field, RULE: rule, CONTRACT: self._label, INCIDENT: incident}
        return [(name, bounded(text, MAX_HEADER_BYTES)) for name, text in texts.items() if text]


def _explained(verdicts: Verdicts) -> tuple[list[_Cause | None], list[str | None], list[str]]:
    """For each row, the first violation that stops it, the first incident that does, and all its details."""
    firsts: list[_Cause | None] = [None] * verdicts.count
    incidents: list[str | None] = [None] * verdicts.count
    details = [""] * verdicts.count
    # From the last breach to the first, so that an earlier one has the last word.
    for kind, rows, texts in reversed([*verdicts.breaches]):
        for row, text in zip(rows, texts, strict=True):
            details[row] = f"{text}; {later}" if (later := details[row]) else text
        cause, incident = (kind.reason, kind.field, kind.rule), kind.incident
        for row in rows if kind.action.stops else ():
            firsts[row], incidents[row] = cause, incident or incidents[row]
    return firsts, incidents, details


def _validated(place: bytes, records: Records, verdicts: Verdicts) -> Iterator[Copy]:
    passing = [True] * verdicts.count
    for row in verdicts.quarantined_rows:
        passing[row] = False
    parts = records.values, records.keys, records.timestamps_ms, records.headers, records.offsets
    for value, key, timestamp_ms, incoming, offset in compress(zip(*parts, strict=True), passing):
        source = SOURCE, place % offset
        yield value, key, timestamp_ms, [*incoming, source] if incoming else [source], offset
