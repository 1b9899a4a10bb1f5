"""Bodies to a contract's columns with the compiled decoder. Only call this where choice.py says that it is in use."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from gatekeeper.columns.columns import ColumnSpec, Fault, FieldType, outline
from gatekeeper.findings.reasons import Reason
from gatekeeper.formats.avro.extraction import by_row
from gatekeeper.formats.avro.scan import leading_number
from gatekeeper.formats.avro.schema import Schema
from gatekeeper.formats.avro.table import ColumnSource, DecodeTable, Outcome
from gatekeeper.formats.avro.values import from_numbers

_PROBLEMS: dict[int, str] = {
    Outcome.UNSOUND: "it holds a value that its type does not allow",
    Outcome.PADDED_INT: "an int is longer than 5 bytes",
    Outcome.WRONG_BLOCK_SIZE: "a block of an array or map states the wrong size",
    Outcome.LEFT_OVER: "it has bytes left over",
    Outcome.MALFORMED: "its bytes cannot be read",
    Outcome.LONG_NUMBER: "a number is longer than 64 bits",
    Outcome.BAD_BRANCH: "it picks a union branch that the schema does not have",
}
REFUSALS = {
    outcome: Fault(Reason.UNDECODABLE, f"the body does not fit its schema: {problem}")
    for outcome, problem in _PROBLEMS.items()
}
"""The fault of a refused record in which fastavro's path, which can name the field, finds nothing wrong."""


class Bodies(NamedTuple):
    """Records of one writer: each one's row in the batch, its bytes, and where in them the body starts."""

    rows: Sequence[int]
    values: Sequence[bytes]
    starts: Sequence[int]

    def at(self, positions: Sequence[int]) -> "Bodies":
        return Bodies(
            [self.rows[at] for at in positions],
            [self.values[at] for at in positions],
            [self.starts[at] for at in positions],
        )


@dataclass(frozen=True)
class Decoded:
    rows: Sequence[int]
    """The records that are plainly fine, which are those in `columns`."""
    columns: list[pl.Series]
    others: dict[int, int]
    """The outcome of every other record, by its position among the bodies."""


def decode(table: DecodeTable, bodies: Bodies) -> Decoded:
    from gatekeeper.formats.avro import _native

    outcomes, capsules = _native.decode(table.packed, tuple(bodies.values), tuple(bodies.starts))
    rows, others = bodies.rows, {}
    if outcomes.count(Outcome.FINE) < len(outcomes):
        others = {position: outcome for position, outcome in enumerate(outcomes) if outcome}
        rows = [row for row, outcome in zip(rows, outcomes, strict=True) if not outcome]
    if not rows:
        return Decoded(rows, [], others)
    lanes = [pl.Series(_ArrowArray(pair)) for pair in capsules]
    every_row = pl.Series([True]).new_from_index(0, len(rows))
    return Decoded(rows, [column for source in table.sources for column in _columns(source, lanes, every_row)], others)


def split(table: DecodeTable, block: bytes, count: int) -> list[bytes]:
    """At most `count` bodies from the start of a block, up to the first whose end cannot be found."""
    from gatekeeper.formats.avro import _native

    return _native.split(table.packed, block, count)


def by_branch(bodies: Bodies, branch_count: int) -> Iterator[tuple[int, Bodies]]:
    """The bodies of a top-level union, by their first number. One with no such branch is for the first to refuse."""
    positions = defaultdict(list)
    for position, (value, start) in enumerate(zip(bodies.values, bodies.starts, strict=True)):
        branch = leading_number(value, start) or 0
        positions[branch if 0 <= branch < branch_count else 0].append(position)
    return ((branch, bodies.at(found)) for branch, found in positions.items())


@dataclass(frozen=True)
class _ArrowArray:
    capsules: tuple[object, object]

    def __arrow_c_array__(self, requested_schema: object | None = None) -> tuple[object, object]:
        return self.capsules


def _columns(source: ColumnSource, lanes: Sequence[pl.Series], every_row: pl.Series) -> list[pl.Series]:
    spec, presence = source.spec, every_row if source.presence is None else lanes[source.presence]
    parts = [_converted(schema, spec, lanes[lane]) for schema, lane in source.values.items()]
    values = parts.pop() if parts else pl.Series(dtype=spec.value_dtype).clear(len(presence))
    for part in parts:
        values = part.zip_with(part.is_not_null(), values)
    if spec.repeated:
        return by_row(presence, values, len(every_row), spec)
    return [values.alias(spec.name), presence.alias(spec.applies)]


def _converted(schema: Schema, spec: ColumnSpec, lane: pl.Series) -> pl.Series:
    if schema.kind in ("array", "map"):
        return outline(lane)
    if schema.kind in ("enum", "int", "long", "float"):
        return from_numbers(schema, spec, lane)
    if schema.kind == "fixed" and spec.type is FieldType.UUID:
        digits = lane.bin.encode("hex")
        groups = [digits.str.slice(start, length) for start, length in ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))]
        return pl.select(pl.concat_str(groups, separator="-")).to_series()
    return lane
