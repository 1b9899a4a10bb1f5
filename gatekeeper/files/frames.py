"""Any polars frame, nested or with flat dotted names, as the columns that a contract needs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import polars as pl

from gatekeeper.avro.columns import EACH, Columns, ColumnSpec, Expectation, Extent, Fault, FieldType, path_text
from gatekeeper.avro.shape import Path, layout_faults
from gatekeeper.files.cells import Cells, assemble, entry, missing
from gatekeeper.files.conventions import Conventions, FixedConventions
from gatekeeper.files.numbers import where
from gatekeeper.files.typed_values import plain, read_typed
from gatekeeper.reasons import Reason


def conform(frame: pl.DataFrame, expectation: Expectation, record: str | None = None) -> Columns:
    """A row for each of the frame's, not yet `placed`. `record` names the entry of the contract's `records`."""
    return FrameReader(expectation, record, FixedConventions(), "the frame").columns(frame)


@dataclass(frozen=True)
class Reached:
    """The values that lie `depth` steps along a field's path, each with its row."""

    rows: pl.Series
    values: pl.Series
    depth: int


class FrameReader:
    def __init__(self, expectation: Expectation, record: str | None, conventions: Conventions, holder: str) -> None:
        self.record = entry(expectation, record)
        self.specs = expectation.columns_of(self.record)
        self.expectation = expectation
        self.conventions = conventions
        self._holder = holder

    def columns(self, frame: pl.DataFrame) -> Columns:
        faults = layout_faults(list(dict.fromkeys(_paths(frame.schema.items(), ()))), self.specs, self.expectation)
        flat_records = self._flat_records(frame)
        found = {}
        for spec in self.specs:
            cells = self._cells(frame, spec, flat_records)
            if isinstance(cells, Fault):
                faults.append(cells)
            elif cells:
                found[spec] = cells
        shared = dict.fromkeys(range(frame.height), tuple(faults)) if faults else {}
        return assemble(frame.height, found, shared, self.record, self.expectation)

    def start(self, frame: pl.DataFrame, spec: ColumnSpec) -> Reached | None:
        """The column that holds the field, or holds something that does."""
        for depth in range(len(spec.path), -1, -1):
            if (name := path_text(spec.path[:depth])) in frame.schema and EACH not in spec.path[:depth]:
                return Reached(pl.int_range(frame.height, eager=True), frame[name], depth)
        return None

    def descend(self, at: Reached, spec: ColumnSpec) -> Reached | Fault | None:
        """Follow the path to its end. None where the field is excused, or everything on the way is null."""
        rows, values = at.rows, plain(at.values)
        for depth in range(at.depth, len(spec.path)):
            step, dtype, present = spec.path[depth], values.dtype, values.is_not_null()
            if step == EACH and isinstance(dtype, pl.List):
                items = pl.DataFrame({"row": rows, "item": values}).filter(values.list.len() > 0).explode("item")
                rows, values = items["row"], plain(items["item"])
            elif step != EACH and isinstance(dtype, pl.Struct):
                if step not in values.struct.fields:
                    return self._missing(spec, depth, values.struct.fields)
                rows, values = rows.filter(present), plain(values.filter(present).struct.unnest()[step])
            elif dtype == pl.Null:
                return None
            else:
                detail = f"{spec.name} is not in {self._holder}, where {path_text(spec.path[:depth])} is {_name(dtype)}"
                return Fault(Reason.MISSING_FIELD, detail, spec.name, Extent.SCHEMA)
        return Reached(rows, values, len(spec.path))

    def read(self, at: Reached, spec: ColumnSpec) -> Cells | Fault | None:
        end = self.descend(at, spec)
        if not isinstance(end, Reached):
            return end
        if cells := read_typed(end.rows, end.values, spec, self.conventions):
            return cells
        detail = f"{spec.name} is written as {_name(end.values.dtype)}, and the contract says {spec.type}"
        if spec.type is FieldType.TIMESTAMP and end.values.dtype.is_integer():
            detail += "; if the number is a time, give the field its `epoch`"
        return Fault(Reason.WRONG_TYPE, detail, spec.name, Extent.SCHEMA)

    def filled(self, column: pl.Series) -> pl.Series:
        return column.is_not_null()

    def _cells(self, frame: pl.DataFrame, spec: ColumnSpec, flat: dict[Path, pl.Series]) -> Cells | Fault | None:
        at = self.start(frame, spec)
        if at is None and spec.path in flat:
            at = Reached(pl.int_range(frame.height, eager=True), flat[spec.path], len(spec.path))
        if at is None:
            depths = [depth for depth in range(1, len(spec.path)) if _inside(frame, spec.path[:depth])]
            depth = max(depths, default=0)
            skipped = len(path_text(spec.path[:depth])) + 1 if depth else 0
            return self._missing(spec, depth, [name[skipped:] for name in _inside(frame, spec.path[:depth])])
        holders = [present for path, present in flat.items() if path == spec.path[:-1][: len(path)]]
        if holders:
            kept = pl.select(pl.all_horizontal(holders)).to_series()
            at = Reached(at.rows.filter(kept), at.values.filter(kept), at.depth)
        return Cells(at.rows, where(at.values, at.values)) if spec.path in flat else self.read(at, spec)

    def _flat_records(self, frame: pl.DataFrame) -> dict[Path, pl.Series]:
        """Where each listed record that is spread over dotted columns is present: in rows that fill any of them."""
        return {
            spec.path: pl.DataFrame([self.filled(frame[name]).alias(name) for name in names]).max_horizontal()
            for spec in self.specs
            if spec.type is FieldType.RECORD and not self.start(frame, spec) and (names := _inside(frame, spec.path))
        }

    def _missing(self, spec: ColumnSpec, depth: int, present: Iterable[str]) -> Fault | None:
        return None if depth < spec.optional_steps else missing(spec, depth, present, self.expectation, self._holder)


def _inside(frame: pl.DataFrame, path: Path) -> list[str]:
    return [name for name in frame.columns if not path or name.startswith(f"{path_text(path)}.")]


def _paths(fields: Iterable[tuple[str, object]], level: Path) -> Iterator[Path]:
    for name, dtype in fields:
        steps = name.split(".")
        yield from ((*level, *steps[:length]) for length in range(1, len(steps) + 1))
        path = (*level, *steps)
        while isinstance(dtype, pl.List | pl.Array | pl.Map):
            path, dtype = (*path, EACH), dtype.value if isinstance(dtype, pl.Map) else dtype.inner
        if isinstance(dtype, pl.Struct):
            yield from _paths(((field.name, field.dtype) for field in dtype.fields), path)


def _name(dtype: pl.DataType) -> str:
    return dtype.base_type().__name__
