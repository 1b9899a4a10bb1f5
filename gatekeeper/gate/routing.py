"""Records and their verdicts to what is written, with the headers that say why."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from gatekeeper.columns.byte_column import NULL_SIZE, ByteColumn, Numbers
from gatekeeper.contract.model import Contract, Topics
from gatekeeper.findings.finding import Finding, FindingGroup
from gatekeeper.findings.record_kinds import HandlingKind
from gatekeeper.findings.templates import Varying
from gatekeeper.formats.decoder import Decoder
from gatekeeper.formats.framing import Framed
from gatekeeper.gate.explaining import CAUSE_HEADERS, explanations
from gatekeeper.judge.verdicts import Verdicts
from gatekeeper.kafka.headers import (
    DEFAULTED,
    DETAIL,
    FINDING,
    FIXED,
    MAX_DETAIL_BYTES,
    MAX_HEADER_BYTES,
    ORIGIN,
    REASON,
    SOURCE,
    SUSPECT,
    TIMESTAMP,
    VERDICT_HEADERS,
    another_trip,
    merged,
)
from gatekeeper.kafka.outputs import Copies, Numbered, Output
from gatekeeper.kafka.records import Headers, Records
from gatekeeper.wording import bounded


def amend(
    decoder: Decoder,
    frame: Framed | Finding,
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
        stopped, copies = np.count_nonzero(verdicts.quarantined_mask), []
        if stopped < verdicts.count:
            copies.append(self._validated(partition, records, verdicts))
        if stopped:
            copies.append(self._quarantined(partition, records, verdicts, oversized))
        return copies

    def _validated(self, partition: int, records: Records, verdicts: Verdicts) -> Copies:
        rows, marks = np.flatnonzero(~verdicts.quarantined_mask), verdicts.marks
        copies = self._copies(partition, records, rows)
        singly = {*records.headers.unreadable_rows.tolist(), *verdicts.defaults}
        if marks:
            incidents = ByteColumn.of([*map(str.encode, marks.values())])
            starts, sizes = np.zeros(verdicts.count, np.int64), np.full(verdicts.count, NULL_SIZE)
            starts[[*marks]], sizes[[*marks]] = incidents.starts, incidents.sizes
            copies = replace(copies, added={SUSPECT: ByteColumn(incidents.data, starts, sizes)[rows], **copies.added})
            singly |= marks.keys() & records.headers.rows_with([SUSPECT]).tolist()
        instead = {}
        for place, row, plain in _among(copies, rows, singly):
            value, headers = plain.value, records.headers[row] or []
            frame = records.frame(row, self._decoder.framing)
            value, headers = amend(self._decoder, frame, value, headers, verdicts.defaults.get(row, ()))
            if row in marks:
                headers = merged(headers, [(SUSPECT, marks[row].encode())], (SUSPECT,))
            instead[place] = plain._replace(value=value, headers=headers + (plain.headers or [])[-1:])
        return replace(copies, instead=instead) if instead else copies

    def _quarantined(self, partition: int, records: Records, verdicts: Verdicts, oversized: Collection[int]) -> Copies:
        rows, groups = np.flatnonzero(verdicts.quarantined_mask), list(verdicts.findings)
        copies = self._copies(partition, records, rows)
        if too_large := rows[np.isin(copies.offsets, [*oversized])].tolist() if oversized else []:
            figures: Varying = {
                "size": [len(records.values[row] or b"") for row in too_large],
                "source": [f"{self._topics.source}/{partition}/{records.offsets[row]}" for row in too_large],
            }
            groups.insert(0, FindingGroup(HandlingKind.TOO_LARGE_TO_COPY.finding(), too_large, figures))
        why = explanations(self._label, groups, verdicts.quarantined_mask)
        # SOURCE comes first and FINDING after it: see `own_finding_header`.
        added = {
            **copies.added,
            **{name: why[name] for name in CAUSE_HEADERS},
            TIMESTAMP: Numbered(b"", copies.timestamps_ms),
            DETAIL: why[DETAIL],
            FINDING: why[FINDING],
        }
        copies = replace(
            copies,
            topic=self._topics.quarantine,
            partition=partition % self._quarantine_partitions,
            timestamps_ms=np.zeros_like(rows),
            added=added,
        )
        returning = records.headers.rows_with([ORIGIN, REASON]).tolist()
        instead = {}
        for place, row, plain in _among(
            copies, rows, {*records.headers.unreadable_rows.tolist(), *too_large, *returning}
        ):
            headers = (plain.headers or []) + another_trip(dict(records.headers[row] or ()))
            if records.offsets[row] in oversized:
                key = plain.key if len(plain.key or b"") <= MAX_HEADER_BYTES else None
                plain, headers = (
                    plain._replace(value=b"", key=key),
                    [one for one in headers if one[0] in VERDICT_HEADERS],
                )
            instead[place] = plain._replace(headers=headers)
        return replace(copies, instead=instead) if instead else copies

    def _copies(self, partition: int, records: Records, rows: Numbers) -> Copies:
        """As a clean record is validated: with its place in the source, and without an earlier verdict's headers."""
        offsets = np.asarray(records.offsets)[rows]
        return Copies(
            self._topics.validated,
            partition,
            partition,
            offsets,
            np.asarray(records.timestamps_ms)[rows],
            records.keys[rows],
            records.values[rows],
            records.headers[rows],
            VERDICT_HEADERS,
            {SOURCE: Numbered(f"{self._topics.source}/{partition}/".encode(), offsets)},
        )


def _among(copies: Copies, rows: Numbers, chosen: Collection[int]) -> Iterator[tuple[int, int, Output]]:
    """Of the chosen rows, those that are among the copies' `rows`: each one's place, its row and its plain copy."""
    if chosen:
        places = np.flatnonzero(np.isin(rows, [*chosen]))
        yield from zip(places.tolist(), rows[places].tolist(), copies.outputs(places), strict=True)
