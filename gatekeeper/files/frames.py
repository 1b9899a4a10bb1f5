"""Any polars frame, nested or with flat dotted names, as the columns that a contract needs."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import and_

import polars as pl

from gatekeeper.columns.columns import EACH, Columns, ColumnSpec, Expectation, FieldPath, FieldType, path_text
from gatekeeper.columns.layout import layout_faults
from gatekeeper.errors import UnusableInput
from gatekeeper.files.absences import Absences
from gatekeeper.files.cells import Cells, assemble, entry, with_broken
from gatekeeper.files.conventions import Conventions, FixedConventions
from gatekeeper.files.numbers import where
from gatekeeper.files.record_size import FEWER_FIELDS, RowSizes, field_names, names_problem
from gatekeeper.files.typed_values import plain, read_typed
from gatekeeper.findings.finding import Extent, Finding
from gatekeeper.findings.record_kinds import ReadingKind


def conform(frame: pl.DataFrame, expectation: Expectation, record: str | None = None) -> Columns:
    """A row for each of the frame's, not yet `placed`. `record` names the entry of the contract's `records`."""
    if problem := names_problem(list(field_names(frame.schema.items())), "the frame"):
        raise UnusableInput(problem, FEWER_FIELDS)
    reader = FrameReader(expectation, record, FixedConventions(), "the frame")
    too_large = RowSizes.of(frame).faults()
    others = frame.filter(~pl.int_range(pl.len()).is_in(list(too_large))) if too_large else frame
    return with_broken(reader.columns(others), too_large, expectation)


@dataclass(frozen=True, eq=False)
class ReachedColumn:
    """The values that lie `depth` steps along a field's path, each with its row."""

    rows: pl.Series
    values: pl.Series
    depth: int
    _narrowed: dict[int, "ReachedColumn"] = field(default_factory=dict)

    @cached_property
    def dtype(self) -> pl.DataType:
        return plain(self.values).dtype

    @cached_property
    def inside(self) -> dict[str, "ReachedColumn"]:
        """What each further step leads to. A struct is taken apart once for all the fields in it."""
        values, depth = plain(self.values), self.depth + 1
        if isinstance(self.dtype, pl.List):
            items = pl.DataFrame({"row": self.rows, "item": values}).filter(values.list.len() > 0).explode("item")
            return {EACH: ReachedColumn(items["row"], items["item"], depth)}
        if not isinstance(self.dtype, pl.Struct):
            return {}
        present = values.is_not_null()
        rows, columns = self.rows.filter(present), values.filter(present).struct.unnest()
        return {column.name: ReachedColumn(rows, column, depth) for column in columns if column.name != EACH}

    def among(self, holders: Sequence[pl.Series]) -> "ReachedColumn":
        """A whole column's rows in which all the records around it are present."""
        if len(holders) not in self._narrowed:
            kept = reduce(and_, holders)
            self._narrowed[len(holders)] = ReachedColumn(self.rows.filter(kept), self.values.filter(kept), self.depth)
        return self._narrowed[len(holders)]


class Named:
    """A frame's columns by name. polars would list them all again for each question."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.columns = frame.to_dict()
        self.rows = pl.int_range(frame.height, eager=True)
        self._starts: dict[FieldPath, ReachedColumn] = {}

    def start(self, spec: ColumnSpec) -> ReachedColumn | None:
        """The column that holds the field, or holds something that does."""
        for depth in range(len(spec.path), -1, -1):
            if (name := path_text(spec.path[:depth])) in self.columns and EACH not in spec.path[:depth]:
                return self._starts.setdefault(spec.path[:depth], ReachedColumn(self.rows, self.columns[name], depth))
        return None

    def inside(self, path: FieldPath) -> Collection[str]:
        """The dotted names that go on from the path."""
        return self._by_prefix.get(path_text(path), ()) if path else self.columns

    @cached_property
    def _by_prefix(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.columns:
            steps = name.split(".")
            for length in range(1, len(steps)):
                found.setdefault(".".join(steps[:length]), []).append(name)
        return found


class FrameReader:
    """Its frames all have the same columns."""

    def __init__(self, expectation: Expectation, record: str | None, conventions: Conventions, holder: str) -> None:
        self.record = entry(expectation, record)
        self.specs = expectation.columns_of(self.record)
        self.expectation = expectation
        self.conventions = conventions
        self._holder = holder
        self._absences: dict[tuple[str | None, FieldPath], Absences] = {}

    def columns(self, frame: pl.DataFrame) -> Columns:
        faults = layout_faults(list(dict.fromkeys(_paths(frame.schema.items(), ()))), self.specs, self.expectation)
        named = Named(frame)
        flat_records = self._flat_records(named)
        found = {}
        for spec in self.specs:
            cells = self._cells(named, spec, flat_records)
            if isinstance(cells, Finding):
                faults.append(cells)
            elif cells:
                found[spec] = cells
        shared = dict.fromkeys(range(frame.height), tuple(faults)) if faults else {}
        return assemble(frame.height, found, shared, self.record, self.expectation)

    def descend(self, at: ReachedColumn, spec: ColumnSpec) -> ReachedColumn | Finding | None:
        """Follow the path to its end. None where the field is excused, or everything on the way is null."""
        for depth in range(at.depth, len(spec.path)):
            step, inside = spec.path[depth], at.inside
            if step in inside:
                at = inside[step]
            elif step != EACH and isinstance(at.dtype, pl.Struct):
                return self._missing(spec, depth, at.values.name, inside)
            elif at.dtype == pl.Null:
                return None
            else:
                parent, written = path_text(spec.path[:depth]), _name(at.dtype)
                return ReadingKind.MISSING_FIELD.finding(
                    spec.name, extent=Extent.SCHEMA, holder=self._holder, parent=parent, written=written
                )
        return ReachedColumn(at.rows, plain(at.values), len(spec.path))

    def read(self, at: ReachedColumn, spec: ColumnSpec) -> Cells | Finding | None:
        end = self.descend(at, spec)
        if not isinstance(end, ReachedColumn):
            return end
        if cells := read_typed(end.rows, end.values, spec, self.conventions):
            return cells
        dtype = end.values.dtype
        maybe_time = "number" if spec.type is FieldType.TIMESTAMP and dtype.is_integer() else None
        return ReadingKind.WRONG_TYPE.finding(
            spec.name, extent=Extent.SCHEMA, written=_name(dtype), expected=spec.type.value, maybe_time=maybe_time
        )

    def filled(self, column: pl.Series) -> pl.Series:
        return column.is_not_null()

    def _cells(self, named: Named, spec: ColumnSpec, flat: dict[FieldPath, pl.Series]) -> Cells | Finding | None:
        at = named.start(spec)
        if at is None and spec.path in flat:
            at = ReachedColumn(named.rows, flat[spec.path], len(spec.path))
        if at is None:
            depth = max((depth for depth in range(1, len(spec.path)) if named.inside(spec.path[:depth])), default=0)
            skipped = len(path_text(spec.path[:depth])) + 1 if depth else 0
            return self._missing(spec, depth, None, (name[skipped:] for name in named.inside(spec.path[:depth])))
        levels = (spec.path[:depth] for depth in range(max(1, len(spec.path))))
        if holders := [flat[level] for level in levels if level in flat]:
            at = at.among(holders)
        return Cells(at.rows, where(at.values, at.values)) if spec.path in flat else self.read(at, spec)

    def _flat_records(self, named: Named) -> dict[FieldPath, pl.Series]:
        """Where each listed record that is spread over dotted columns is present: in rows that fill any of them."""
        return {
            spec.path: pl.DataFrame([self.filled(named.columns[name]).alias(name) for name in names]).max_horizontal()
            for spec in self.specs
            if spec.type is FieldType.RECORD and not named.start(spec) and (names := named.inside(spec.path))
        }

    def _missing(self, spec: ColumnSpec, depth: int, column: str | None, present: Iterable[str]) -> Finding | None:
        """`present` are the names at that depth, inside the `column` or among the frame's own."""
        if depth < spec.optional_steps:
            return None
        key = column, spec.path[:depth]
        if key not in self._absences:
            self._absences[key] = Absences(spec.path[:depth], list(present), self.expectation, self._holder)
        return self._absences[key].fault(spec)


def _paths(fields: Iterable[tuple[str, object]], level: FieldPath) -> Iterator[FieldPath]:
    for name, dtype in fields:
        steps = name.split(".")
        yield from ((*level, *steps[:length]) for length in range(1, len(steps) + 1))
        path = (*level, *steps)
        while isinstance(dtype, pl.List | pl.Array | pl.Map):
            path, dtype = (*path, EACH), dtype.value if isinstance(dtype, pl.Map) else dtype.inner
        if isinstance(dtype, pl.Struct):
            yield from _paths(((one.name, one.dtype) for one in dtype.fields), path)


def _name(dtype: pl.DataType) -> str:
    return dtype.base_type().__name__
