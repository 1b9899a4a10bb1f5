"""A few numbers for each quarantined record, from which any filter is answered without reading Kafka.

An index never changes, so pages read it with no lock. Its successor shares all but the blocks at its ends.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gatekeeper.formats.framing import SchemaId
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.quarantine.entries import BrokenRule, Selection
from gatekeeper.quarantine.inspect.tally import LikelyCause

Rows = NDArray[np.int32]
"""Records by their place in one index, which is in the order of the quarantine's partitions and offsets."""
Mask = NDArray[np.bool_]
Holder = tuple[str, int | None]
"""An incident, and the offset at which its episode opened if the record says."""

KIND_HEADERS = (
    gate_headers.REASON,
    gate_headers.FIELD,
    gate_headers.RULE,
    gate_headers.INCIDENT,
    gate_headers.CONTRACT,
)
"""Most records share these with many others, so they are kept in a record's kind. The others are kept as hashes."""
COLUMNS = {
    "offset": np.int64,
    "source_offset": np.int64,
    "time_ms": np.int64,
    "key_hash": np.int64,
    "kind": np.int32,
    "schema": np.int32,
    "guesses": np.int32,
    "header_count": np.int32,
}
"""`kind`, `schema` and `guesses` are places in the index's tables. A block may keep a column in a narrower type."""
BLOCK_ROWS = 32_768


class RecordKind(NamedTuple):
    source_partition: int
    incident: str | None
    broken: BrokenRule
    holders: tuple[Holder, ...]
    headers: tuple[bytes | None, ...]
    """The values of KIND_HEADERS."""


class RecordGuesses(NamedTuple):
    """What a record's findings say, beyond its kind."""

    causes: tuple[LikelyCause, ...] = ()
    incidents: tuple[str, ...] = ()


@dataclass(frozen=True)
class IndexBlock:
    """Consecutive records of one partition of the quarantine topic."""

    partition: int
    columns: Mapping[str, NDArray[Any]]
    header_hashes: NDArray[np.int64]
    """Of each name with its value, `header_count` for one record after another.

    Python's hashes have 64 bits and a secret salt, so a producer cannot make its record pass for another.
    """

    def __len__(self) -> int:
        return len(self.columns["offset"])

    def followed_by(self, later: Self) -> Self:
        columns = {name: np.concatenate([own, later.columns[name]]) for name, own in self.columns.items()}
        return replace(self, columns=columns, header_hashes=np.concatenate([self.header_hashes, later.header_hashes]))

    def since(self, offset: int) -> Self:
        if not (gone := int((self.columns["offset"] < offset).sum())):
            return self
        hashes = self.header_hashes[self.columns["header_count"][:gone].sum() :].copy()
        return replace(self, columns={n: own[gone:].copy() for n, own in self.columns.items()}, header_hashes=hashes)

    def has_header(self, hashes: Collection[int]) -> Mask:
        found = np.zeros(len(self), np.bool_)
        places = np.flatnonzero(np.isin(self.header_hashes, list(hashes)))
        found[self.columns["header_count"].cumsum(dtype=np.int64).searchsorted(places, "right")] = True
        return found


@dataclass(frozen=True, eq=False)
class RecordIndex:
    blocks: Sequence[IndexBlock] = ()
    kinds: Sequence[RecordKind] = ()
    schema_ids: Sequence[SchemaId | None] = ()
    guesses: Sequence[RecordGuesses] = ()

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def rows(self) -> Rows:
        return np.arange(len(self), dtype=np.int32)

    def take(self, name: str, rows: Rows) -> NDArray[Any]:
        """One of COLUMNS, or `partition`, for rows that ascend."""
        found = np.empty(len(rows), COLUMNS.get(name, np.int32))
        edges = rows.searchsorted(self._starts)
        for number in np.flatnonzero(np.diff(edges)).tolist():
            block, own = self.blocks[number], slice(edges[number], edges[number + 1])
            found[own] = (
                block.partition if name == "partition" else block.columns[name][rows[own] - self._starts[number]]
            )
        return found

    def places(self, rows: Rows) -> list[tuple[int, int]]:
        """The partition and the offset in the quarantine topic, for rows that ascend."""
        return list(zip(self.take("partition", rows).tolist(), self.take("offset", rows).tolist(), strict=True))

    def of_kinds(self, wanted: Sequence[bool]) -> Mask:
        """`wanted` has an answer for each of `kinds`."""
        table = np.array(wanted, np.bool_)
        return _joined([table[block.columns["kind"]] for block in self.blocks])

    def matching(self, selection: Selection) -> Mask:
        """What `selection.matches` says of each record, but for its `episodes`."""
        names = {name for name, _ in selection.headers}
        hashes = [{hash(each) for each in selection.headers if each[0] == name} for name in names - {*KIND_HEADERS}]
        in_kind = [(number, name) for number, name in enumerate(KIND_HEADERS) if name in names]
        kinds = [
            (not selection.partitions or kind.source_partition in selection.partitions)
            and (not selection.reasons or kind.broken.reason in selection.reasons)
            and (not selection.fields or kind.broken.field in selection.fields)
            and (not selection.incidents or kind.incident in selection.incidents)
            and all((name, kind.headers[number]) in selection.headers for number, name in in_kind)
            for kind in self.kinds
        ]
        found, wanted_ids = self.of_kinds(kinds), {*map(str, selection.schema_ids)}
        schemas = np.array([str(each) in wanted_ids for each in self.schema_ids], np.bool_) if wanted_ids else None
        for block, start in zip(self.blocks, self._starts, strict=False):
            own = found[start : start + len(block)]
            for test in _tests(block, selection, schemas, hashes):
                own &= test
        return found

    def newest(self, among: Mask, start: int, count: int) -> Rows:
        """Some of these records, from the `start`-th newest on. Their rows ascend."""
        return np.sort(self._newest_first[among[self._newest_first]][start : start + count])

    @cached_property
    def _newest_first(self) -> Rows:
        return self.take("time_ms", self.rows).argsort(kind="stable")[::-1].astype(np.int32)

    @cached_property
    def _starts(self) -> Rows:
        """The first row of each block, and then the end."""
        return np.cumsum([0, *map(len, self.blocks)], dtype=np.int32)


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """In the smallest type that holds them."""
    least, most = int(values.min()), int(values.max())
    return values.astype(np.min_scalar_type(most)) if 0 <= least <= most < 2**32 else values


def rows_where(mask: Mask) -> Rows:
    return np.flatnonzero(mask).astype(np.int32)


def by_value(values: NDArray[Any], rows: Rows) -> Iterator[tuple[int, Rows]]:
    """Each value, the least first, with its rows in their order."""
    order = values.argsort(kind="stable")
    in_order, rows = values[order], rows[order]
    starts = [0, *(np.flatnonzero(in_order[1:] != in_order[:-1]) + 1).tolist()] if len(rows) else []
    return zip(in_order[starts].tolist(), np.split(rows, starts[1:]), strict=False)


def merged(parts: Sequence[Rows]) -> Rows:
    """Ascending rows that the parts do not share."""
    return parts[0] if len(parts) == 1 else np.sort(np.concatenate([np.empty(0, np.int32), *parts]), kind="stable")


def _joined(masks: Sequence[Mask]) -> Mask:
    return np.concatenate([np.empty(0, np.bool_), *masks])


def _tests(
    block: IndexBlock, selection: Selection, schemas: Mask | None, header_hashes: Sequence[Collection[int]]
) -> Iterator[Mask]:
    columns = block.columns
    if selection.first_offset is not None:
        yield columns["source_offset"] >= selection.first_offset
    if selection.last_offset is not None:
        yield columns["source_offset"] <= selection.last_offset
    if selection.since_ms is not None:
        yield columns["time_ms"] >= selection.since_ms
    if selection.until_ms is not None:
        yield columns["time_ms"] < selection.until_ms
    if selection.keys:
        yield np.isin(columns["key_hash"], [*map(hash, selection.keys)])
    if schemas is not None:
        yield schemas[columns["schema"]]
    yield from map(block.has_header, header_hashes)
