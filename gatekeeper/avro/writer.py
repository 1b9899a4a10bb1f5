"""One writer schema held against one contract: what is decided once, and the columns of its records."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from gatekeeper.avro.columns import ANY_RECORD, RECORD, WRITER, Columns, Expectation, Extent, Fault, path_text
from gatekeeper.avro.extraction import extract
from gatekeeper.avro.replacement import plan_patch
from gatekeeper.avro.resolution import Obstacle, obstacles, resolve
from gatekeeper.avro.schema import Schema, Union, describe
from gatekeeper.avro.shape import entry_for, layout_faults, mismatch, written_paths
from gatekeeper.avro.soundness import unsound_values
from gatekeeper.avro.wire import Cells, Codec, branch_of, in_branch, parts
from gatekeeper.reasons import Reason
from gatekeeper.wording import listing, show

_ROW = "__gk_row"


class Found:
    """Collects the columns and faults of a batch from several writers, and puts the rows back in order."""

    def __init__(self, count: int, expectation: Expectation) -> None:
        self.faults: defaultdict[int, list[Fault]] = defaultdict(list)
        self._count = count
        self._expectation = expectation
        self._frames: list[pl.DataFrame] = []

    def add(self, rows: Sequence[int], frame: pl.DataFrame) -> None:
        self._frames.append(frame.with_columns(pl.Series(_ROW, rows, pl.Int64)))

    def columns(self) -> Columns:
        if len(self._frames) == 1 and self._frames[0].height == self._count:
            frame = self._frames[0]
        else:
            frame = pl.select(pl.int_range(self._count).alias(_ROW))
            if self._frames:
                frame = frame.join(pl.concat(self._frames, how="diagonal"), on=_ROW, how="left", maintain_order="left")
        return Columns.complete(frame, self._expectation, dict(self.faults))


class Writer:
    """Turns the bodies of one writer schema into the columns that a contract needs."""

    def __init__(self, schema: Schema, label: str, expectation: Expectation) -> None:
        self.codec = Codec(schema)
        self._schema = schema
        self._expectation = expectation
        self._kinds = [
            _Kind(branch, label, expectation) for branch in (schema.branches if isinstance(schema, Union) else [schema])
        ]

    def read_block(self, data: bytes, count: int) -> Columns:
        """`count` bodies joined end to end, as in an Avro file. After a corrupt one, the rest cannot be found."""
        values: list[Any] = []
        end = 0
        while len(values) < count:
            value, end = self.codec.read_at(data, end)
            values.append(value)
            if isinstance(value, Fault):
                lost = Fault(Reason.UNDECODABLE, "the record comes after a corrupt one in the same block of the file")
                values += [lost] * (count - len(values))
        found = Found(count, self._expectation)
        self.collect(Cells(range(count), values), found)
        return found.columns()

    def collect(self, decoded: Cells, found: Found) -> None:
        """Add the raw values that the codec gave, faults among them, to a batch."""
        broken = {row: value for row, value in zip(*decoded, strict=True) if type(value) is Fault}
        cells = _without(decoded, broken)
        unsound = unsound_values(self._schema, cells)
        cells = _without(cells, unsound)
        for row, fault in (broken | unsound).items():
            found.faults[row].append(fault)
        if isinstance(self._schema, Union):
            for index, _, branch in parts(self._schema, cells):
                self._kinds[int(index)].collect(branch, found)
        elif cells.values:
            self._kinds[0].collect(cells, found)

    def with_defaults(self, value: bytes, body_start: int, fields: Iterable[str]) -> bytes:
        """The value with the contract's defaults in `fields`, under the same frame."""
        raw = self.codec.read_body(value, body_start)
        union = self._schema if isinstance(self._schema, Union) else None
        index, record = branch_of(union, raw) if union else (0, raw)
        for field in fields:
            record = self._kinds[index].patches[field].applied_to(record)
        return value[:body_start] + self.codec.write_body(in_branch(union, index, record) if union else record)


class _Kind:
    """One kind of record that a writer sends: its whole schema, or a branch of its top-level union."""

    def __init__(self, schema: Schema, label: str, expectation: Expectation) -> None:
        self._schema = schema
        self._label = label
        self._expectation = expectation
        self._record = entry_for(schema, expectation.records) if expectation.records else ANY_RECORD
        wanted = expectation.columns_of(self._record)
        unmet = {spec: mismatch(schema, spec, 0, expectation, Extent.SCHEMA) for spec in wanted}
        self._specs = [spec for spec in wanted if not unmet[spec]]
        readings = [(reader.label, r) for reader in expectation.readers if (r := resolve(schema, reader.schema))]
        self._readings = [(reader, reading) for reader, reading in readings if not reading.never]
        self._faults = [
            *filter(None, unmet.values()),
            *(self._unreadable(reader, r.never, Extent.SCHEMA) for reader, r in readings if r.never),
            *layout_faults(written_paths(schema, wanted), wanted, expectation),
        ]
        if self._record is None and not expectation.forward_other_records:
            detail = f"the value is {describe(schema)}, and the contract lists only {listing(expectation.records)}"
            self._faults.append(Fault(Reason.WRONG_TYPE, detail, None, Extent.SCHEMA))
        planned = {spec.name: plan_patch(schema, spec, [r for _, r in self._readings]) for spec in self._specs}
        self.patches = {name: patch for name, patch in planned.items() if patch}

    def collect(self, cells: Cells, found: Found) -> None:
        count = len(cells.values)
        columns = [pl.Series(WRITER, [self._label]), pl.Series(RECORD, [self._record], pl.String)]
        columns += [pl.Series(spec.replaceable, [True]) for spec in self._specs if spec.name in self.patches]
        columns = [column.new_from_index(0, count) for column in columns]
        own_faults = dict.fromkeys(self._unreadable_values(cells))
        for spec in self._specs:
            extracted, faults = extract(self._schema, cells.values, spec, self._expectation)
            columns += extracted
            own_faults |= dict.fromkeys((cells.rows[position], fault) for position, fault in faults)
        found.add(cells.rows, pl.DataFrame(columns))
        if self._faults:
            for row in cells.rows:
                found.faults[row] += self._faults
        for row, fault in own_faults:
            found.faults[row].append(fault)

    def _unreadable_values(self, cells: Cells) -> Iterator[tuple[int, Fault]]:
        for reader, reading in self._readings:
            for row, obstacle in obstacles(reading, self._schema, cells):
                yield row, self._unreadable(reader, obstacle, Extent.VALUE)

    def _unreadable(self, reader: str, obstacle: Obstacle, extent: Extent) -> Fault:
        specs, path = self._expectation.columns_of(self._record), obstacle.path
        field = next((spec.name for spec in specs if spec.path == path), path_text(path[:8]) if path else None)
        hidden = any(spec.sensitive and spec.path == path[: len(spec.path)] for spec in specs)
        symbol = f" ({show(obstacle.symbol)})" if obstacle.symbol and not hidden else ""
        detail = f"{reader} cannot read the record: {field or 'the value'}{symbol} {obstacle.problem}"
        return Fault(Reason.UNREADABLE, detail, field, extent)


def _without(cells: Cells, rows: dict[int, Fault]) -> Cells:
    if not rows:
        return cells
    kept = [pair for pair in zip(*cells, strict=True) if pair[0] not in rows]
    return Cells([row for row, _ in kept], [value for _, value in kept])
