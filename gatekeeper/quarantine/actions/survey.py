"""One pass over the quarantine topic that notes where each record is, so that later passes hold only a few at once."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import polars as pl

from gatekeeper.contract.model import Topics
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.framing import SchemaId
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.quarantine.entries import QuarantineEntry, read_entries
from gatekeeper.state.ledger import Ledger, Outcome

_POINTER_BYTES = 2**20
"""The size that is assumed for a record whose bytes are only in the source."""
_COLUMNS = ("offset", "stored_partition", "stored_offset", "bytes", "wanted", "reason")
_REASONS = list(Reason)
_REASON_NUMBERS = {reason: number for number, reason in enumerate(_REASONS)}


@dataclass(frozen=True)
class PartitionIndex:
    """Where the quarantined records of one source partition are. A wanted one is selected, and still waiting."""

    partition: int
    rows: pl.DataFrame
    """One for each record, in the source's order. Of two copies of a record, the first stands for both."""
    key_hashes: set[int]
    """Of the wanted records, if they were asked for."""

    @property
    def wanted_rows(self) -> pl.DataFrame:
        return self.rows.filter("wanted")

    @property
    def wanted_offsets(self) -> pl.Series:
        """In the source."""
        return self.wanted_rows["offset"]


@dataclass
class Survey:
    indexes: list[PartitionIndex] = field(default_factory=list)
    """Of the partitions that have a wanted record, in their order."""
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
    selects: Callable[[QuarantineEntry], bool],
    *,
    dismissed: bool = False,
    keys: bool = False,
    on_entry: Callable[[QuarantineEntry], None] = lambda _: None,
) -> Survey:
    """With `dismissed`, such records count as waiting. With `keys`, the indexes get their `key_hashes`."""
    found = Survey()
    cells: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
    key_hashes: defaultdict[int, set[int]] = defaultdict(set)
    for entries in read_entries(reader, topics, spans=spans):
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
                if keys and entry.key is not None:
                    key_hashes[entry.source_partition].add(hash(entry.key))
    for partition in sorted(cells):
        index = PartitionIndex(partition, _table(cells.pop(partition)), key_hashes[partition])
        if reasons := sorted(index.wanted_rows["reason"].value_counts().rows()):
            found.indexes.append(index)
            found.reasons.update({_REASONS[number]: count for number, count in reasons})
    return found


def _row(entry: QuarantineEntry, wanted: bool) -> tuple[int, ...]:
    size = _POINTER_BYTES if entry.is_pointer else len(entry.message)
    return entry.source_offset, entry.partition, entry.offset, size, wanted, _REASON_NUMBERS[entry.reason]


def _table(rows_end_to_end: "array[int]") -> pl.DataFrame:
    cells = pl.Series(rows_end_to_end, dtype=pl.Int64)
    return (
        pl.DataFrame({name: cells.gather_every(len(_COLUMNS), place) for place, name in enumerate(_COLUMNS)})
        .with_columns(pl.col("wanted").cast(pl.Boolean))
        .sort("offset", "wanted", descending=[False, True], maintain_order=True)
        .filter(pl.col("offset").is_first_distinct())
    )
