"""Records and their verdicts to what is written, with the headers that say why."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache, partial
from itertools import compress

from gatekeeper.contract.model import Contract, Topics
from gatekeeper.findings.finding import FindingGroup
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import HandlingKind
from gatekeeper.findings.stored import encode_group, encode_header
from gatekeeper.formats.decoder import Decoder
from gatekeeper.formats.framing import Framed
from gatekeeper.judge.verdicts import Verdicts
from gatekeeper.kafka.headers import (
    CONTRACT,
    DEFAULTED,
    DETAIL,
    FIELD,
    FINDING,
    FIXED,
    INCIDENT,
    MAX_DETAIL_BYTES,
    MAX_HEADER_BYTES,
    REASON,
    RULE,
    SOURCE,
    TIMESTAMP,
    VERDICT_HEADERS,
    another_trip,
    merged,
)
from gatekeeper.kafka.records import Copies, Copy, Headers, Records
from gatekeeper.wording import bounded

_Cause = tuple[Reason, str | None, str | None]
"""A finding's reason, field and rule."""


def amend(
    decoder: Decoder,
    frame: object,
    value: bytes | None,
    headers: Headers,
    defaulted: Collection[str],
    *,
    fixed: Collection[str] = (),
    added: Iterable[tuple[str, str]] = (),
    dropped: Collection[str] = (),
) -> tuple[bytes | None, Headers]:
    """The value and headers of a validated record, whether a gate or a redrive writes it.

    Defaults are put in, each change is marked, and the headers of an earlier verdict go, as do the `dropped` ones.
    """
    if defaulted:
        assert isinstance(frame, Framed)
        value = decoder.with_defaults(frame, dict.fromkeys(defaulted))
    marks = {name: ",".join(dict.fromkeys(fields)) for name, fields in ((FIXED, fixed), (DEFAULTED, defaulted))}
    own: Headers = [(name, bounded(text, MAX_DETAIL_BYTES)) for name, text in (*added, *marks.items()) if text]
    return value, merged(headers, own, {*VERDICT_HEADERS, *dict(own), *dropped})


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
            amended.values[row], amended.headers[row] = amend(
                self._decoder, records.frame(row), records.values[row], amended.headers[row] or [], fields
            )
        return amended

    def _quarantined(
        self, place: bytes, records: Records, verdicts: Verdicts, oversized: Collection[int]
    ) -> Iterator[Copy]:
        rows = sorted(verdicts.quarantined_rows)
        if not rows:
            return
        shared = cache(self._headers_of)
        parts = records.values, records.keys, records.timestamps_ms, records.headers, records.offsets
        explained = zip(*(map(part.__getitem__, rows) for part in (*parts, *_explained(verdicts))), strict=True)
        for value, key, stamp_ms, incoming, offset, first, incident, detail, encoded in explained:
            again: Headers = []
            if incoming and records.marked:
                again, incoming = another_trip(dict(incoming)), merged(incoming, [], VERDICT_HEADERS)
            if offset in oversized:
                found = HandlingKind.TOO_LARGE_TO_COPY.finding(size=len(value or b""), source=(place % offset).decode())
                first, detail = (found.reason, None, None), f"{found.detail}; {detail}"
                encoded = (*encode_group(FindingGroup(found, [0])), *encoded)
                value, key, incoming = b"", key if len(key or b"") <= MAX_HEADER_BYTES else None, None
            # SOURCE comes first and FINDING after it: see `own_finding_header`.
            added = [
                (SOURCE, place % offset),
                *shared(first, incident),
                (TIMESTAMP, b"%d" % stamp_ms),
                (DETAIL, bounded(detail, MAX_DETAIL_BYTES)),
                (FINDING, encode_header(encoded)),
                *again,
            ]
            yield value, key, 0, incoming + added if incoming else added, offset

    def _headers_of(self, first: _Cause, incident: str | None) -> Headers:
        reason, field, rule = first
        texts = {REASON: reason, FIELD: field, RULE: rule, CONTRACT: self._label, INCIDENT: incident}
        return [(name, bounded(text, MAX_HEADER_BYTES)) for name, text in texts.items() if text]


def _explained(verdicts: Verdicts) -> tuple[list[_Cause | None], list[str | None], list[str], list[tuple[bytes, ...]]]:
    """For each quarantined row, the first finding and incident that stop it, and all its findings in words and JSON."""
    firsts: list[_Cause | None] = [None] * verdicts.count
    incidents: list[str | None] = [None] * verdicts.count
    details = [""] * verdicts.count
    encoded: list[tuple[bytes, ...]] = [()] * verdicts.count
    # From the last group to the first, so that an earlier one has the last word.
    for group in reversed(verdicts.findings.groups):
        found, rows, _ = group
        if verdicts.quarantined_rows.isdisjoint(rows):
            continue
        for row, text, data in zip(rows, group.sentences("offset"), encode_group(group), strict=True):
            details[row] = f"{text}; {later}" if (later := details[row]) else text
            encoded[row] = (data, *encoded[row])
        cause, incident = (found.reason, found.field, found.rule), found.incident
        for row in rows if found.action.stops else ():
            firsts[row], incidents[row] = cause, incident or incidents[row]
    return firsts, incidents, details, encoded


def _validated(place: bytes, records: Records, verdicts: Verdicts) -> Iterator[Copy]:
    passing = [True] * verdicts.count
    for row in verdicts.quarantined_rows:
        passing[row] = False
    parts = records.values, records.keys, records.timestamps_ms, records.headers, records.offsets
    for value, key, timestamp_ms, incoming, offset in compress(zip(*parts, strict=True), passing):
        source = SOURCE, place % offset
        yield value, key, timestamp_ms, [*incoming, source] if incoming else [source], offset
