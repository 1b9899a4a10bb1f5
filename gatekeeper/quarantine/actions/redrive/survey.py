"""One pass over the quarantine topic that notes where each record is, so that later passes hold only a few at once."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from gatekeeper.contract.model import Topics
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.framing import SchemaId
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.quarantine.entries import Entry, read_entries
from gatekeeper.state.ledger import Ledger, Outcome

CHUNK_RECORDS = 5000
CHUNK_BYTES = 16 * 2**20
_POINTER_BYTES = 2**20
"""What a record that is only in the source is taken to weigh."""
_SINCE = re.compile(rb"\(since offset (\d{1,18})\)")
_COLUMNS = ("offset", "stored_partition", "stored_offset", "bytes", "wanted", "reason")
_REASONS = list(Reason)
_REASON_NUMBERS = {reason: number for number, reason in enumerate(_REASONS)}


@dataclass(frozen=True)
class PartitionIndex:
    """The quarantined records of one source partition."""

    partition: int
    index: pl.DataFrame
    """A row for each, in the source's order. Of two copies of a record, the first stands for both."""
    incidents: list[range]
    """The source offsets that each incident held, from the first window that it failed."""
    key_hashes: set[int]
    """Of the wanted records, if they were asked for."""

    @property
    def wanted(self) -> pl.Series:
        """The source offsets of the records that are selected and still waiting."""
        return self.index.filter("wanted")["offset"]

    def spans(self, rows: pl.DataFrame) -> Iterator[tuple[dict[int, range], set[tuple[int, int]]]]:
        """Some rows of the index in chunks, each as the stretches of the quarantine topic and the places in them."""
        start = 0
        while start < rows.height:
            chunk = rows[start : start + CHUNK_RECORDS]
            chunk = chunk[: max(1, int((chunk["bytes"].cum_sum() <= CHUNK_BYTES).sum()))]
            start += chunk.height
            stored = pl.col("stored_offset")
            ends = chunk.group_by("stored_partition").agg(first=stored.min(), last=stored.max())
            places = set(zip(chunk["stored_partition"], chunk["stored_offset"], strict=True))
            yield {partition: range(first, last + 1) for partition, first, last in ends.iter_rows()}, places


@dataclass
class Survey:
    shelves: list[PartitionIndex] = field(default_factory=list)
    """Only those with a wanted record."""
    reasons: Counter[Reason] = field(default_factory=Counter)
    schema_ids: set[SchemaId] = field(default_factory=set)
    incidents: set[str] = field(default_factory=set)
    """All three are of the wanted records."""
    earlier: Counter[Outcome] = field(default_factory=Counter)
    """Records that are selected, but were dealt with before."""
    unselected: int = 0
    """Records that are waiting, but not selected."""


def survey(
    reader: LogReader,
    topics: Topics,
    spans: Mapping[int, range],
    ledger: Ledger,
    selects: Callable[[Entry], bool],
    window_size: int,
    *,
    dismissed: bool = False,
    keys: bool = False,
) -> Survey:
    """With `dismissed`, such records count as waiting. With `keys`, the shelves get their `key_hashes`."""
    found = Survey()
    notes: defaultdict[int, _Notes] = defaultdict(lambda: _Notes(window_size))
    for entries in read_entries(reader, topics, spans=spans):
        for entry in entries:
            own, selected = notes[entry.source_partition], selects(entry)
            done = ledger.entry(entry.source_partition, entry.source_offset)
            waiting = done is None or (dismissed and done.outcome is Outcome.DISMISSED)
            own.add(entry, selected and waiting)
            if not selected:
                found.unselected += waiting
            elif done and not waiting:
                found.earlier[done.outcome] += 1
            else:
                if (schema_id := entry.schema_id) is not None:
                    found.schema_ids.add(schema_id)
                if incident := entry.incident:
                    found.incidents.add(incident)
                if keys and entry.key is not None:
                    own.key_hashes.add(hash(entry.key))
    for partition in sorted(notes):
        shelf = notes.pop(partition).shelf(partition)
        if reasons := sorted(shelf.index.filter("wanted")["reason"].value_counts().rows()):
            found.shelves.append(shelf)
            found.reasons.update({_REASONS[number]: count for number, count in reasons})
    return found


class _Notes:
    def __init__(self, window_size: int) -> None:
        self.key_hashes: set[int] = set()
        self._window_size = window_size
        self._cells = array("q")
        self._last_held: dict[int, int] = {}
        """By the offset at which an incident began, the last that it held."""
        self._writer_since = -1

    def add(self, entry: Entry, wanted: bool) -> None:
        offset, weight = entry.source_offset, _POINTER_BYTES if entry.is_pointer else len(entry.message)
        self._cells.extend((offset, entry.partition, entry.offset, weight, wanted, _REASON_NUMBERS[entry.reason]))
        if not entry.headers.get(gate_headers.INCIDENT):
            return
        if match := _SINCE.search(entry.headers.get(gate_headers.DETAIL) or b""):
            since = min(offset, int(match[1]))
        else:
            # The incident of a writer's schema has no window to begin with, and ends after one without it.
            since = self._writer_since
            if since < 0 or not since <= offset <= self._last_held[since] + 2 * self._window_size:
                since = self._writer_since = offset
        self._last_held[since] = max(offset, self._last_held.get(since, 0))

    def shelf(self, partition: int) -> PartitionIndex:
        cells = pl.Series(self._cells, dtype=pl.Int64)
        index = (
            pl.DataFrame({name: cells.gather_every(len(_COLUMNS), place) for place, name in enumerate(_COLUMNS)})
            .with_columns(pl.col("wanted").cast(pl.Boolean))
            .sort("offset", "wanted", descending=[False, True], maintain_order=True)
            .filter(pl.col("offset").is_first_distinct())
        )
        incidents = [range(since, last + 1) for since, last in sorted(self._last_held.items())]
        return PartitionIndex(partition, index, incidents, self.key_hashes)
