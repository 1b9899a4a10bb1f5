"""Decodes the bodies of one writer schema to the columns that a contract needs.

The compiled decoder, where it is in use, takes the records that are plainly fine. fastavro reads all the others, so
that each fault is found and described in one place.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from gatekeeper.columns.byte_column import ByteColumn, rows_by_number
from gatekeeper.columns.columns import TOO_MANY_VALUES, WRITER, Columns, ColumnsBuilder, Expectation
from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.formats.avro.decode.branch_plan import BranchPlan
from gatekeeper.formats.avro.decode.table import UNLIMITED, DecodeTable, Outcome, build_table
from gatekeeper.formats.avro.schema import EncryptedValue, Schema, Union
from gatekeeper.formats.avro.soundness import unsound_values
from gatekeeper.formats.avro.wire import (
    MOST_HARMLESS_BYTES,
    Codec,
    RawValues,
    branch_of,
    in_branch,
    leading_number,
    parts,
)
from gatekeeper.formats.compiled_decoders import why_not_compiled
from gatekeeper.formats.interface import Bodies

AFTER_CORRUPT_RECORD = ReadingKind.AFTER_CORRUPT_RECORD.finding()
_PROBLEMS: dict[int, str] = {
    Outcome.UNSOUND: "it holds a value that its type does not allow",
    Outcome.PADDED_INT: "an int is longer than 5 bytes",
    Outcome.WRONG_BLOCK_SIZE: "a block of an array or map states the wrong size",
    Outcome.LEFT_OVER: "it has bytes left over",
    Outcome.MALFORMED: "its bytes cannot be read",
    Outcome.LONG_NUMBER: "a number is longer than 64 bits",
    Outcome.BAD_BRANCH: "it picks a union branch that the schema does not have",
}
_REFUSALS = {outcome: ReadingKind.MALFORMED_BODY.finding(problem=problem) for outcome, problem in _PROBLEMS.items()}
"""Used only where fastavro, whose faults can name the field, then finds nothing wrong with the refused record."""


class SchemaDecoder:
    """Avro's PreparedSchema. It also reads the blocks of a container file."""

    def __init__(self, schema: Schema, label: str | None, expectation: Expectation) -> None:
        self.codec = Codec(schema)
        self._schema = schema
        self._expectation = expectation
        self._label = label
        shape = schema.holds if isinstance(schema, EncryptedValue) else schema
        branches = dict(enumerate(shape.branches)) if isinstance(shape, Union) else {None: shape}
        self.kinds = [
            BranchPlan(kind, label, expectation, branch, self.codec.guarded) for branch, kind in branches.items()
        ]
        self._uses_compiled = bool(self.kinds) and not why_not_compiled()

    def decode(self, bodies: Bodies, batch: ColumnsBuilder) -> None:
        if isinstance(self._schema, EncryptedValue):
            self._add_encrypted(bodies.rows, batch)
        elif self._uses_compiled and not self.codec.verbatim:
            self._read_compiled(bodies, self.codec.read_body, batch)
        else:
            self.add_raw(RawValues(bodies.rows, list(map(self.codec.read_body, bodies.values, bodies.starts))), batch)

    def read_blocks(self, blocks: Sequence[tuple[int, bytes | Finding]]) -> Columns:
        """Each block is a count of records, and their bodies joined end to end or the fault that they all have.

        They are decoded as one, since that has a fixed cost for each field and a block may hold a single record.
        """
        batch = ColumnsBuilder(sum(count for count, _ in blocks), self._expectation)
        rows: list[int] = []
        values: list[Any] = []
        first = 0
        for count, data in blocks:
            own, rest = ([], data) if isinstance(data, Finding) else self._records_of(data, count)
            rows += range(first, first + len(own))
            values += own
            for row in range(first + len(own), first + count):
                batch.faults[row].append(rest)
            first += count
        if rows and self._uses_compiled:
            bodies = Bodies(rows, values, [0] * len(values))
            self._read_compiled(bodies, lambda value, start: self.codec.read_at(value, start)[0], batch)
        elif rows:
            self.add_raw(RawValues(rows, values), batch)
        return batch.columns()

    def whole_bodies(self, data: bytes, count: int) -> tuple[int, int]:
        """How many of at most `count` bodies lie whole at the start of the data, and how many bytes they take."""
        if self._uses_compiled:
            bodies = self._split(data, count)
            return len(bodies), sum(map(len, bodies))
        found = size = 0
        while found < count and (end := self.codec.end_of(data, size)) is not None:
            found, size = found + 1, end
        return found, size

    def add_raw(self, decoded: RawValues, batch: ColumnsBuilder, refused: Mapping[int, Finding] | None = None) -> None:
        """Adds the raw values that the codec gave, faults among them, to a batch. No row of `refused` gets in."""
        broken = {row: value for row, value in zip(*decoded, strict=True) if type(value) is Finding}
        faults = {**(refused or {}), **broken, **unsound_values(self._schema, _without(decoded, broken))}
        raws = _without(decoded, faults)
        for row, fault in faults.items():
            batch.faults[row].append(fault)
        if isinstance(self._schema, Union):
            for index, _, branch in parts(self._schema, raws):
                self.kinds[int(index)].add_raw(branch, batch)
        elif raws.values:
            self.kinds[0].add_raw(raws, batch)

    def _add_encrypted(self, rows: Sequence[int], batch: ColumnsBuilder) -> None:
        """The values are ciphertext, so only the schema is judged; a union only where the branch cannot matter."""
        batch.add(rows, pl.Series(WRITER, [self._label]).new_from_index(0, len(rows)).to_frame())
        stopping = [[one for one in kind.faults if one.reason is not Reason.UNKNOWN_FIELD] for kind in self.kinds]
        if self.kinds and (all(stopping) or all(kind.faults == self.kinds[0].faults for kind in self.kinds)):
            for row in rows if self.kinds[0].faults else ():
                batch.faults[row] += self.kinds[0].faults

    def _read_compiled(self, bodies: Bodies, read: Callable[[bytes, int], Any], batch: ColumnsBuilder) -> None:
        if self.codec.guarded and (is_large := ByteColumn.of(bodies.values).sizes > MOST_HARMLESS_BYTES).any():
            # A guarded table cannot enforce MAX_RECORD_VALUES, so a body that might exceed it is read in Python.
            rows, values, starts = bodies.at(np.flatnonzero(is_large))
            self.add_raw(RawValues(rows, list(map(read, values, starts))), batch)
            bodies = bodies.at(np.flatnonzero(~is_large))
        groups = _by_branch(bodies, len(self.kinds)) if isinstance(self._schema, Union) else [(0, bodies)]
        for index, group in groups:
            if others := self.kinds[index].add_compiled(group, batch):
                rows, values, starts = group.at(list(others))
                refused = {
                    row: _REFUSALS[why] for row, why in zip(rows, others.values(), strict=True) if why in _REFUSALS
                }
                self.add_raw(RawValues(rows, list(map(read, values, starts))), batch, refused)

    def _records_of(self, data: bytes, count: int) -> tuple[list[Any], Finding]:
        """A block's first records, and the fault of any others. After a corrupt one, the rest cannot be found."""
        if not count:
            return [], AFTER_CORRUPT_RECORD
        return self._bodies_of(data, count) if self._uses_compiled else self._values_of(data, count)

    def _bodies_of(self, data: bytes, count: int) -> tuple[list[bytes], Finding]:
        bodies = self._split(data, count)
        rest = data[sum(map(len, bodies)) :]
        if len(bodies) < count:
            return [*bodies, rest], AFTER_CORRUPT_RECORD
        return (bodies[:-1], _left_over(len(rest))) if rest else (bodies, AFTER_CORRUPT_RECORD)

    def _values_of(self, data: bytes, count: int) -> tuple[list[Any], Finding]:
        values: list[Any] = []
        end = 0
        for _ in range(count):
            start = end
            value, end = self.codec.read_at(data, start)
            values.append(value)
            if value is TOO_MANY_VALUES and (true_end := self.codec.end_of(data, start)):
                end = true_end
            elif isinstance(value, Finding):
                break
        if end < len(data):
            values[-1] = _left_over(len(data) - end)
        return values, AFTER_CORRUPT_RECORD

    def _split(self, block: bytes, count: int) -> list[bytes]:
        """At most `count` bodies from the start of a block, up to the first whose end cannot be found."""
        from gatekeeper.formats.avro import _native

        return _native.split(self._splitting_table.packed, block, count)

    @cached_property
    def _splitting_table(self) -> DecodeTable:
        """A table with no lanes, which only finds where a body ends."""
        return build_table(self._schema, guarded=self.codec.guarded, most_values=UNLIMITED)

    def with_defaults(self, value: bytes, body_start: int, fields: Iterable[str]) -> bytes:
        """The value with the contract's defaults in `fields`, under the same frame."""
        raw = self.codec.read_body(value, body_start)
        union = self._schema if isinstance(self._schema, Union) else None
        index, record = branch_of(union, raw) if union else (0, raw)
        for field in fields:
            record = self.kinds[index].patches[field].applied_to(record)
        return value[:body_start] + self.codec.write_body(in_branch(union, index, record) if union else record)


def _by_branch(bodies: Bodies, branch_count: int) -> Iterator[tuple[int, Bodies]]:
    """Groups the bodies of a top-level union by branch. A bad index goes to branch 0, whose table refuses it."""
    own = bodies.unframed()
    firsts = own.byte_at(0)
    branches = (firsts >> 1) ^ -(firsts & 1)
    longer = np.flatnonzero(firsts >= 0x80)
    branches[longer] = [min(max(leading_number(body, 0) or 0, 0), branch_count) for body in own[longer]]
    branches[(branches < 0) | (branches >= branch_count) | (firsts < 0)] = 0
    return ((branch, bodies.at(found)) for branch, found in rows_by_number(branches))


def _left_over(size: int) -> Finding:
    """Nothing shows which record of the block was misread or not counted, so the last one stands for it."""
    return ReadingKind.BLOCK_LEFT_OVER.finding(size=size)


def _without(raws: RawValues, rows: dict[int, Finding]) -> RawValues:
    if not rows:
        return raws
    kept = [pair for pair in zip(*raws, strict=True) if pair[0] not in rows]
    return RawValues([row for row, _ in kept], [value for _, value in kept])
