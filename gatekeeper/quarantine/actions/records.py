"""The quarantined records that an action works on.

One pass notes where each of them is. Later passes load a few at a time, as their producer wrote them.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple, Self

import polars as pl

from gatekeeper.columns.columns import Columns
from gatekeeper.contract.model import Contract
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.decoder import Decoder
from gatekeeper.formats.framing import Framed, Framing, SchemaId
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Headers, Message, frame_of, header_values, headers_of, number
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.entries import QuarantineEntry, read_entries
from gatekeeper.state.decisions import ANYWHERE
from gatekeeper.state.episodes import EpisodePlace
from gatekeeper.state.ledger import Ledger, Outcome

CHUNK_RECORDS = 5000
CHUNK_BYTES = 16 * 2**20
"""A redrive judges and commits no more than this at a time."""
_GONE = ReadingKind.GONE_FROM_SOURCE.finding()
_POINTER_BYTES = 2**20
"""The size that is assumed for a record whose bytes are only in the source."""
_COLUMNS = ("offset", "stored_partition", "stored_offset", "bytes", "wanted", "reason")
_REASONS = list(Reason)
_REASON_NUMBERS = {reason: number for number, reason in enumerate(_REASONS)}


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


def from_message(
    message: Message, framing: Framing, entry: QuarantineEntry | None = None, offset: int | None = None
) -> Original:
    headers, value, stamp = headers_of(message), message.value(), message.timestamp()[1]
    offset = number(message.offset()) if offset is None else offset
    return Original(
        offset,
        message.key(),
        value,
        headers or [],
        stamp if stamp >= 0 else None,
        frame_of(value, headers, framing),
        entry,
    )


def columns_of(records: Sequence[Original], decoder: Decoder) -> Columns:
    """Each keeps its timestamp from the source, so that the time spent in quarantine makes none late."""
    return decoder.decode([record.frame for record in records]).placed(
        [record.offset for record in records],
        [record.timestamp_ms for record in records],
        [record.key for record in records],
        header_values(decoder.expectation.producer_header, (record.headers for record in records)),
    )


@dataclass(frozen=True)
class PartitionIndex:
    """Where the quarantined records of one source partition are. A wanted one is selected, and still waiting."""

    partition: int
    rows: pl.DataFrame
    """One for each record, in the source's order. Of two copies of a record, the first stands for both."""
    key_hashes: set[int]
    """Of the wanted records, if they were asked for."""

    def wanted(self) -> Self:
        return replace(self, rows=self.rows.filter("wanted"))

    def within(self, offsets: range) -> Self:
        first, stop = self.offsets.search_sorted(offsets.start), self.offsets.search_sorted(offsets.stop - 1, "right")
        return replace(self, rows=self.rows[first:stop])

    @property
    def offsets(self) -> pl.Series:
        """In the source."""
        return self.rows["offset"]

    def load(self, reader: LogReader, contract: Contract) -> Iterator[list[Original]]:
        """Its records in chunks, in their order. The reader is free between chunks."""
        topics, rest, stored = topics_of(contract), self.rows, pl.col("stored_offset")
        while rest.height:
            fitting = max(1, int((rest["bytes"][:CHUNK_RECORDS].cum_sum() <= CHUNK_BYTES).sum()))
            chunk, rest = rest[:fitting], rest[fitting:]
            ends = chunk.group_by("stored_partition").agg(first=stored.min(), last=stored.max())
            spans = {partition: range(first, last + 1) for partition, first, last in ends.iter_rows()}
            places = set(zip(chunk["stored_partition"], chunk["stored_offset"], strict=True))
            in_spans = chain.from_iterable(read_entries(reader, topics, framing=contract.framing, spans=spans))
            if entries := [entry for entry in in_spans if (entry.partition, entry.offset) in places]:
                entries.sort(key=lambda entry: entry.source_offset)
                yield [_original(entry, reader, contract) for entry in entries]


@dataclass
class Survey:
    indexes: list[PartitionIndex] = field(default_factory=list)
    """Of the partitions that have a wanted record, in their order."""
    reasons: Counter[Reason] = field(default_factory=Counter)
    schema_ids: set[SchemaId] = field(default_factory=set)
    incidents: set[str] = field(default_factory=set)
    episodes: set[EpisodePlace] = field(default_factory=set)
    """The reasons, schema ids, incidents and episodes are those of the wanted records."""
    earlier: Counter[Outcome] = field(default_factory=Counter)
    """Records that are selected, but were dealt with before."""
    unselected: int = 0
    """Records that are waiting, but not selected."""


def survey(
    reader: LogReader,
    contract: Contract,
    spans: Mapping[int, range],
    ledger: Ledger,
    selects: Callable[[QuarantineEntry], bool],
    *,
    dismissed: bool = False,
    keys: bool = False,
    episodes: bool = False,
    on_entry: Callable[[QuarantineEntry], None] = lambda _: None,
) -> Survey:
    """With `dismissed`, such records count as waiting. `key_hashes` and `episodes` are filled only on request."""
    found = Survey()
    cells: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
    key_hashes: defaultdict[int, set[int]] = defaultdict(set)
    for entries in read_entries(reader, topics_of(contract), framing=contract.framing, spans=spans):
        held = []
        for entry in entries:
            on_entry(entry)
            selected, done = selects(entry), ledger.entry(entry.source_partition, entry.source_offset)
            waiting = done is None or (dismissed and done.outcome is Outcome.DISMISSED)
            cells[entry.source_partition].extend(_row(entry, selected and waiting))
            if not selected:
                found.unselected += waiting
            elif done and not waiting:
                found.earlier[done.outcome] += 1
            else:
                if (schema_id := entry.schema_id) is not None:
                    found.schema_ids.add(schema_id)
                if incident := entry.incident:
                    found.incidents.add(incident)
                    held.append(entry)
                if keys and entry.key is not None:
                    key_hashes[entry.source_partition].add(hash(entry.key))
        found.episodes.update(episodes_of(held) if episodes else ())
    for partition in sorted(cells):
        index = PartitionIndex(partition, _table(cells.pop(partition)), key_hashes[partition])
        if reasons := sorted(index.wanted().rows["reason"].value_counts().rows()):
            found.indexes.append(index)
            found.reasons.update({_REASONS[number]: count for number, count in reasons})
    return found


def episodes_of(entries: Iterable[QuarantineEntry]) -> set[EpisodePlace]:
    """Those that hold these records, as a decision names them."""
    # The records of one window mostly have the same header, so only one of each is searched.
    unlike = {(entry.source_partition, entry.finding_header or entry.place): entry for entry in entries}
    return {
        EpisodePlace(ANYWHERE, incident, ANYWHERE) if start is None else EpisodePlace(partition, incident, start)
        for (partition, _), entry in unlike.items()
        for incident, start in entry.holders
    }


def _row(entry: QuarantineEntry, wanted: bool) -> tuple[int, ...]:
    size = (
        _POINTER_BYTES
        if entry.is_pointer
        else len(entry.message) + entry.framing.unpacked_sizes([entry.message.value()]).item()
    )
    return entry.source_offset, entry.partition, entry.offset, size, wanted, _REASON_NUMBERS[entry.reason]


def _table(rows_end_to_end: "array[int]") -> pl.DataFrame:
    cells = pl.Series(rows_end_to_end, dtype=pl.Int64)
    return (
        pl.DataFrame({name: cells.gather_every(len(_COLUMNS), place) for place, name in enumerate(_COLUMNS)})
        .with_columns(pl.col("wanted").cast(pl.Boolean))
        .sort("offset", "wanted", descending=[False, True], maintain_order=True)
        .filter(pl.col("offset").is_first_distinct())
    )


def _original(entry: QuarantineEntry, reader: LogReader, contract: Contract) -> Original:
    if entry.is_pointer:
        return _from_source(reader, topics_of(contract).source, entry)
    value, headers = entry.message.value(), entry.own_headers
    # Such a copy would pass, only because it has lost the headers that could not be read.
    lost_headers = (
        entry.reason is Reason.UNDECODABLE and entry.findings(contract).findings[0].kind is ReadingKind.BAD_HEADER_NAME
    )
    frame = frame_of(value, None if lost_headers else headers, entry.framing)
    return Original(entry.source_offset, entry.key, value, headers, entry.timestamp_ms, frame, entry)


def _from_source(reader: LogReader, source: str, entry: QuarantineEntry) -> Original:
    partition, offset = entry.source_partition, entry.source_offset
    if offset in reader.stored(source).get(partition, ()):
        found = [one for chunk in reader.read(source, {partition: range(offset, offset + 1)}) for one in chunk]
        if found and number(found[0].offset()) == offset:
            return from_message(found[0], entry.framing, entry)
    return Original(offset, entry.key, b"", [], entry.timestamp_ms, _GONE, entry)
