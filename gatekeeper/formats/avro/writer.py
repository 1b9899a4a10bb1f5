"""The bodies of one writer schema to the columns that a contract needs, by whichever decoder is in use."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from gatekeeper.columns.columns import TOO_MANY_VALUES, WRITER, Columns, ColumnsBuilder, Expectation, Fault
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.avro.compiled import REFUSALS, Bodies, by_branch, split
from gatekeeper.formats.avro.kind import BranchPlan
from gatekeeper.formats.avro.scan import could_pass_limit
from gatekeeper.formats.avro.schema import Schema, Sealed, Union
from gatekeeper.formats.avro.soundness import unsound_values
from gatekeeper.formats.avro.table import ENDLESS, DecodeTable, build_table
from gatekeeper.formats.avro.wire import Codec, RawValues, branch_of, in_branch, parts
from gatekeeper.formats.native import why_not_compiled
from gatekeeper.wording import counted

LOST = Fault(Reason.UNDECODABLE, "the record comes after a corrupt one in the same block of the file")


class SchemaDecoder:
    """The compiled decoder, where it is in use, takes the records that are plainly fine.

    fastavro reads all the others, so that each fault is worded in one place.
    """

    def __init__(self, schema: Schema, label: str, expectation: Expectation) -> None:
        self.codec = Codec(schema)
        self._schema = schema
        self._expectation = expectation
        self._label = label
        shape = schema.holds if isinstance(schema, Sealed) else schema
        branches = dict(enumerate(shape.branches)) if isinstance(shape, Union) else {None: shape}
        self.kinds = [
            BranchPlan(kind, label, expectation, branch, self.codec.guarded) for branch, kind in branches.items()
        ]
        self._compiled = bool(self.kinds) and not why_not_compiled()

    def read(self, bodies: Bodies, found: ColumnsBuilder) -> None:
        """Add the values of Kafka records to a batch."""
        if isinstance(self._schema, Sealed):
            self._pass_unread(bodies.rows, found)
        elif self._compiled and not self.codec.verbatim:
            self._read_compiled(bodies, self.codec.read_body, found)
        else:
            self.collect(RawValues(bodies.rows, list(map(self.codec.read_body, bodies.values, bodies.starts))), found)

    def read_block(self, data: bytes, count: int) -> Columns:
        return self.read_blocks([(count, data)])

    def read_blocks(self, blocks: Sequence[tuple[int, bytes | Fault]]) -> Columns:
        """Each is a count of bodies joined end to end, as in an Avro file, or the fault of them all.

        They are decoded as one, since that has a fixed cost for each field and a block may hold a single record.
        """
        found = ColumnsBuilder(sum(count for count, _ in blocks), self._expectation)
        rows: list[int] = []
        values: list[Any] = []
        first = 0
        for count, data in blocks:
            own, rest = ([], data) if isinstance(data, Fault) else self._records_of(data, count)
            rows += range(first, first + len(own))
            values += own
            for row in range(first + len(own), first + count):
                found.faults[row].append(rest)
            first += count
        if rows and self._compiled:
            bodies = Bodies(rows, values, [0] * len(values))
            self._read_compiled(bodies, lambda value, start: self.codec.read_at(value, start)[0], found)
        elif rows:
            self.collect(RawValues(rows, values), found)
        return found.columns()

    def whole_bodies(self, data: bytes, count: int) -> tuple[int, int]:
        """How many of at most `count` bodies lie whole at the start of the data, and how many bytes they take."""
        if self._compiled:
            bodies = split(self._outline, data, count)
            return len(bodies), sum(map(len, bodies))
        found = size = 0
        while found < count and (end := self.codec.end_of(data, size)) is not None:
            found, size = found + 1, end
        return found, size

    def collect(self, decoded: RawValues, found: ColumnsBuilder, refused: Mapping[int, Fault] | None = None) -> None:
        """Add the raw values that the codec gave, faults among them, to a batch. No row of `refused` gets in."""
        broken = {row: value for row, value in zip(*decoded, strict=True) if type(value) is Fault}
        faults = {**(refused or {}), **broken, **unsound_values(self._schema, _without(decoded, broken))}
        cells = _without(decoded, faults)
        for row, fault in faults.items():
            found.faults[row].append(fault)
        if isinstance(self._schema, Union):
            for index, _, branch in parts(self._schema, cells):
                self.kinds[int(index)].collect(branch, found)
        elif cells.values:
            self.kinds[0].collect(cells, found)

    def _pass_unread(self, rows: Sequence[int], found: ColumnsBuilder) -> None:
        """Only the schema can be judged, and of a union only where it makes no difference which branch was taken."""
        found.add(rows, pl.Series(WRITER, [self._label]).new_from_index(0, len(rows)).to_frame())
        stopping = [[one for one in kind.faults if one.reason is not Reason.UNKNOWN_FIELD] for kind in self.kinds]
        if self.kinds and (all(stopping) or all(kind.faults == self.kinds[0].faults for kind in self.kinds)):
            for row in rows if self.kinds[0].faults else ():
                found.faults[row] += self.kinds[0].faults

    def _read_compiled(self, bodies: Bodies, read: Callable[[bytes, int], Any], found: ColumnsBuilder) -> None:
        sizes = map(len, bodies.values) if self.codec.guarded else ()
        if large := [position for position, size in enumerate(sizes) if could_pass_limit(size)]:
            # A guarded table does not limit the count of all a body's values.
            rows, values, starts = bodies.at(large)
            self.collect(RawValues(rows, list(map(read, values, starts))), found)
            bodies = bodies.at(sorted(set(range(len(bodies.rows))).difference(large)))
        groups = by_branch(bodies, len(self.kinds)) if isinstance(self._schema, Union) else [(0, bodies)]
        for index, group in groups:
            if others := self.kinds[index].take_fine(group, found):
                rows, values, starts = group.at(list(others))
                refused = {
                    row: REFUSALS[why] for row, why in zip(rows, others.values(), strict=True) if why in REFUSALS
                }
                self.collect(RawValues(rows, list(map(read, values, starts))), found, refused)

    def _records_of(self, data: bytes, count: int) -> tuple[list[Any], Fault]:
        """A block's first records, and the fault of any others. After a corrupt one, the rest cannot be found."""
        if not count:
            return [], LOST
        return self._bodies_of(data, count) if self._compiled else self._values_of(data, count)

    def _bodies_of(self, data: bytes, count: int) -> tuple[list[bytes], Fault]:
        bodies = split(self._outline, data, count)
        rest = data[sum(map(len, bodies)) :]
        if len(bodies) < count:
            return [*bodies, rest], LOST
        return (bodies[:-1], _left_over(len(rest))) if rest else (bodies, LOST)

    def _values_of(self, data: bytes, count: int) -> tuple[list[Any], Fault]:
        values: list[Any] = []
        end = 0
        for _ in range(count):
            start = end
            value, end = self.codec.read_at(data, start)
            values.append(value)
            if value is TOO_MANY_VALUES and (true_end := self.codec.end_of(data, start)):
                end = true_end
            elif isinstance(value, Fault):
                break
        if end < len(data):
            values[-1] = _left_over(len(data) - end)
        return values, LOST

    @cached_property
    def _outline(self) -> DecodeTable:
        """A table with no lanes, which only finds where a body ends."""
        return build_table(self._schema, guarded=self.codec.guarded, most_values=ENDLESS)

    def with_defaults(self, value: bytes, body_start: int, fields: Iterable[str]) -> bytes:
        """The value with the contract's defaults in `fields`, under the same frame."""
        raw = self.codec.read_body(value, body_start)
        union = self._schema if isinstance(self._schema, Union) else None
        index, record = branch_of(union, raw) if union else (0, raw)
        for field in fields:
            record = self.kinds[index].patches[field].applied_to(record)
        return value[:body_start] + self.codec.write_body(in_branch(union, index, record) if union else record)


def _left_over(size: int) -> Fault:
    """Nothing shows which record of the block was misread or not counted, so the last one stands for it."""
    return Fault(Reason.UNDECODABLE, f"the record's block of the file ends with {counted(size, 'byte')} left over")


def _without(cells: RawValues, rows: dict[int, Fault]) -> RawValues:
    if not rows:
        return cells
    kept = [pair for pair in zip(*cells, strict=True) if pair[0] not in rows]
    return RawValues([row for row, _ in kept], [value for _, value in kept])
