"""Records as their producer wrote them, from the quarantine topic or from the source."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import polars as pl

from gatekeeper.columns.columns import Columns
from gatekeeper.contract.model import Contract, Topics
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.decoder import Decoder
from gatekeeper.formats.framing import Framed
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Headers, Message, frame_of, headers_of, number
from gatekeeper.kafka.settings import topics_of
from gatekeeper.quarantine.entries import QuarantineEntry, read_entries

CHUNK_RECORDS = 5000
CHUNK_BYTES = 16 * 2**20
"""A redrive judges and commits no more than this at a time."""
_GONE = ReadingKind.GONE_FROM_SOURCE.finding()


class Original(NamedTuple):
    offset: int
    """In the source."""
    key: bytes | None
    value: bytes | None
    headers: Headers
    timestamp_ms: int | None
    frame: Framed | Finding
    entry: QuarantineEntry | None = None
    """Set where it was quarantined."""


def from_message(message: Message, entry: QuarantineEntry | None = None, offset: int | None = None) -> Original:
    headers, value, stamp = headers_of(message), message.value(), message.timestamp()[1]
    offset = number(message.offset()) if offset is None else offset
    return Original(
        offset, message.key(), value, headers or [], stamp if stamp >= 0 else None, frame_of(value, headers), entry
    )


def columns_of(records: Sequence[Original], decoder: Decoder) -> Columns:
    """Each keeps its timestamp from the source, so that the time spent in quarantine makes none late."""
    return decoder.decode([record.frame for record in records]).placed(
        [record.offset for record in records],
        [record.timestamp_ms for record in records],
        [record.key for record in records],
    )


def load_originals(reader: LogReader, contract: Contract, rows: pl.DataFrame) -> Iterator[list[Original]]:
    """The records of some rows of a `PartitionIndex`, in chunks and in order. The reader is free between chunks."""
    topics = topics_of(contract)
    for chunk in _chunks(rows):
        stored = pl.col("stored_offset")
        ends = chunk.group_by("stored_partition").agg(first=stored.min(), last=stored.max())
        spans = {partition: range(first, last + 1) for partition, first, last in ends.iter_rows()}
        places = set(zip(chunk["stored_partition"], chunk["stored_offset"], strict=True))
        in_spans = chain.from_iterable(read_entries(reader, topics, spans=spans))
        if entries := [entry for entry in in_spans if (entry.partition, entry.offset) in places]:
            entries.sort(key=lambda entry: entry.source_offset)
            yield [_from_source(reader, topics, e) if e.is_pointer else _from_copy(e, contract) for e in entries]


def _chunks(rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    while rows.height:
        fitting = max(1, int((rows["bytes"][:CHUNK_RECORDS].cum_sum() <= CHUNK_BYTES).sum()))
        yield rows[:fitting]
        rows = rows[fitting:]


def _from_copy(entry: QuarantineEntry, contract: Contract) -> Original:
    value, headers = entry.message.value(), entry.own_headers
    # Such a copy would pass, only because it has lost the headers that could not be read.
    lost_headers = (
        entry.reason is Reason.UNDECODABLE and entry.findings(contract).findings[0].kind is ReadingKind.BAD_HEADER_NAME
    )
    frame = frame_of(value, None if lost_headers else headers)
    return Original(entry.source_offset, entry.key, value, headers, entry.timestamp_ms, frame, entry)


def _from_source(reader: LogReader, topics: Topics, entry: QuarantineEntry) -> Original:
    partition, offset = entry.source_partition, entry.source_offset
    if offset in stored_offsets(reader, topics.source, partition):
        found = [one for chunk in reader.read(topics.source, {partition: range(offset, offset + 1)}) for one in chunk]
        if found and number(found[0].offset()) == offset:
            return from_message(found[0], entry)
    return Original(offset, entry.key, b"", [], entry.timestamp_ms, _GONE, entry)


def stored_offsets(reader: LogReader, topic: str, partition: int) -> range:
    """Empty where the topic or its partition no longer exists."""
    if partition >= (reader.partition_count(topic) or 0):
        return range(0)
    return range(reader.starts(topic, [partition])[partition], reader.ends(topic, [partition])[partition])
