"""One kind of record that a writer sends, held against a contract: what is decided once, and its columns."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl

from gatekeeper.columns.columns import (
    ANY_RECORD,
    ENCRYPTED,
    RECORD,
    WRITER,
    ColumnsBuilder,
    Expectation,
    Fault,
    path_text,
)
from gatekeeper.columns.layout import layout_faults
from gatekeeper.findings.finding import Extent
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.avro.compiled import Bodies, decode
from gatekeeper.formats.avro.encryption import is_encrypted
from gatekeeper.formats.avro.extraction import extract
from gatekeeper.formats.avro.replacement import plan_patch
from gatekeeper.formats.avro.resolution import Obstacle, obstacles, resolve
from gatekeeper.formats.avro.schema import Schema, describe
from gatekeeper.formats.avro.shape import entry_for, mismatch, written_paths
from gatekeeper.formats.avro.table import DecodeTable, build_table
from gatekeeper.formats.avro.wire import RawValues
from gatekeeper.wording import listing, show


class BranchPlan:
    """A writer's whole schema, or the branch of its top-level union that has the number `branch`."""

    def __init__(self, schema: Schema, label: str, expectation: Expectation, branch: int | None, guarded: bool) -> None:
        self._schema = schema
        self._label = label
        self._branch = branch
        self._guarded = guarded
        self._expectation = expectation
        self._record = entry_for(schema, expectation.records) if expectation.records else ANY_RECORD
        wanted = expectation.columns_of(self._record)
        self._names = {spec.path: spec.name for spec in reversed(wanted)}
        self._sensitive = {spec.path for spec in wanted if spec.sensitive}
        unmet = {spec: mismatch(schema, spec, 0, expectation, Extent.SCHEMA) for spec in wanted}
        encrypted = {spec.name: None for spec in wanted if not unmet[spec] and is_encrypted(schema, spec.path)}
        self._encrypted = json.dumps(list(encrypted)) if encrypted else None
        # A field without a column does not apply, so no value rule, default or statistic comes near its ciphertext.
        self._specs = [spec for spec in wanted if not unmet[spec] and spec.name not in encrypted]
        readings = [(reader.label, r) for reader in expectation.readers if (r := resolve(schema, reader.schema))]
        self._readings = [(reader, reading) for reader, reading in readings if not reading.never]
        self.faults = [
            *filter(None, unmet.values()),
            *(self._unreadable(reader, r.never, Extent.SCHEMA) for reader, r in readings if r.never),
            *layout_faults(written_paths(schema, wanted), wanted, expectation),
        ]
        if self._record is None and not expectation.forward_other_records:
            detail = f"the value is {describe(schema)}, and the contract lists only {listing(expectation.records)}"
            self.faults.append(Fault(Reason.WRONG_TYPE, detail, None, Extent.SCHEMA))
        planned = {spec.name: plan_patch(schema, spec, [r for _, r in self._readings]) for spec in self._specs}
        self.patches = {name: patch for name, patch in planned.items() if patch}

    def take_fine(self, bodies: Bodies, found: ColumnsBuilder) -> dict[int, int]:
        """Add the records that the compiled decoder finds plainly fine, and give the others' outcomes by position."""
        decoded = decode(self.table, bodies)
        if decoded.rows:
            self._add(decoded.rows, decoded.columns, found)
        return decoded.others

    def collect(self, cells: RawValues, found: ColumnsBuilder) -> None:
        columns = []
        own_faults = dict.fromkeys(self._unreadable_values(cells))
        for spec in self._specs:
            extracted, faults = extract(self._schema, cells.values, spec, self._expectation)
            columns += extracted
            own_faults |= dict.fromkeys((cells.rows[position], fault) for position, fault in faults)
        self._add(cells.rows, columns, found)
        for row, fault in own_faults:
            found.faults[row].append(fault)

    @cached_property
    def table(self) -> DecodeTable:
        readings = [reading for _, reading in self._readings]
        return build_table(
            self._schema, self._specs, readings, self._expectation, guarded=self._guarded, branch=self._branch
        )

    def _add(self, rows: Sequence[int], columns: list[pl.Series], found: ColumnsBuilder) -> None:
        constants = [pl.Series(WRITER, [self._label]), pl.Series(RECORD, [self._record], pl.String)]
        constants += [pl.Series(ENCRYPTED, [self._encrypted])] if self._encrypted else []
        constants += [pl.Series(spec.replaceable, [True]) for spec in self._specs if spec.name in self.patches]
        found.add(rows, pl.DataFrame([*(column.new_from_index(0, len(rows)) for column in constants), *columns]))
        if self.faults:
            for row in rows:
                found.faults[row] += self.faults

    def _unreadable_values(self, cells: RawValues) -> Iterator[tuple[int, Fault]]:
        for reader, reading in self._readings:
            for row, obstacle in obstacles(reading, self._schema, cells):
                yield row, self._unreadable(reader, obstacle, Extent.VALUE)

    def _unreadable(self, reader: str, obstacle: Obstacle, extent: Extent) -> Fault:
        path = obstacle.path
        field = self._names.get(path, path_text(path[:8]) if path else None)
        hidden = any(path[:length] in self._sensitive for length in range(len(path) + 1))
        symbol = f" ({show(obstacle.symbol)})" if obstacle.symbol and not hidden else ""
        detail = f"{reader} cannot read the record: {field or 'the value'}{symbol} {obstacle.problem}"
        return Fault(Reason.UNREADABLE, detail, field, extent)
